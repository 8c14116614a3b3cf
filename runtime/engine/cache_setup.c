#include "runtime/engine/cache_setup.h"

#include "io/cache/blocks.h"
#include "runtime/engine/domains.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* A folder's checksums take 0.2% more, and the ends of a `range` lie inside blocks. */
#define NEED_MARGIN 1.01

static bool is_read(const catalog *catalog, uint32_t s, const file_kind *kind, file_part part) {
    if (!kind_has(kind, part))
        return false;
    if (part >= PART_INDEX)
        return catalog->stream_sources[s].packing != PACKING_CONCAT;
    return part == PART_TOKENS || catalog->sources[s].planes > PLANE_MASK;
}

cache_need cache_need_of(const catalog *catalog, uint32_t s) {
    const corpus_source *source = &catalog->corpus.sources.items[s];
    const span readable = catalog_readable_tokens(catalog, s);
    cache_need need = {0};
    for (size_t i = 0; i < source->file_count; i++) {
        const token_file *file = &catalog->corpus.files.items[source->first_file + i];
        const span used = span_overlap(readable, (span){file->first, file->tokens});
        for (file_part part = 0; part < PART_COUNT && used.count > 0; part++) {
            if (!is_read(catalog, s, file->kind, part))
                continue;
            const uint64_t values =
                share_start(token_file_length(file, part), used.count, file->tokens);
            need.bytes += (double)values * file->kind->arrays[part].encoding.width;
            need.blocks += (double)ceil_div(values, cache_block_values(file, part));
        }
    }
    return need;
}

uint64_t cache_size_for_all(const catalog *catalog, uint64_t members) {
    double bytes = 0, blocks = 0;
    for (uint32_t s = 0; s < catalog->spec.source_count; s++) {
        const cache_need need = cache_need_of(catalog, s);
        bytes += need.bytes;
        blocks += need.blocks;
    }
    /* Whole blocks do not divide evenly. */
    const double uneven = members > 1 && blocks > 0 ? 2 * bytes / blocks : 0;
    const double size = NEED_MARGIN * bytes / (double)members + uneven + (double)(64 * KIB);
    return size < (double)COUNT_MAX ? (uint64_t)size : COUNT_MAX;
}

/* In any other order than `global`, blocks are used up soon after they are read. A cache that never
 * evicts would then be full of what is not needed again, unless it holds everything. */
bool cache_holds_tokens(const catalog *catalog, uint64_t members, uint64_t capacity) {
    return catalog->job.shuffle == SHUFFLE_GLOBAL ||
           capacity >= cache_size_for_all(catalog, members);
}

const char *cache_place(const riffle_config *config, uint64_t groups) {
    if (config->cache)
        return strcmp(config->cache, CACHE_NONE) != 0 ? config->cache : NULL;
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
    TRY(comm_agree_with_maxima(comm, RIFFLE_OK, &complement, 1, err));
    self->holds_tokens = complement > 0 && cache_holds_tokens(catalog, members, ~complement);
    return RIFFLE_OK;
}
