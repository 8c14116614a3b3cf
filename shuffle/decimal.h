/* Non-negative decimal numbers, for weights and ranges. They use no floating point, so that every
 * CPU gives the same stream. These are pure functions on plain values, for any thread. */
#ifndef SHUFFLE_DECIMAL_H
#define SHUFFLE_DECIMAL_H

#include "base/span.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* digits * 10^exponent. `digits` has no trailing zero, so equal numbers have equal fields. */
typedef struct decimal {
    uint64_t digits;
    int exponent;
    bool rounded; /* it had more digits than 64 bits hold */
} decimal;

enum { DECIMAL_TEXT_SIZE = 48 };

/* Reads 12, 0.5, .5, 1_000 or 2.5e-7 from the start of `text`. Returns what follows the number,
 * or NULL if there is none. */
const char *decimal_parse(const char *text, decimal *out);

/* A finite number of 0 or more, to the 15 digits that a double keeps: 0.7 is exactly 0.7. */
decimal decimal_of_double(double value);

void decimal_format(decimal value, char text[DECIMAL_TEXT_SIZE]);

int decimal_compare(decimal a, decimal b);

/* floor(value * factor), or UINT64_MAX if that is larger. Unless `exact` is NULL, it is set to
 * whether the result is the product itself. */
uint64_t decimal_times(decimal value, uint64_t factor, bool *exact);

/* The part of `count` things that lies between two fractions. */
static inline span decimal_range(const decimal range[2], uint64_t count) {
    const uint64_t first = decimal_times(range[0], count, NULL);
    return (span){first, decimal_times(range[1], count, NULL) - first};
}

/* Whole numbers in the same proportion, with a sum of at most COUNT_MAX. Where that takes more
 * digits than there are, the last ones are dropped, but a positive weight never becomes 0. */
void decimal_to_weights(const decimal *values, size_t count, uint64_t *weights);

#endif
