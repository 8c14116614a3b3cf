/* Integer arithmetic that cannot overflow. Token counts reach 2^62, so products go through 128
 * bits. These are pure functions, for any thread. */
#ifndef BASE_ARITHMETIC_H
#define BASE_ARITHMETIC_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

__extension__ typedef unsigned __int128 uint128;

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* The limit on token counts, positions and total weight. It is low enough that two can be added in
 * 64 bits, and that twice their product fits 128. */
#define COUNT_MAX ((uint64_t)1 << 62)

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t clamp_u64(uint64_t value, uint64_t low, uint64_t high) {
    return min_u64(max_u64(value, low), high);
}

static inline int compare_u64(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* For qsort. */
static inline int by_rising_u64(const void *a, const void *b) {
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* How many of the rising `values` are below `value`. */
static inline size_t count_below(const uint64_t *values, size_t count, uint64_t value) {
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += values[low + count / 2 - 1] < value ? count / 2 : 0;
    return low + (count == 1 && values[low] < value);
}

static inline uint64_t ceil_div(uint64_t a, uint64_t b) {
    assert(b > 0);
    return a / b + (a % b != 0);
}

static inline uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

static inline void reduce_to_lowest_terms(uint64_t *values, uint64_t count) {
    uint64_t divisor = 0;
    for (uint64_t i = 0; i < count; i++)
        divisor = common_divisor(values[i], divisor);
    for (uint64_t i = 0; i < count && divisor > 1; i++)
        values[i] /= divisor;
}

static inline uint64_t saturate(uint128 value) {
    return value > UINT64_MAX ? UINT64_MAX : (uint64_t)value;
}

/* Where share number `part` begins, when `total` things are divided into `parts` even shares:
 * floor(total * part / parts). */
static inline uint64_t share_start(uint64_t total, uint64_t part, uint64_t parts) {
    return (uint64_t)((uint128)total * part / parts);
}

#endif
