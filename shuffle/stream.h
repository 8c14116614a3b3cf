/* The job's one sequence of samples: from a position to a source, and to an index in its order.
 *
 * It is a series of periods of fixed weights. One ends at a change, at an entry of the schedule, or
 * when a source has given all its epochs. Inside a period any position is reached directly, unless
 * a source has groups of documents, whose samples must be counted on the way.
 *
 * A stream owns its cursors and its mixture, and only reads the timeline. It is for one thread at a
 * time: the trainer's and the read-ahead thread each have their own. Only stream_create allocates.
 */
#ifndef SHUFFLE_STREAM_H
#define SHUFFLE_STREAM_H

#include "shuffle/timeline.h"

/* Goes up only if the same settings would give another stream. Checkpoints record it. */
enum { STREAM_VERSION = 1 };

/* Sets the `group_samples` of `group`. Streams that start from one state ask for the same groups in
 * the same order, in whatever steps they advance. */
typedef struct group_counter {
    riffle_status (*count)(void *context, uint32_t source, sample_index *group, riffle_error *err);
    void *context;
} group_counter;

/* Is told, after each stretch of `positions` that a stream has passed under one set of `weights`,
 * how many samples each share of them gave. The stream may report a stretch only at its end. */
typedef struct turn_observer {
    void (*note)(void *context, span positions, const weighting *weights, const uint64_t *counts);
    void *context;
} turn_observer;

/* All that is needed to continue a stream. It takes stream_state_bytes, and may be copied with
 * memcpy. The cursors of both points follow it, so read the points with the calls below. */
typedef struct stream_state {
    const change *last;               /* the last change that has taken effect */
    stream_point now, at_last_change; /* their `cursors` are not to be used */
    cursor cursors[];
} stream_state;

size_t stream_state_bytes(const stream_spec *spec);
stream_point stream_state_now(const stream_state *self);
stream_point stream_state_at_last_change(const stream_state *self, const stream_spec *spec);

void stream_state_fill(stream_state *self, const stream_spec *spec, const change *last,
                       const stream_point *now, const stream_point *at_last_change);

typedef enum stream_stop {
    STOP_NONE,
    STOP_END,
    STOP_EXHAUSTED, /* a source ran out under `on_exhausted: error` */
    STOP_BLOCKED    /* at a segment that lacks sources, or has another seq_len */
} stream_stop;

typedef struct stream stream;

/* The stream stops at a segment whose seq_len is not `seq_len`, unless that is 0. Give it a state
 * before any other use. `spec` must outlive it. */
riffle_status stream_create(const stream_spec *spec, uint64_t seq_len, group_counter counter,
                            stream **out, riffle_error *err);
void stream_destroy(stream *self);

void stream_observe(stream *self, turn_observer observer);

/* These two, and stream_go_to_segment, count no group. Where they move the stream, they also apply
 * the changes that lie at its new position.
 *
 * A state leaves out what stream_prepare found on its way to a stop. A replay applies the changes
 * at a position before it prepares there, and a run that met the stop first must go on in the same
 * way. */
void stream_get_state(stream *self, stream_state *state);
void stream_set_state(stream *self, const stream_state *state);

/* Prepares to advance to `position`: goes to the start of the last segment that begins by then, or
 * of the first segment. A stream that is between there and `position` stays, unless `always`. */
void stream_go_to_segment(stream *self, const timeline *run, uint64_t position, bool always);

/* Goes forward to `position`, or until it stops. After a failure it needs a new state. */
riffle_status stream_advance(stream *self, uint64_t position, riffle_error *err);

/* Advances past `passed` samples of `source`, and up to its next one. `is_there` says whether that
 * came before `end`. No segment may begin before `end`. */
riffle_status stream_advance_to_turn(stream *self, uint32_t source, uint64_t passed, uint64_t end,
                                     bool *is_there, riffle_error *err);

/* Counts the group that the sample at the stream's position needs, if that has not been done. The
 * stream may turn out to stop there. */
riffle_status stream_prepare(stream *self, riffle_error *err);

/* The sample at the stream's position, where it must be prepared and not have stopped. */
void stream_peek(stream *self, uint32_t *source, sample_index *sample);

/* The source at a later position, if the weights stay as they are until then. False if the stream
 * has stopped. */
bool stream_guess_source(stream *self, uint64_t position, uint32_t *source);

/* Prefetches a source's cursor and plan into the CPU's cache. */
void stream_prefetch(const stream *self, uint32_t source);

uint64_t stream_position(const stream *self);
stream_stop stream_stopped(const stream *self);
const change *stream_last_change(const stream *self);

/* False unless the stream has stopped. It may know more than its state does. */
bool stream_is_exhausted_at_stop(const stream *self, uint32_t source);

/* In the segment where the stream stands. */
const source_plan *stream_plan(const stream *self, uint32_t source);

/* Goes up whenever the weights in force change. */
uint64_t stream_period_count(const stream *self);

/* The number of the mixture's turn with which new weights begin at `position`. */
uint64_t stream_entry_phase(uint64_t seed, uint64_t position);

/* Writes the weights of `at` without the sources that have run out. `out` has room for all. */
void weights_in_force(const segment_settings *settings, const stream_point *at, weighting *out);

#endif
