/* Looking at a loader. */
#include "runtime/loader.h"

const char *riffle_version(void) {
    return RIFFLE_VERSION;
}

riffle_status riffle_get_info(const riffle_loader *loader, riffle_info *info, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(info, err));
    TRY(error_check_size(info->size, sizeof *info, "RIFFLE_INFO_INIT", err));
    const riffle_coordinates *at = &loader->seat.at;
    const row_part *part = &loader->seat.part;
    const gpu_feed *feed = engine_feed(loader->engine);
    const int64_t row_len = (int64_t)part->chunks * part->chunk_length;
    *info = (riffle_info){.size = info->size,
                          .engine = loader->is_collective ? "collective" : "direct",
                          .seq_len = (int64_t)loader->catalog.job.seq_len,
                          .batch = (int64_t)loader->catalog.job.batch,
                          .row_len = row_len,
                          .half_starts = {part->starts[0], part->chunks == 2
                                                               ? part->starts[1]
                                                               : part->starts[0] + row_len / 2},
                          .replica = at->replica,
                          .replicas = at->replicas,
                          .tp_rank = at->tp_rank,
                          .tp_size = at->tp_size,
                          .cp_rank = at->cp_rank,
                          .cp_size = at->cp_size,
                          .stage = at->stage,
                          .stages = at->stages,
                          .loads = loader->seat.loads,
                          .gpu = feed ? gpu_feed_device(feed) : -1,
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
    TRY(error_check_size(info->size, sizeof *info, "RIFFLE_SOURCE_INFO_INIT", err));
    const stream_spec *spec = &loader->catalog.spec;
    const uint32_t s = (uint32_t)source;
    if (s >= spec->source_count)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_get_source: there is no source %d of %u", source,
                    spec->source_count);
    /* Asking for each source in turn takes one snapshot, not one each. */
    if (!loader->snapshot_is_current)
        loader_snapshot(loader);
    *info =
        (riffle_source_info){.size = info->size,
                             .name = spec->sources[s].name,
                             .read_by = engine_reads_source_by(loader->engine, s),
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
    TRY(error_check_size(statistics->size, sizeof *statistics, "RIFFLE_STATISTICS_INIT", err));
    const read_ahead_totals totals = read_ahead_get_totals(loader->read_ahead);
    *statistics = (riffle_statistics){.size = statistics->size,
                                      .batches = loader->batches,
                                      .wait_ns = totals.waited,
                                      .bytes_read = totals.reads.bytes,
                                      .ranges_read = totals.reads.ranges};
    return RIFFLE_OK;
}
