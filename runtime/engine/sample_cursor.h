/* A stream that reads the document bounds that it needs. For one thread at a time. */
#ifndef RUNTIME_ENGINE_SAMPLE_CURSOR_H
#define RUNTIME_ENGINE_SAMPLE_CURSOR_H

#include "io/read/bounds.h"
#include "runtime/catalog/catalog.h"
#include "runtime/catalog/label_search.h"
#include "runtime/engine/round.h"
#include "runtime/mpi/lockstep.h"
#include "shuffle/sampler.h"
#include "shuffle/stream.h"

/* It must not move in memory. */
typedef struct sample_cursor {
    const catalog *catalog;
    stream *stream;
    sampler *sampler;
    bounds *bounds;
    label_search *labels; /* NULL unless a source drops documents without labels */
    /* If this has a communicator, its members walk together, and each reads a part of a group's
     * bounds. */
    lockstep *readers;
    read_round *round; /* that gets a tally of each group counted, or NULL */
    _Atomic uint64_t
        groups_counted; /* so far; any thread may look, to tell progress from a stall */
    uint64_t *own_documents;
    span *own_spans;
} sample_cursor;

/* See stream_create for `seq_len`. Clear `self` even after a failure. */
riffle_status sample_cursor_init(sample_cursor *self, const catalog *catalog, uint64_t seq_len,
                                 riffle_error *err);
void sample_cursor_clear(sample_cursor *self);

/* The sample at the stream's position. */
riffle_status sample_cursor_ranges(sample_cursor *self, sample_ranges *out, riffle_error *err);

#endif
