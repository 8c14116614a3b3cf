/* The tokens that a source's `exclude` list names, as sorted ranges that can be searched in about
 * constant time. exclusion_file.h reads them.
 *
 * It owns its arrays. Once they are indexed it never changes, so any thread may read it. */
#ifndef RUNTIME_CATALOG_EXCLUSIONS_H
#define RUNTIME_CATALOG_EXCLUSIONS_H

#include "base/array.h"
#include "base/span.h"

/* Zeroed excludes nothing. */
typedef struct exclusions {
    ARRAY_OF(span) ranges; /* rising, with a token between any two */
    uint64_t hash;         /* of the ranges; 0 only if there are none */
    /* Item b is the number of the first range that ends after token b << shift. */
    uint32_t *buckets;
    unsigned shift;
} exclusions;

void exclusions_clear(exclusions *self);

/* Sets the other fields from `ranges`. */
riffle_status exclusions_index(exclusions *self, riffle_error *err);

/* The first run of excluded tokens in *rest, which it then moves past that run. The run is empty
 * if there is none. */
span exclusions_next(const exclusions *self, span *rest);

/* How many of `tokens` are excluded. */
uint64_t exclusions_count(const exclusions *self, span tokens);

/* In bytes. */
uint64_t exclusions_memory(const exclusions *self);

#endif
