/* The work behind riffle_show: from a sample's number to its tokens, and to the file and document
 * of each. It reads on the caller's thread, and keeps nothing between calls. */
#ifndef RUNTIME_TRACE_SHOW_H
#define RUNTIME_TRACE_SHOW_H

#include "riffle_trace.h"
#include "runtime/trace/tracer.h"

/* The timeline must reach back to `number`. The caller passes *out to riffle_sample_free. */
riffle_status show_sample(tracer *trace, uint64_t number, riffle_sample **out, riffle_error *err);

#endif
