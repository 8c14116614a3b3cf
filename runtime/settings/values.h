/* Strict parsing of single values, for settings and command-line flags alike, since YAML libraries
 * read `1e9` as 1 without an error. A failure is RIFFLE_ERR_SETTINGS, and leaves the result alone.
 * These functions keep nothing, and any thread may call them. */
#ifndef RUNTIME_SETTINGS_VALUES_H
#define RUNTIME_SETTINGS_VALUES_H

#include "base/error.h"
#include "shuffle/decimal.h"

typedef struct optional_decimal {
    decimal value;
    bool given;
} optional_decimal;

/* Takes forms such as 4096, 1e12, 1_000, 64Mi and 2T. */
riffle_status value_count(const char *text, uint64_t min, uint64_t max, uint64_t *count,
                          riffle_error *err);
/* A count of up to 2^32 - 1, or its negative. */
riffle_status value_integer(const char *text, int64_t *value, riffle_error *err);
riffle_status value_decimal(const char *text, decimal *value, riffle_error *err);
riffle_status value_choice(const char *text, const char *const *choices, int *choice,
                           riffle_error *err);
riffle_status value_flag(const char *text, int *flag, riffle_error *err);

/* For "did you mean": set `typed`, offer each known word, and `word` is the closest by edit
 * distance. */
typedef struct nearest {
    const char *typed;
    const char *word; /* NULL while none is close */
    size_t distance;
} nearest;

void nearest_offer(nearest *self, const char *word);

#endif
