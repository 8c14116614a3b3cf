/* A stream of its own over a loader's timeline, with its own readers, so that showing or locating a
 * sample neither moves the loader nor disturbs its reading thread. The trainer's thread uses it. It
 * owns that stream and those readers, and only borrows the catalog and the timeline. */
#ifndef RUNTIME_TRACE_TRACER_H
#define RUNTIME_TRACE_TRACER_H

#include "runtime/engine/sample_cursor.h"

/* All that it points to must outlive the tracer. */
typedef struct tracer_spec {
    const catalog *catalog;
    const timeline *run;
    /* Fails, saying why a stream cannot enter the segment that `last` belongs to. */
    riffle_status (*explain_block)(const void *context, const change *last, riffle_error *err);
    const void *context;
} tracer_spec;

typedef struct tracer {
    tracer_spec spec;
    sample_cursor cursor;
    gather *reads;
    uint64_t edition;
    bool can_continue; /* its stream is at a sound position of that edition of the timeline */
} tracer;

riffle_status tracer_create(const tracer_spec *spec, tracer **out, riffle_error *err);
void tracer_destroy(tracer *self); /* accepts NULL */

/* Call it before each use, with a number that differs whenever the timeline has changed. */
void tracer_set_edition(tracer *self, uint64_t edition);

/* Takes its stream to `position`, or to where the stream stops before that. */
riffle_status tracer_go_to(tracer *self, uint64_t position, riffle_error *err);

static inline bool tracer_is_skipped(const tracer *self, uint64_t sample) {
    return timeline_sample_after(self->spec.run, sample, 0) != sample;
}

#endif
