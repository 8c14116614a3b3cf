/* A range of consecutive tokens, documents or samples. It is a plain value, for any thread. */
#ifndef BASE_SPAN_H
#define BASE_SPAN_H

#include "base/arithmetic.h"

#include <stddef.h>

typedef struct span {
    uint64_t first, count;
} span;

static inline uint64_t span_end(span self) {
    return self.first + self.count;
}

/* What both have. Its count is 0 if that is nothing. */
static inline span span_overlap(span a, span b) {
    const uint64_t first = max_u64(a.first, b.first);
    return (span){first, max_u64(min_u64(span_end(a), span_end(b)), first) - first};
}

/* Sorts and joins spans in place. Returns how many are left. */
size_t spans_merge(span *spans, size_t count);

#endif
