#include "runtime/engine/cache_setup.h"

#include "runtime/engine/cache_load.h"
#include "runtime/engine/domains.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

const char *cache_place(const riffle_config *config, uint64_t groups) {
    if (config->cache)
        return strcmp(config->cache, CACHE_NONE) != 0 ? config->cache : NULL;
    if (config->job.mpi_io == MPI_IO_ALWAYS || config->job.aggregate || config->mpi_hints.count > 0)
        return NULL;
    const char *scratch = getenv("RIFFLE_SCRATCH");
    return scratch && *scratch && groups <= WHOLE_BLOCK_GROUPS_MAX ? scratch : NULL;
}

store_spec cache_store_spec(const job_settings *job, const char *place, uint64_t sharers) {
    return (store_spec){.folder = strcmp(place, CACHE_IN_MEMORY) != 0 ? place : NULL,
                        .bytes = job->cache_size == COUNT_WORD ? 0 : job->cache_size,
                        .sharers = sharers,
                        .timeout = settings_timeout(job)};
}

static riffle_status count_sharers(communicator *comm, bool has_cache, uint64_t *sharers,
                                   riffle_error *err) {
    if (comm->size < comm->job_size) {
        *sharers = min_u64((uint64_t)comm->job_size, USUAL_RANKS_ON_A_NODE);
        return RIFFLE_OK;
    }
    const host_name host = process_host();
    const uint64_t own = has_cache ? XXH3_64bits(host.text, strlen(host.text)) | 1 : 0;
    void *hosts;
    TRY(comm_gather_items(comm, &own, sizeof own, &hosts, err));
    *sharers = 0;
    for (int rank = 0; rank < comm->size; rank++)
        *sharers += ((const uint64_t *)hosts)[rank] == own;
    return RIFFLE_OK;
}

/* A failure is for a notice. */
static riffle_status create(cache_setup *self, const catalog *catalog, const char *place,
                            uint64_t sharers, riffle_error *problem) {
    const store_spec spec = cache_store_spec(&catalog->job, place, sharers);
    if (cache_create(&catalog->corpus, &spec, &self->cache, problem) != RIFFLE_OK) {
        error_append(problem, ". A rank without one reads the token files; the stream is the same");
        return problem->status = RIFFLE_ERR_IO;
    }
    const uint64_t capacity = cache_store_capacity(cache_store_of(self->cache));
    if (capacity >= spec.bytes)
        return RIFFLE_OK;
    return FAIL(problem, RIFFLE_ERR_IO,
                "the cache in %s: a rank gets %.0f MB, and not the %.0f MB of `cache_size`, since "
                "no more is free",
                place, (double)capacity / 1e6, (double)spec.bytes / 1e6);
}

riffle_status cache_setup_open(cache_setup *self, const riffle_config *config,
                               const catalog *catalog, const char *place, uint64_t members,
                               communicator *comm, riffle_error *err) {
    uint64_t is_wanted = place != NULL, sharers;
    TRY(comm_agree_with_maxima(comm, RIFFLE_OK, &is_wanted, 1, err));
    if (!is_wanted && !config->cache && catalog->job.cache_size != COUNT_WORD &&
        !config->only_plans && comm->job_rank == 0)
        notify(&config->notices, "`cache_size` has no effect, since there is no cache; set `cache` "
                                 "to `memory` or to a folder");
    if (!is_wanted)
        return RIFFLE_OK;
    TRY(count_sharers(comm, place != NULL, &sharers, err));
    riffle_error problem;
    if (comm_agree(comm, place ? create(self, catalog, place, sharers, &problem) : RIFFLE_OK,
                   &problem) != RIFFLE_OK) {
        if (comm->broken) {
            *err = problem;
            return err->status;
        }
        if (comm->job_rank == 0)
            notify(&config->notices, "%s", problem.message);
    }
    /* The greatest complement is the least capacity. Ranks without a cache have no say. */
    uint64_t complement = self->cache ? ~cache_store_capacity(cache_store_of(self->cache)) : 0;
    cache_fit fit = {0};
    TRY(comm_agree_with_maxima(comm,
                               catalog->job.shuffle == SHUFFLE_GLOBAL
                                   ? RIFFLE_OK
                                   : cache_fit_of(catalog, members, 0, &fit, err),
                               &complement, 1, err));
    self->holds_tokens =
        complement > 0 && cache_holds_tokens(catalog, ~complement, fit.size_for_all);
    return RIFFLE_OK;
}
