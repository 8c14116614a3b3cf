#include "runtime/trace/tracer.h"

void tracer_clear(tracer *self) {
    sample_cursor_clear(&self->cursor);
    gather_destroy(self->reads);
    *self = (tracer){0};
}

riffle_status tracer_prepare(tracer *self, const history *history, riffle_error *err) {
    if (self->history)
        return RIFFLE_OK;
    self->history = history;
    riffle_status status = sample_cursor_init(&self->cursor, history->catalog, 0, err);
    if (status == RIFFLE_OK)
        status = gather_create(&history->catalog->corpus, true, 1, &self->reads, err);
    if (status != RIFFLE_OK)
        tracer_clear(self);
    return status;
}

riffle_status tracer_go_to(tracer *self, uint64_t position, riffle_error *err) {
    stream *stream = self->cursor.stream;
    const bool must_restart = !self->can_continue || self->edition != self->history->edition;
    stream_go_to_segment(stream, &self->history->run, position, must_restart);
    self->edition = self->history->edition;
    self->can_continue = false;
    TRY(stream_advance(stream, position, err));
    self->can_continue = true;
    if (stream_stopped(stream) == STOP_BLOCKED)
        return history_explain_block(self->history, stream_last_change(stream), err);
    return RIFFLE_OK;
}
