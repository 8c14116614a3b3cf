/* What a saved state says of a run's sources: what each has given, its share, and when it will run
 * out. Unlike a forecast it needs no settings and no token file, so under the document packings it
 * judges by the samples so far. Any thread may call it, and it keeps nothing. */
#ifndef RUNTIME_TRACE_OUTLOOK_H
#define RUNTIME_TRACE_OUTLOOK_H

#include "runtime/history/state.h"

#include <jansson.h>

/* Adds `sources` to a report, and when and how the stream ends. Times are null unless
 * `tokens_per_second` is above 0. */
riffle_status outlook_describe(const run_state *state, double tokens_per_second, json_t *report,
                               riffle_error *err);

#endif
