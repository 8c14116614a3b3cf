/* Moving through the stream: next, seek, quiesce. */
#include "runtime/loader.h"
#include "shuffle/deal.h"

#include <inttypes.h>

riffle_status loader_conclude(const riffle_loader *self, riffle_status status, riffle_error *err) {
    if (status != RIFFLE_OK)
        error_blame(err, self->world->job_rank, self->world->job_size);
    return status;
}

stream_state loader_snapshot(riffle_loader *self) {
    stream_state now = {.cursors = self->snapshot->cursors};
    stream_get_state(self->stream, &now);
    self->snapshot->position = now.position;
    self->snapshot->phase = now.phase;
    self->snapshot_is_current = true;
    return now;
}

void loader_note_jump(riffle_loader *self) {
    self->snapshot_is_current = false;
    for (uint32_t s = 0; s < self->catalog.spec.source_count; s++)
        self->reported_exhausted[s] = stream_is_exhausted(self->stream, s);
}

/* The end of the stream is no news: the trainer is told of it. */
static void report_exhausted(riffle_loader *self) {
    for (uint32_t s = 0; s < self->catalog.spec.source_count; s++) {
        const stream_source *source = &self->catalog.spec.sources[s];
        if (!self->reported_exhausted[s] && stream_is_exhausted(self->stream, s) &&
            !stream_has_ended(self->stream))
            notify(&self->job_notices,
                   "source `%s` has given its %" PRIu64 " epoch%s by sample %" PRIu64
                   "; the others share its weight",
                   source->name, source->epochs, source->epochs == 1 ? "" : "s",
                   stream_position(self->stream));
    }
    loader_note_jump(self);
}

static riffle_status check_batch(const riffle_loader *self, const riffle_batch *batch,
                                 riffle_error *err) {
    TRY(error_check_size(batch->size, sizeof *batch, "RIFFLE_BATCH_INIT", err));
    if (batch->id_type != RIFFLE_INT64 && batch->id_type != RIFFLE_INT32)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_next: `id_type` must be RIFFLE_INT64 or RIFFLE_INT32");
    if (!batch->input_ids && self->seat.loads)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_next: the batch's `input_ids` is NULL");
    gpu_feed *feed = engine_feed(self->engine);
    return feed ? gpu_feed_check(feed, batch, err) : RIFFLE_OK;
}

static riffle_status deliver(riffle_loader *self, riffle_batch *batch, riffle_error *err) {
    const read_round *round;
    uint32_t call;
    TRY(read_ahead_take(self->read_ahead, &round, &call, err));
    gpu_feed *feed = engine_feed(self->engine);
    if (!feed) {
        const compact_rows rows = round_rows_of(round, engine_shape(self->engine), call);
        expand_batch(&self->expander, &rows, batch);
        return RIFFLE_OK;
    }
    const riffle_status status = gpu_feed_hand_over(feed, round, call, batch, err);
    if (status != RIFFLE_OK)
        read_ahead_fail(self->read_ahead, err);
    return status;
}

/* For a stage that does not load, after the call that began at `position`. */
static void count_rows(const riffle_loader *self, uint64_t position, riffle_batch *batch) {
    const uint64_t replicas = (uint64_t)self->seat.at.replicas, rows = self->catalog.job.batch;
    const uint64_t turn = deal_turn(self->catalog.job.seed, position, replicas);
    const uint64_t first =
        deal_first_sample(position, turn, (uint64_t)self->seat.at.replica, replicas, rows);
    batch->row_count =
        (int32_t)(clamp_u64(stream_position(self->stream), first, first + rows) - first);
    batch->label_count = batch->sequence_count = batch->max_seqlen = 0;
}

riffle_status riffle_next(riffle_loader *loader, riffle_batch *batch, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    TRY(REQUIRE(batch, err));
    TRY(loader_conclude(loader, check_batch(loader, batch, err), err));
    if (stream_has_ended(loader->stream))
        return FAIL(err, RIFFLE_END, "the stream has ended");
    if (loader->seat.loads)
        TRY(loader_conclude(loader, deliver(loader, batch, err), err));
    loader->batches++;
    loader->snapshot_is_current = false;

    const uint64_t position = stream_position(loader->stream);
    const uint32_t exhausted = stream_exhausted_count(loader->stream);
    stream_seek(loader->stream, position + loader_call_samples(loader));
    if (stream_exhausted_count(loader->stream) != exhausted)
        report_exhausted(loader);
    if (!loader->seat.loads)
        count_rows(loader, position, batch);
    return RIFFLE_OK;
}

uint64_t riffle_position(const riffle_loader *loader) {
    return loader ? stream_position(loader->stream) : 0;
}

static riffle_status seek(riffle_loader *self, uint64_t position, riffle_error *err) {
    if (position < self->history.origin.position)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "cannot seek to sample %" PRIu64 ": the mixture changed at sample %" PRIu64
                    "; restore a checkpoint from before that, with its settings",
                    position, self->history.origin.position);
    const uint64_t reached = stream_seek(self->stream, position);
    if (reached != position)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "cannot seek to sample %" PRIu64 ": the stream ends at %" PRIu64, position,
                    reached);
    const stream_state there = loader_snapshot(self);
    return read_ahead_restart(self->read_ahead, &there, err);
}

riffle_status riffle_seek(riffle_loader *loader, uint64_t position, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    const uint64_t before = stream_position(loader->stream);
    const riffle_status status = seek(loader, position, err);
    if (status != RIFFLE_OK)
        stream_seek(loader->stream, before);
    loader_note_jump(loader);
    return loader_conclude(loader, status, err);
}

riffle_status riffle_quiesce(riffle_loader *loader, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    return loader_conclude(loader, read_ahead_rest(loader->read_ahead, err), err);
}
