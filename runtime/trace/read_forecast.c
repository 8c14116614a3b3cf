#include "runtime/trace/read_forecast.h"

#include "runtime/engine/cache_load.h"
#include "runtime/engine/cache_setup.h"
#include "runtime/engine/domains.h"
#include "runtime/engine/engine.h"

#include <inttypes.h>
#include <math.h>

/* Filling may read so many times the bytes that the run uses, before it is worth a warning. */
#define FILL_FACTOR_TOLERATED 8.0

static uint64_t members_of(const riffle_forecast *view, const catalog *catalog,
                           bool is_collective) {
    return exchange_group_members(&catalog->job, view->replicas, is_collective);
}

/* Without `cache_size`, this machine stands in for the job's nodes. */
static uint64_t capacity_of(const job_settings *job, const char *place, uint64_t replicas) {
    const store_spec spec = cache_store_spec(job, place, min_u64(replicas, USUAL_RANKS_ON_A_NODE));
    cache_store *store = NULL;
    if (spec.bytes > 0 || cache_store_open(&spec, &store, &(riffle_error){0}) != RIFFLE_OK)
        return spec.bytes;
    const uint64_t capacity = cache_store_capacity(store);
    cache_store_close(store);
    return capacity;
}

riffle_status read_forecast_size_caches(riffle_forecast *view, const catalog *catalog,
                                        const riffle_config *config, bool is_collective,
                                        riffle_error *err) {
    const char *place =
        cache_place(config, exchange_group_count(&catalog->job, view->replicas, is_collective));
    view->cache_bytes = place ? capacity_of(&catalog->job, place, view->replicas) : 0;
    cache_fit fit;
    TRY(cache_fit_of(catalog, members_of(view, catalog, is_collective), view->cache_bytes, &fit,
                     err));
    view->cache_bytes_for_all = fit.size_for_all;
    if (view->cache_bytes > 0 && cache_holds_tokens(catalog, view->cache_bytes, fit.size_for_all))
        view->cached_share = fit.share;
    return RIFFLE_OK;
}

/* What the job reads of the sources. `blocks` and `block_bytes` are those of one exchange group's
 * caches, if they had no limit. */
typedef struct read_load {
    double pieces, bytes, blocks, block_bytes;
    double all_bytes; /* of the blocks that it may read */
    double requests;  /* without a cache */
} read_load;

static void add_source(read_load *load, const riffle_source_forecast *source,
                       const catalog *catalog, uint32_t s, double groups) {
    const stream_source *settings = &catalog->stream_sources[s];
    const double epochs = source->epochs_given - source->epochs_at_start;
    const double samples = epochs * (double)source->samples;
    const double units =
        settings->packing == PACKING_CONCAT ? samples : epochs * (double)settings->range.count;
    /* A document that is cut takes a read for each of its pieces. */
    const double pieces = (source_has_groups(settings) ? units + samples : fmax(units, samples)) *
                          catalog->sources[s].planes;
    const cache_need need = cache_need_of(catalog, s);
    const double touched = need.blocks > 0 ? -expm1(-pieces / groups / need.blocks) : 0;
    load->pieces += pieces;
    load->all_bytes += need.bytes;
    load->bytes += epochs * need.used_bytes;
    load->blocks += touched * need.blocks;
    load->block_bytes += touched * need.bytes;
    if (settings->order.mode == SHUFFLE_NONE)
        load->requests += samples / (double)catalog->job.batch;
    else if (settings->order.mode == SHUFFLE_BLOCKS && groups <= WHOLE_BLOCK_GROUPS_MAX)
        load->requests += groups * units / (double)settings->order.block_samples;
    else
        load->requests += pieces;
}

static riffle_status warn(const riffle_forecast *view, const catalog *catalog,
                          const riffle_config *config, uint64_t groups, bool is_collective,
                          string_list *warnings, riffle_error *err) {
    const char *remedy = is_collective ? "a larger `group_size`" : "`engine: collective`";
    const char *place = cache_place(config, groups);
    if (place && view->cache_bytes == 0)
        return string_list_add(warnings, err,
                               "this machine has no room for a cache in %s; give `cache_size`, to "
                               "see what one would save",
                               place);
    if (place && view->cached_share == 0)
        TRY(string_list_add(warnings, err,
                            "the cache would hold no tokens: without `shuffle: global`, it must "
                            "hold all, which takes a `cache_size` of %" PRIu64 "Mi",
                            ceil_div(view->cache_bytes_for_all, MIB)));
    if (catalog->job.shuffle == SHUFFLE_BLOCKS && groups > WHOLE_BLOCK_GROUPS_MAX &&
        view->cached_share == 0)
        TRY(string_list_add(warnings, err,
                            "`shuffle: blocks` would read single samples, since %" PRIu64
                            " replicas form %" PRIu64 " exchange groups; reads are large with up "
                            "to %d groups, so use %s",
                            view->replicas, groups, WHOLE_BLOCK_GROUPS_MAX, remedy));
    if (view->read_bytes > FILL_FACTOR_TOLERATED * view->read_bytes_without_cache && groups > 1)
        TRY(string_list_add(warnings, err,
                            "the caches would read %.0f times the bytes that the run uses, since "
                            "each of %" PRIu64 " exchange groups fills its own; use %s",
                            view->read_bytes / view->read_bytes_without_cache, groups, remedy));
    return RIFFLE_OK;
}

riffle_status read_forecast_count(riffle_forecast *view, const catalog *catalog,
                                  const riffle_config *config, bool is_collective,
                                  string_list *warnings, riffle_error *err) {
    const uint64_t groups = exchange_group_count(&catalog->job, view->replicas, is_collective);
    read_load load = {0};
    for (uint32_t s = 0; s < view->source_count; s++)
        add_source(&load, view->sources[s], catalog, s, (double)groups);
    const bool reads_blocks =
        catalog->job.shuffle == SHUFFLE_BLOCKS && groups <= WHOLE_BLOCK_GROUPS_MAX;
    view->requests = view->requests_without_cache = load.requests;
    view->read_bytes = view->read_bytes_without_cache =
        load.bytes * (reads_blocks ? (double)groups : 1);
    if (view->cached_share > 0 && load.block_bytes > 0) {
        const double kept = fmin(1, view->cached_share * load.all_bytes / load.block_bytes);
        view->requests = kept * (double)groups * load.blocks + (1 - kept) * load.pieces;
        view->read_bytes = kept * (double)groups * load.block_bytes + (1 - kept) * load.bytes;
    }
    return warn(view, catalog, config, groups, is_collective, warnings, err);
}
