/* Arrays of bits, packed into 64-bit words that the caller owns. Any thread may call these, on
 * words that no other is writing. */
#ifndef BASE_BITS_H
#define BASE_BITS_H

#include "base/arithmetic.h"

#include <stdbool.h>

static inline void bits_set(uint64_t *words, uint64_t bit) {
    words[bit / 64] |= UINT64_C(1) << bit % 64;
}

static inline bool bits_get(const uint64_t *words, uint64_t bit) {
    return words[bit / 64] >> bit % 64 & 1;
}

/* Those bits of [from, end) that lie in the word of `from`. */
static inline uint64_t bits_in_word(uint64_t from, uint64_t end) {
    return UINT64_MAX >> (64 - min_u64(end - from, 64)) << from % 64;
}

static inline void bits_set_run(uint64_t *words, uint64_t from, uint64_t count) {
    for (const uint64_t end = from + count; from < end; from += 64 - from % 64)
        words[from / 64] |= bits_in_word(from, end);
}

static inline void bits_clear_run(uint64_t *words, uint64_t from, uint64_t count) {
    for (const uint64_t end = from + count; from < end; from += 64 - from % 64)
        words[from / 64] &= ~bits_in_word(from, end);
}

/* Sets `from` and all later bits. */
static inline void bits_set_rest(uint64_t *words, uint64_t word_count, uint64_t from) {
    for (uint64_t word = from / 64; word < word_count; word++)
        words[word] |= word == from / 64 ? UINT64_MAX << from % 64 : UINT64_MAX;
}

/* The first bit in [from, end) that has `value`, or `end`. */
static inline uint64_t bits_find(const uint64_t *words, uint64_t from, uint64_t end, bool value) {
    if (from >= end)
        return end;
    const uint64_t flip = value ? 0 : UINT64_MAX, last = (end - 1) / 64;
    uint64_t word = from / 64, bits = (words[word] ^ flip) & UINT64_MAX << from % 64;
    while (bits == 0 && word < last)
        bits = words[++word] ^ flip;
    return bits ? min_u64(64 * word + (uint64_t)__builtin_ctzll(bits), end) : end;
}

#endif
