/* Looking at a loader. */
#include "runtime/loader.h"

const char *riffle_version(void) {
    return RIFFLE_VERSION;
}

riffle_status riffle_get_info(const riffle_loader *loader, riffle_info *info, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(info, err));
    TRY(loader_check_size(info->size, sizeof *info, "RIFFLE_INFO_INIT", err));
    *info = (riffle_info){.size = info->size,
                          .engine = loader->is_collective ? "collective" : "direct",
                          .seq_len = (int64_t)loader->catalog.job.seq_len,
                          .batch = (int64_t)loader->catalog.job.batch,
                          .replica = loader->world->job_rank,
                          .replicas = loader->world->job_size,
                          .source_count = (int32_t)loader->catalog.spec.source_count,
                          .restored_step = loader->restored_step,
                          .generation = loader->generation};
    return RIFFLE_OK;
}

riffle_status riffle_get_source(riffle_loader *loader, int32_t source, riffle_source_info *info,
                                riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(info, err));
    TRY(loader_check_size(info->size, sizeof *info, "RIFFLE_SOURCE_INFO_INIT", err));
    const stream_spec *spec = &loader->catalog.spec;
    const uint32_t s = (uint32_t)source;
    if (s >= spec->source_count)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_get_source: there is no source %d of %u", source,
                    spec->source_count);
    /* Asking for each source in turn takes one snapshot, not one each. */
    if (!loader->snapshot_is_current)
        loader_snapshot(loader);
    *info = (riffle_source_info){
        .size = info->size,
        .name = spec->sources[s].name,
        .read_by = engine_reads_with_group(loader->engine, s) ? "collective" : "independent",
        .files = loader->catalog.corpus.sources.items[s].file_count,
        .tokens = spec->sources[s].range.count,
        .samples = concat_samples(spec->sources[s].range.count, spec->seq_len),
        .samples_given = loader->snapshot->cursors[s]};
    return RIFFLE_OK;
}

riffle_status riffle_stats(const riffle_loader *loader, riffle_statistics *statistics,
                           riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(statistics, err));
    TRY(loader_check_size(statistics->size, sizeof *statistics, "RIFFLE_STATISTICS_INIT", err));
    const read_ahead_totals totals = read_ahead_get_totals(loader->read_ahead);
    *statistics = (riffle_statistics){.size = statistics->size,
                                      .batches = loader->batches,
                                      .wait_ns = totals.waited,
                                      .bytes_read = totals.reads.bytes,
                                      .ranges_read = totals.reads.ranges};
    return RIFFLE_OK;
}
