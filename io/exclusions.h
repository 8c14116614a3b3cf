/* The tokens that a source's `exclude` list names, as sorted ranges that can be searched in about
 * constant time. exclusion_file.h reads them.
 *
 * It owns its arrays. Once they are indexed it never changes, so any thread may read it. */
#ifndef IO_EXCLUSIONS_H
#define IO_EXCLUSIONS_H

#include "base/array.h"
#include "base/span.h"

/* Zeroed excludes nothing. */
typedef struct exclusions {
    ARRAY_OF(span) ranges; /* rising, with a token between any two */
    uint64_t hash;         /* of the ranges; 0 only if there are none */
    /* Item b is the number of the first range that ends after token b << shift. */
    uint32_t *buckets;
    unsigned shift;
    uint64_t end; /* of the last range */
} exclusions;

void exclusions_clear(exclusions *self);

/* Makes room in `ranges`. */
riffle_status exclusions_reserve(exclusions *self, size_t ranges, riffle_error *err);

/* Sets the other fields from `ranges`. */
riffle_status exclusions_index(exclusions *self, riffle_error *err);

/* The number of the first range that ends after `token`, or the count of ranges. */
size_t exclusions_search(const exclusions *self, uint64_t token);

/* These two make a later search quick, if they are called in turn with some work in between. The
 * list must not be empty. */
void exclusions_prefetch_bucket(const exclusions *self, uint64_t token);
void exclusions_prefetch_ranges(const exclusions *self, uint64_t token);

/* The first run of excluded tokens in *rest, which it then moves past that run. The run is empty
 * if there is none. */
span exclusions_next(const exclusions *self, span *rest);

/* How many of `tokens` are excluded. */
uint64_t exclusions_count(const exclusions *self, span tokens);

/* In bytes. */
uint64_t exclusions_memory(const exclusions *self);

#endif
