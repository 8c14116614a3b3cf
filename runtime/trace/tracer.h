/* A stream of its own over a loader's timeline, with its own readers, so that showing or locating a
 * sample neither moves the loader nor disturbs its read-ahead thread. The trainer's thread uses it.
 * It owns that stream and those readers, and only borrows the history, with its catalog. */
#ifndef RUNTIME_TRACE_TRACER_H
#define RUNTIME_TRACE_TRACER_H

#include "runtime/engine/sample_cursor.h"
#include "runtime/history/history.h"

typedef struct tracer {
    const history *history;
    sample_cursor cursor;
    gather *reads;
    uint64_t edition;
    bool can_continue; /* its stream is at a sound position of that edition of the timeline */
} tracer;

/* Makes a zeroed tracer ready, and does nothing to one that is. After a failure it is still zeroed.
 * `history` must outlive it, and it must not move in memory. */
riffle_status tracer_prepare(tracer *self, const history *history, riffle_error *err);
void tracer_clear(tracer *self);

/* Takes its stream to `position`, or to where the stream stops before that. */
riffle_status tracer_go_to(tracer *self, uint64_t position, riffle_error *err);

static inline bool tracer_is_skipped(const tracer *self, uint64_t sample) {
    return timeline_sample_after(&self->history->run, sample, 0) != sample;
}

#endif
