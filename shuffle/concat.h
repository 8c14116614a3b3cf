/* The arithmetic of the `concat` packing: sample i is tokens i*L to i*L + L, both ends included.
 * Neighbours share a token, so every token but the first is a label exactly once. These are pure
 * functions, for any thread. */
#ifndef SHUFFLE_CONCAT_H
#define SHUFFLE_CONCAT_H

#include "base/arithmetic.h"
#include "base/span.h"

#include <stdbool.h>

static inline uint64_t concat_samples(uint64_t tokens, uint64_t seq_len, bool only_whole) {
    if (tokens == 0)
        return 0;
    return only_whole ? (tokens - 1) / seq_len : ceil_div(tokens - 1, seq_len);
}

/* The tokens of sample number `sample` of `range`. The last sample may have fewer than L + 1. */
static inline span concat_span(span range, uint64_t seq_len, uint64_t sample) {
    const uint64_t skipped = sample * seq_len;
    return (span){range.first + skipped, min_u64(seq_len + 1, range.count - skipped)};
}

/* Which of the first `samples` samples hold any of `tokens`, as an input or as a label. */
static inline span concat_samples_holding(span tokens, uint64_t seq_len, uint64_t samples) {
    const uint64_t first = (max_u64(tokens.first, 1) - 1) / seq_len;
    const uint64_t end = min_u64((span_end(tokens) - 1) / seq_len + 1, samples);
    return (span){first, max_u64(end, first) - first};
}

/* The same for the samples of `range`, where `tokens` are numbered as that is. */
static inline span concat_find(span range, span tokens, uint64_t seq_len, uint64_t samples) {
    span held = span_overlap(range, tokens);
    held.first -= range.first;
    return held.count > 0 ? concat_samples_holding(held, seq_len, samples) : (span){0};
}

#endif
