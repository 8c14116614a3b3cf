/* riffle_seek: moves the cursor without delivering. Under `concat` and `rows` that is arithmetic.
 * Under the document packings, the read-ahead thread must count the groups on the way. */
#include "runtime/loader/loader.h"

#include <inttypes.h>

/* A long way is taken in steps of this many samples. That bounds the counts in a round, and the
 * ranks check on each other between steps. */
#define STEP_SAMPLES (UINT64_C(1) << 18)

static riffle_status count_groups_to(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(loader_restart_read_ahead(self, err));
    while (stream_position(self->stream) < position && stream_stopped(self->stream) == STOP_NONE) {
        const uint64_t next = min_u64(position, stream_position(self->stream) + STEP_SAMPLES);
        self->next_group_count = 0;
        TRY(read_ahead_fast_forward(self->read_ahead, next, &self->round, err));
        TRY(stream_cursor_advance(self->cursor, next, err));
    }
    return RIFFLE_OK;
}

riffle_status loader_fast_forward(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(self->catalog.has_groups ? count_groups_to(self, position, err)
                                 : stream_cursor_advance(self->cursor, position, err));
    return loader_restart_read_ahead(self, err);
}

static riffle_status go_to(riffle_loader *self, uint64_t position, riffle_error *err) {
    TRY(loader_extend_timeline(self, position, err));
    stream_cursor_go_to_segment(self->cursor, &self->history.run, position, false);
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
    const stream_state *before = loader_copy_state(self);
    if (go_to(self, position, err) == RIFFLE_OK)
        return RIFFLE_OK;
    if (err->rank < 0)
        error_prepend(err, "cannot seek to sample %" PRIu64 ": ", position);
    stream_cursor_set_state(self->cursor, before);
    /* If this fails too, the read-ahead keeps that failure, and the next call reports it. */
    loader_restart_read_ahead(self, &(riffle_error){0});
    return err->status;
}

riffle_status riffle_seek(riffle_loader *loader, uint64_t position, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    return loader_tag_rank(loader, seek(loader, position, err), err);
}
