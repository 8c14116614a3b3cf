/* The inside of a riffle_loader, for the files that make up the public API. */
#ifndef RUNTIME_LOADER_H
#define RUNTIME_LOADER_H

#include "ckpt/saver.h"
#include "runtime/engine/read_ahead.h"
#include "runtime/expand/expand.h"
#include "runtime/state.h"

/* A stream_state in one piece, for the saver to copy. */
typedef struct snapshot {
    uint64_t position, phase;
    uint64_t cursors[];
} snapshot;

struct riffle_loader {
    team *world; /* under the direct engine, this rank alone once it is open */
    bool is_collective;
    notifier own_notices; /* for news of this rank */
    notifier job_notices; /* silent but on rank 0 */
    catalog catalog;
    seat seat;

    stream *stream; /* at what has been handed out; the engine has its own, further on */
    bool *reported_exhausted;
    engine *engine;
    read_ahead *read_ahead;
    expander expander;
    uint64_t batches;

    state_history history; /* the saver's thread reads it, so it changes only while that rests */
    saver *saver;          /* NULL on a rank that is not among the `writers` */
    snapshot *snapshot;
    bool snapshot_is_current;
    uint64_t generation, restored_step;
};

/* How far one call moves the stream. */
static inline uint64_t loader_call_samples(const riffle_loader *self) {
    return self->catalog.job.batch * (uint64_t)self->seat.at.replicas;
}

/* Fills the loader's snapshot from its stream, and returns a view of it. */
stream_state loader_snapshot(riffle_loader *self);

/* After the stream has jumped: sources that it finds exhausted there are no news. */
void loader_note_jump(riffle_loader *self);

/* Starts the saver, on a rank that writes. */
riffle_status loader_start_saver(riffle_loader *self, riffle_error *err);

/* riffle_close, with its failure in `err`, and whether it left a thread behind. */
riffle_status loader_close(riffle_loader *self, bool *is_stuck, riffle_error *err);

/* The last step of a public call: names this rank in an error that names none. */
riffle_status loader_conclude(const riffle_loader *self, riffle_status status, riffle_error *err);

#endif
