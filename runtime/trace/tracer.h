/* A second stream over a loader's timeline, with readers of its own, for show and locate. */
#ifndef RUNTIME_TRACE_TRACER_H
#define RUNTIME_TRACE_TRACER_H

#include "runtime/engine/sample_cursor.h"
#include "runtime/loader/loader.h"

struct tracer {
    sample_cursor sample_cursor;
    gather *reads;
    uint64_t edition; /* of the history that its stream is on, plus 1; 0 for none */
};

/* Makes the loader's tracer if need be, and extends the timeline back to `position`. */
riffle_status tracer_prepare(riffle_loader *loader, uint64_t position, riffle_error *err);

/* Takes its stream to `position`, or to where it stops before that. */
riffle_status tracer_go_to(riffle_loader *loader, uint64_t position, riffle_error *err);

static inline bool tracer_is_skipped(const riffle_loader *loader, uint64_t sample) {
    return timeline_sample_after(&loader->history.run, sample, 0) != sample;
}

#endif
