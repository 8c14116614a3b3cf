/* Tells which tokens make up the sample at a position. shuffle/ computes that but does no I/O, so
 * this joins its stream and sampler to the document bounds in the files.
 *
 * One thread at a time may use it: the read-ahead thread for the engine's, and the caller's for
 * that of `show` and `locate`. It owns the stream, the sampler and the readers of bounds and
 * labels. */
#ifndef RUNTIME_ENGINE_SAMPLE_CURSOR_H
#define RUNTIME_ENGINE_SAMPLE_CURSOR_H

#include "io/read/bounds.h"
#include "runtime/catalog/catalog.h"
#include "runtime/catalog/label_search.h"
#include "runtime/engine/round.h"
#include "runtime/mpi/lockstep.h"
#include "shuffle/sampler.h"
#include "shuffle/stream.h"

/* It must not move in memory, since its stream and its sampler point back at it. */
typedef struct sample_cursor {
    const catalog *catalog;
    stream *stream;
    sampler *sampler;
    bounds *bounds;
    label_search *labels; /* NULL unless a source drops documents without labels */
    /* If this has a communicator, its ranks advance together, and each reads a part of the bounds
     * of every group of documents. */
    lockstep *readers;
    read_round *round; /* gets a group_count for each group that is counted; or NULL */
    /* For groups, so far. Any thread may look, to tell progress from a stall. */
    _Atomic uint64_t bounds_fetched;
    uint64_t *own_documents;
    span *own_spans;
} sample_cursor;

/* See stream_create for `seq_len`. Clear `self` even after a failure. */
riffle_status sample_cursor_init(sample_cursor *self, const catalog *catalog, uint64_t seq_len,
                                 riffle_error *err);
void sample_cursor_clear(sample_cursor *self);

/* The sample at the stream's position; see stream_peek. */
riffle_status sample_cursor_ranges(sample_cursor *self, sample_ranges *out, riffle_error *err);

#endif
