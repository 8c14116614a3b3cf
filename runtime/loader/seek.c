/* Moving through the stream without delivering. */
#include "runtime/loader/loader.h"

#include <inttypes.h>
#include <string.h>

/* Groups are counted this many samples at a time, so that a long way trips no timeout. */
#define TRAVEL_SAMPLES (UINT64_C(1) << 18)

riffle_status loader_restart_read_ahead(riffle_loader *self, riffle_error *err) {
    self->snapshot_is_current = false;
    const stream_state *state = loader_snapshot(self);
    /* Sources that a jump finds exhausted are no news. */
    for (uint32_t s = 0; s < self->catalog.spec.source_count; s++)
        self->reported_exhausted[s] = source_is_exhausted(
            &self->catalog.stream_sources[s], state->last->settings->epochs[s], &state->cursors[s]);
    return read_ahead_restart(self->read_ahead, state, err);
}

static riffle_status count_the_way(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(loader_restart_read_ahead(self, err));
    while (stream_position(self->stream) < position && stream_stopped(self->stream) == STOP_NONE) {
        const uint64_t next = min_u64(position, stream_position(self->stream) + TRAVEL_SAMPLES);
        self->next_group_count = 0;
        TRY(read_ahead_fast_forward(self->read_ahead, next, &self->round, err));
        TRY(stream_advance(self->stream, next, err));
    }
    return RIFFLE_OK;
}

riffle_status loader_fast_forward(riffle_loader *self, uint64_t position, riffle_error *err) {
    self->snapshot_is_current = false;
    const riffle_status status = self->catalog.has_groups
                                     ? count_the_way(self, position, err)
                                     : stream_advance(self->stream, position, err);
    self->snapshot_is_current = false;
    TRY(status);
    return loader_restart_read_ahead(self, err);
}

static riffle_status go_to(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(history_reach_back(&self->history, position, err));
    stream_go_to_segment(self->stream, &self->history.run, position, false);
    TRY(loader_fast_forward(self, position, err));
    if (stream_stopped(self->stream) == STOP_BLOCKED)
        return history_explain_block(&self->history, stream_last_change(self->stream), err);
    if (stream_position(self->stream) != position)
        return FAIL(err, RIFFLE_ERR_USAGE, "the stream ends at %" PRIu64,
                    stream_position(self->stream));
    return RIFFLE_OK;
}

static riffle_status seek(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(loader_begin_use(self, err));
    TRY(read_ahead_drain_checked(self->read_ahead, err));
    memcpy(self->fallback, loader_snapshot(self), stream_state_bytes(&self->catalog.spec));
    if (go_to(self, position, err) == RIFFLE_OK)
        return RIFFLE_OK;
    if (err->rank < 0)
        error_prepend(err, "cannot seek to sample %" PRIu64 ": ", position);
    stream_set_state(self->stream, self->fallback);
    loader_restart_read_ahead(
        self, &(riffle_error){0}); /* a fault that this meets is final, and comes again */
    return err->status;
}

riffle_status riffle_seek(riffle_loader *loader, uint64_t position, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    return loader_tag_rank(loader, seek(loader, position, err), err);
}
