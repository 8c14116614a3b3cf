#include "runtime/loader/loader.h"

#include "runtime/history/state_json.h"

#include <string.h>

riffle_status loader_tag_rank(const riffle_loader *self, riffle_status status, riffle_error *err) {
    if (status != RIFFLE_OK)
        error_blame(err, self->stream_comm->job_rank, self->stream_comm->job_size);
    return status;
}

void loader_take_snapshot(riffle_loader *self, snapshot *out) {
    out->control = self->control.applied;
    memcpy(out->state, stream_cursor_snapshot(self->cursor),
           stream_state_bytes(&self->catalog.spec));
}

stream_state *loader_copy_state(riffle_loader *self) {
    loader_take_snapshot(self, self->scratch);
    return (stream_state *)self->scratch->state;
}

json_t *loader_render_snapshot(const void *copy, const void *loader) {
    const snapshot *taken = copy;
    run_state state = {0};
    const riffle_status status =
        entry_state_at(&((const riffle_loader *)loader)->catalog,
                       (const stream_state *)taken->state, &state, &(riffle_error){0});
    state.control = taken->control;
    json_t *document = status == RIFFLE_OK ? state_encode(&state) : NULL;
    state_clear(&state);
    return document;
}

riffle_status loader_restart_read_ahead(riffle_loader *self, riffle_error *err) {
    /* A source that ran out during a seek, or before a restore, gets no notice. */
    for (uint32_t s = 0; s < self->catalog.spec.source_count; s++)
        self->reported_exhausted[s] = stream_cursor_is_exhausted(self->cursor, s);
    return read_ahead_restart(self->read_ahead, stream_cursor_snapshot(self->cursor), err);
}

riffle_status loader_extend_timeline(riffle_loader *self, uint64_t position, riffle_error *err) {
    if (position >= self->history.run.first->position)
        return RIFFLE_OK;
    /* The rounds that are issued stay as they are, so no other rank needs to know. */
    TRY(read_ahead_drain(self->read_ahead, err));
    TRY(riffle_save_wait(self, err)); /* a save that waits may yet begin its folder's journal */
    return history_extend_back(&self->history, position, err);
}
