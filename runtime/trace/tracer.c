#include "runtime/trace/tracer.h"

#include <stdlib.h>

void tracer_destroy(tracer *self) {
    if (!self)
        return;
    sample_cursor_clear(&self->cursor);
    gather_destroy(self->reads);
    free(self);
}

riffle_status tracer_create(const tracer_spec *spec, tracer **out, riffle_error *err) {
    tracer *self = calloc(1, sizeof *self);
    riffle_status status =
        self ? sample_cursor_init(&self->cursor, spec->catalog, 0, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        status = gather_create(&spec->catalog->corpus, true, 1, &self->reads, err);
    if (status != RIFFLE_OK) {
        tracer_destroy(self);
        return status;
    }
    self->spec = *spec;
    *out = self;
    return RIFFLE_OK;
}

void tracer_set_edition(tracer *self, uint64_t edition) {
    self->can_continue &= self->edition == edition;
    self->edition = edition;
}

riffle_status tracer_go_to(tracer *self, uint64_t position, riffle_error *err) {
    stream *stream = self->cursor.stream;
    stream_go_to_segment(stream, self->spec.run, position, !self->can_continue);
    self->can_continue = false;
    TRY(stream_advance(stream, position, err));
    self->can_continue = true;
    if (stream_stopped(stream) == STOP_BLOCKED)
        return self->spec.explain_block(self->spec.context, stream_last_change(stream), err);
    return RIFFLE_OK;
}
