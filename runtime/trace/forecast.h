/* The work behind riffle_plan: a dry run of the stream, which reads no token, and the report on it.
 *
 * A source with groups of documents takes part as so many rows an epoch, estimated from a few of
 * its groups. It runs on the caller's thread. The report owns its texts, so it outlives the loader.
 */
#ifndef RUNTIME_TRACE_FORECAST_H
#define RUNTIME_TRACE_FORECAST_H

#include "riffle_plan.h"
#include "runtime/trace/tracer.h"

/* For the timeline of a loader that has just been opened with no journal. See riffle_plan. */
riffle_status forecast_make(tracer *trace, uint64_t tokens, uint64_t replicas,
                            riffle_forecast **out, riffle_error *err);

#endif
