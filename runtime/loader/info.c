/* The public calls that describe a loader: its batches' shape, its sources and its statistics. They
 * are local, run on the trainer's thread, and change nothing. */
#include "runtime/abi/public_struct.h"
#include "runtime/loader/loader.h"
#include "runtime/settings/options.h"

#include <string.h>

const char *riffle_version(void) {
    return RIFFLE_VERSION;
}

/* A job that took the folder over for a rollback, but never saved it, has left no work there. */
static uint64_t restored_slurm_job(const riffle_loader *self) {
    const owner *last = &self->restored_owner;
    return owner_is_behind(last) && self->restored_step > last->newest_step ? 0 : last->slurm_job;
}

riffle_status riffle_get_info(const riffle_loader *loader, riffle_info *info, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(info, err));
    riffle_info whole;
    TRY(public_struct_read(STRUCT_INFO, info, &whole, err));
    const riffle_coordinates *at = &loader->rank_place.at;
    const row_part *part = &loader->rank_place.part;
    const int64_t row_len = (int64_t)rank_place_row_length(&loader->rank_place);
    const segment_settings *segment = stream_last_change(loader->stream)->settings;
    whole = (riffle_info){.engine = loader->is_collective ? "collective" : "direct",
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
                          .loads = loader->rank_place.loads,
                          .gpu = loader->output.gpu,
                          .source_count = (int32_t)loader->catalog.spec.source_count,
                          .restored_step = loader->restored_step,
                          .generation = loader->generation,
                          .newest_step = loader->newest_step,
                          .restored_slurm_job = restored_slurm_job(loader),
                          .tokens = segment_tokens_at(segment, stream_position(loader->stream)),
                          .stream_seq_len = (int64_t)segment->seq_len,
                          .evaluation = loader->catalog.job.evaluation,
                          .cp_split = cp_split_names[loader->catalog.job.cp_split]};
    if (part->ranks > 0)
        whole.half_starts[0] = whole.half_starts[1] = -1;
    public_struct_write(info, &whole);
    return RIFFLE_OK;
}

static const source_state *state_of_source(const riffle_loader *loader, uint32_t s) {
    return state_find(&entry_of(stream_last_change(loader->stream))->segment->event.state,
                      loader->catalog.stream_sources[s].name);
}

/* A replay also lists sources that the run has removed, and may list one name several times. What
 * a removed source gave is counted for the first of its name. */
static riffle_status count_given(const riffle_loader *loader, uint32_t s, source_totals *given,
                                 double *epochs, riffle_error *err) {
    const cursor *at = &stream_cursor_snapshot(loader->cursor)->cursors[s];
    const source_plan *plan = stream_plan(loader->stream, s);
    *given = source_plan_totals(plan, at);
    *epochs = source_plan_epochs_given(plan, at);
    const source_state *state = plan->epochs ? NULL : state_of_source(loader, s);
    if (!state || !state->is_absent || catalog_find(&loader->catalog, state->name, 0) != s)
        return RIFFLE_OK;
    TRY(source_state_totals(state, given, err));
    *epochs = (double)given->epochs / EPOCH_PARTS;
    return RIFFLE_OK;
}

riffle_status riffle_get_source(riffle_loader *loader, int32_t source, riffle_source_info *info,
                                riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(info, err));
    riffle_source_info whole;
    TRY(public_struct_read(STRUCT_SOURCE_INFO, info, &whole, err));
    const stream_spec *spec = &loader->catalog.spec;
    const uint32_t s = (uint32_t)source;
    if (s >= spec->source_count)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_get_source: there is no source %d of %u", source,
                    spec->source_count);
    const stream_source *own = &spec->sources[s];
    const source_plan *plan = stream_plan(loader->stream, s);
    source_totals given;
    double epochs;
    TRY(count_given(loader, s, &given, &epochs, err));
    const uint64_t grown_tokens = plan->epochs ? state_of_source(loader, s)->grown_tokens : 0;
    const uint64_t units = plan->epochs ? plan->usual.places : source_units(own, own->range);
    whole = (riffle_source_info){
        .name = own->name,
        .read_by = engine_reads_source_by(loader->engine, s),
        .files = loader->catalog.corpus.sources.items[s].file_count,
        .tokens = grown_tokens ? grown_tokens : loader->catalog.fingerprints[s].tokens.count,
        .samples = source_has_groups(own) ? 0 : units,
        .samples_given = given.samples,
        .tokens_given = given.tokens,
        .epochs_given = epochs,
        .share = stream_cursor_share(loader->cursor, s),
        .packing = packing_names[own->packing],
        .documents = own->packing == PACKING_CONCAT ? 0 : units};
    const corpus_source *files = &loader->catalog.corpus.sources.items[s];
    whole.stored_bytes =
        (uint64_t)((uint128)files->bytes * whole.tokens / max_u64(files->tokens, 1));
    public_struct_write(info, &whole);
    return RIFFLE_OK;
}

riffle_status riffle_stats(const riffle_loader *loader, riffle_statistics *statistics,
                           riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(statistics, err));
    riffle_statistics whole;
    TRY(public_struct_read(STRUCT_STATISTICS, statistics, &whole, err));
    const read_ahead_totals totals = read_ahead_get_totals(loader->read_ahead);
    const uint64_t rows =
        loader->rank_place.loads ? loader->batches * loader->catalog.job.batch : 0;
    uint64_t *tokens = whole.source_tokens;
    double *epochs = whole.source_epochs;
    whole =
        (riffle_statistics){.batches = loader->batches,
                            .wait_ns = totals.waited,
                            .bytes_read = totals.reads.bytes,
                            .ranges_read = totals.reads.ranges,
                            .read_retries = totals.reads.retries + loader->catalog.corpus.retries,
                            .read_ns = totals.filling,
                            .tokens = rows * rank_place_row_length(&loader->rank_place),
                            .padding_tokens = loader->padding,
                            .source_tokens = tokens,
                            .source_epochs = epochs,
                            .unlabelled_documents = loader->unlabelled,
                            .excluded_tokens = loader->excluded,
                            .own_read_ns = totals.own,
                            .cached_bytes = engine_cached_bytes(loader->engine)};
    public_struct_write(statistics, &whole);
    for (uint32_t s = 0; (tokens || epochs) && s < loader->catalog.spec.source_count; s++) {
        source_totals given;
        double epochs_given;
        TRY(count_given(loader, s, &given, &epochs_given, err));
        if (tokens)
            tokens[s] = given.tokens;
        if (epochs)
            epochs[s] = epochs_given;
    }
    return RIFFLE_OK;
}
