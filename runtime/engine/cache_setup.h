/* Sets up a rank's cache from the settings: how large it is, and whether it holds tokens. That
 * decides who reads which tokens, so all ranks agree on it.
 *
 * It runs on the trainer's thread, while opening. The caller owns the cache. */
#ifndef RUNTIME_ENGINE_CACHE_SETUP_H
#define RUNTIME_ENGINE_CACHE_SETUP_H

#include "io/cache/cache.h"
#include "runtime/catalog/catalog.h"

/* Assumed where a rank cannot ask the others. */
enum { USUAL_RANKS_ON_A_NODE = 8 };

typedef struct cache_setup {
    cache *cache; /* NULL if this rank has none */
    /* Whether the job's caches are for tokens too, and not only for document bounds. */
    bool holds_tokens;
} cache_setup;

/* In any other order than `global`, blocks are used up soon after they are read. A cache that never
 * evicts would then be full of what is not needed again, unless it holds everything. */
static inline bool cache_holds_tokens(const catalog *catalog, uint64_t capacity,
                                      uint64_t size_for_all) {
    return catalog->job.shuffle == SHUFFLE_GLOBAL || capacity >= size_for_all;
}

/* CACHE_IN_MEMORY, a folder, or NULL for no cache. Where the settings do not say, it is the folder
 * in $RIFFLE_SCRATCH, unless they ask for MPI-IO, or the job has so many exchange groups that their
 * caches would read far more than they save. */
const char *cache_place(const riffle_config *config, uint64_t groups);

store_spec cache_store_spec(const job_settings *job, const char *place, uint64_t sharers);

/* Collective. The ranks' places may differ. A cache that cannot be made is no failure, and rank 0
 * gives one notice for all. */
riffle_status cache_setup_open(cache_setup *self, const riffle_config *config,
                               const catalog *catalog, const char *place, uint64_t members,
                               communicator *comm, riffle_error *err);

#endif
