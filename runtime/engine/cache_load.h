/* Which member of an exchange group keeps each block of the cache, and how much room that takes.
 * These are pure functions of the catalog, so every rank gets the same answer, on any thread. */
#ifndef RUNTIME_ENGINE_CACHE_LOAD_H
#define RUNTIME_ENGINE_CACHE_LOAD_H

#include "runtime/catalog/catalog.h"

typedef struct owned_block {
    span tokens; /* counted from the start of the source */
    uint32_t owner;
} owned_block;

/* The block that has `token`, which counts from the start of the file. */
owned_block cache_block_at(const catalog *catalog, uint64_t members, const token_file *file,
                           uint64_t token);

/* The bytes and the blocks that caches would take to hold what a stream reads of a source. */
typedef struct cache_need {
    double bytes, blocks;
    double used_bytes;  /* of `bytes`, without the rest of the blocks at the ends of a `range` */
    double index_bytes; /* of `bytes`, for the document bounds */
    double block_bytes; /* the most that one block of tokens takes, with its masks and labels */
} cache_need;

cache_need cache_need_of(const catalog *catalog, uint32_t source);

typedef struct cache_fit {
    uint64_t size_for_all; /* the capacity with which every member holds its whole part */
    double share;          /* of the corpus, that they hold with the given capacity */
} cache_fit;

riffle_status cache_fit_of(const catalog *catalog, uint64_t members, uint64_t capacity,
                           cache_fit *out, riffle_error *err);

#endif
