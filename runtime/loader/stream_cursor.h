/* The trainer's position: a stream that stands at what has been handed out. The engine has a stream
 * of its own, which is further on.
 *
 * It owns that stream, a snapshot of its state, and the sources' shares. Those two cost a pass over
 * all sources, so they are made only when asked for, and every move goes through here to mark them
 * stale. Only the trainer's thread calls it. */
#ifndef RUNTIME_LOADER_STREAM_CURSOR_H
#define RUNTIME_LOADER_STREAM_CURSOR_H

#include "shuffle/stream.h"

typedef struct stream_cursor stream_cursor;

/* See stream_create. Destroy *out even after a failure. */
riffle_status stream_cursor_create(const stream_spec *spec, uint64_t seq_len, group_counter counter,
                                   stream_cursor **out, riffle_error *err);
void stream_cursor_destroy(stream_cursor *self);

const stream *stream_cursor_stream(const stream_cursor *self);

/* It stays as it is until the first call after the stream has moved. */
const stream_state *stream_cursor_snapshot(stream_cursor *self);

/* The source's part of the coming samples, from 0 to 1. */
double stream_cursor_share(stream_cursor *self, uint32_t source);

/* Whether it has given all its epochs, or takes no part. */
bool stream_cursor_is_exhausted(stream_cursor *self, uint32_t source);

/* Each does what shuffle/stream.h says of the call with that name. */
riffle_status stream_cursor_advance(stream_cursor *self, uint64_t position, riffle_error *err);
void stream_cursor_set_state(stream_cursor *self, const stream_state *state);
void stream_cursor_go_to_segment(stream_cursor *self, const timeline *run, uint64_t position,
                                 bool must);

#endif
