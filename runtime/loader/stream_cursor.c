#include "runtime/loader/stream_cursor.h"

#include <stdlib.h>
#include <string.h>

struct stream_cursor {
    const stream_spec *spec;
    stream *stream;
    stream_state *snapshot;
    double *shares;
    enum { HAS_NOTHING, HAS_SNAPSHOT, HAS_SHARES } cached;
};

riffle_status stream_cursor_create(const stream_spec *spec, uint64_t seq_len, group_counter counter,
                                   stream_cursor **out, riffle_error *err) {
    stream_cursor *self = *out = calloc(1, sizeof *self);
    if (!self || !(self->snapshot = calloc(1, stream_state_bytes(spec))) ||
        !(self->shares = calloc(spec->source_count, sizeof *self->shares)))
        return FAIL_MEMORY(err);
    self->spec = spec;
    return stream_create(spec, seq_len, counter, &self->stream, err);
}

void stream_cursor_destroy(stream_cursor *self) {
    if (!self)
        return;
    stream_destroy(self->stream);
    free(self->snapshot);
    free(self->shares);
    free(self);
}

const stream *stream_cursor_stream(const stream_cursor *self) {
    return self->stream;
}

const stream_state *stream_cursor_snapshot(stream_cursor *self) {
    if (self->cached == HAS_NOTHING) {
        stream_get_state(self->stream, self->snapshot);
        self->cached = HAS_SNAPSHOT;
    }
    return self->snapshot;
}

bool stream_cursor_is_exhausted(stream_cursor *self, uint32_t s) {
    const stream_state *state = stream_cursor_snapshot(self);
    return stream_is_exhausted_at_stop(self->stream, s) ||
           source_plan_is_exhausted(&state->last->settings->plans[s], &state->cursors[s]);
}

double stream_cursor_share(stream_cursor *self, uint32_t source) {
    const weighting *weights = stream_cursor_snapshot(self)->now.weights;
    if (self->cached == HAS_SHARES)
        return self->shares[source];
    double total = 0;
    memset(self->shares, 0, self->spec->source_count * sizeof *self->shares);
    for (const share *part = weights->shares; part < weights->shares + weights->count; part++)
        if (!stream_cursor_is_exhausted(self, part->source))
            total += self->shares[part->source] = (double)part->weight;
    for (uint32_t s = 0; s < self->spec->source_count && total > 0; s++)
        self->shares[s] /= total;
    self->cached = HAS_SHARES;
    return self->shares[source];
}

riffle_status stream_cursor_advance(stream_cursor *self, uint64_t position, riffle_error *err) {
    self->cached = HAS_NOTHING;
    return stream_advance(self->stream, position, err);
}

void stream_cursor_set_state(stream_cursor *self, const stream_state *state) {
    self->cached = HAS_NOTHING;
    stream_set_state(self->stream, state);
}

void stream_cursor_go_to_segment(stream_cursor *self, const timeline *run, uint64_t position,
                                 bool must) {
    self->cached = HAS_NOTHING;
    stream_go_to_segment(self->stream, run, position, must);
}
