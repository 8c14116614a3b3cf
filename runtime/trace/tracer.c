#include "runtime/trace/tracer.h"

#include <stdlib.h>

void tracer_destroy(tracer *self) {
    if (!self)
        return;
    sample_cursor_clear(&self->sample_cursor);
    gather_destroy(self->reads);
    free(self);
}

static riffle_status create(const catalog *catalog, tracer **out, riffle_error *err) {
    tracer *self = calloc(1, sizeof *self);
    riffle_status status =
        self ? sample_cursor_init(&self->sample_cursor, catalog, 0, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        status = gather_create(&catalog->corpus, true, 1, &self->reads, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        tracer_destroy(self);
    return status;
}

riffle_status tracer_prepare(riffle_loader *loader, uint64_t position, riffle_error *err) {
    if (loader->history.refusal.status != RIFFLE_OK) {
        *err = loader->history.refusal;
        return err->status;
    }
    if (!loader->tracer)
        TRY(create(&loader->catalog, &loader->tracer, err));
    if (position >= loader->history.run.first->position)
        return RIFFLE_OK;
    /* The rounds that are issued stay as they are, so no other rank needs to know. */
    TRY(read_ahead_drain(loader->read_ahead, err));
    return history_reach_back(&loader->history, position, err);
}

riffle_status tracer_go_to(riffle_loader *loader, uint64_t position, riffle_error *err) {
    tracer *self = loader->tracer;
    stream *walk = self->sample_cursor.stream;
    stream_go_to_segment(walk, &loader->history.run, position,
                         self->edition != loader->history.edition + 1);
    self->edition = 0;
    TRY(stream_advance(walk, position, err));
    self->edition = loader->history.edition + 1;
    if (stream_stopped(walk) == STOP_BLOCKED)
        return history_explain_block(&loader->history, stream_last_change(walk), err);
    return RIFFLE_OK;
}
