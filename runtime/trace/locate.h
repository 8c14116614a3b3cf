/* The work behind riffle_locate: from a token or a document to the samples that hold it. In each
 * epoch, the inverse of the source's order tells which of its samples those are, and the stream is
 * taken to each to learn its number. It reads on the caller's thread, and keeps nothing. */
#ifndef RUNTIME_TRACE_LOCATE_H
#define RUNTIME_TRACE_LOCATE_H

#include "riffle_trace.h"
#include "runtime/trace/tracer.h"

/* Refuses a query that names no known source, or not exactly one of a token and a document. */
riffle_status locate_check_query(const catalog *catalog, const riffle_query *query,
                                 riffle_error *err);

/* For a query that has passed that check. The caller passes *out to riffle_hits_free. */
riffle_status locate_samples(tracer *trace, const riffle_query *query, riffle_hits **out,
                             riffle_error *err);

#endif
