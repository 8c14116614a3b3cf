/* Finds where a loader's stream ends, and how many calls of riffle_next that makes. It follows the
 * timeline with a stream of its own, on the trainer's thread, and keeps nothing. */
#ifndef RUNTIME_TRACE_LENGTH_H
#define RUNTIME_TRACE_LENGTH_H

#include "runtime/history/history.h"

typedef struct stream_length {
    uint64_t total, left; /* in calls; both may be RIFFLE_NO_LENGTH */
} stream_length;

/* `now` is the trainer's state, and a call takes `call_samples`. Groups of documents are counted
 * only if `may_read`. */
riffle_status length_measure(const history *history, const stream_state *now, uint64_t call_samples,
                             bool may_read, stream_length *out, riffle_error *err);

#endif
