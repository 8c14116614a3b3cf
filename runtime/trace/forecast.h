/* The work behind riffle_plan and riffle_plan_resume: it measures each source's epoch, makes a dry
 * run of the stream, and reports on that. It reads no token.
 *
 * It runs on the caller's thread. The report owns its texts, so it outlives the loader. */
#ifndef RUNTIME_TRACE_FORECAST_H
#define RUNTIME_TRACE_FORECAST_H

#include "riffle_plan.h"
#include "runtime/trace/tracer.h"

typedef struct forecast_request {
    const riffle_config *config;
    uint64_t tokens, replicas;
    /* For a resume: the checkpoint's state, whose prefixes the history has read, and its step. */
    const run_state *saved;
    uint64_t step;
} forecast_request;

/* For the history of a loader that has just been opened with no journal. */
riffle_status forecast_make(tracer *trace, const forecast_request *request, riffle_forecast **out,
                            riffle_error *err);

#endif
