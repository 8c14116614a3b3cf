/* Keeps batches ready, so that riffle_next seldom waits for storage. It owns a ring of rounds, and
 * the read-ahead thread that has the engine fill them. Every call here is for the trainer's thread,
 * and is where that thread's timeout is measured.
 *
 * To "issue" a round is to queue it for the thread. Which rounds are issued follows from the calls
 * made here alone, never from timing. So all ranks of an exchange group issue the same ones, and no
 * rank is left waiting in a collective call that the others skip. */
#ifndef RUNTIME_ENGINE_READ_AHEAD_H
#define RUNTIME_ENGINE_READ_AHEAD_H

#include "runtime/engine/engine.h"

typedef struct read_ahead read_ahead;

typedef struct read_ahead_totals {
    uint64_t waited, filling, own; /* nanoseconds; see read_round */
    read_totals reads;
} read_ahead_totals;

typedef struct read_ahead_spec {
    engine *engine;
    const timeline *run;
    uint64_t call_samples; /* that one riffle_next hands out over the whole job */
    uint64_t timeout;
    int (*is_interrupted)(void *context); /* or NULL */
    void *interrupt_context;
} read_ahead_spec;

/* Reads nothing until the first take, so a rank that does not load may make all other calls. Give
 * it a state with read_ahead_restart. Destroy *out even after a failure. */
riffle_status read_ahead_create(const read_ahead_spec *spec, read_ahead **out, riffle_error *err);

/* Waits for the next batch, and gives its round and its number in that round. They are valid until
 * the next call here. After a failure every later call fails too, unless it was
 * RIFFLE_INTERRUPTED. */
riffle_status read_ahead_take(read_ahead *self, const read_round **round, uint32_t *call,
                              riffle_error *err);

/* Has the engine count the groups of documents up to `position`, in a round with no batches, and
 * waits for that. Call it only right after a restart or another fast-forward. */
riffle_status read_ahead_fast_forward(read_ahead *self, uint64_t position, const read_round **round,
                                      riffle_error *err);

/* For a fault that the caller met in using a round: makes every later call fail with it, and tells
 * the ranks that would wait for this one. */
void read_ahead_fail(read_ahead *self, const riffle_error *fault);

/* Waits until every issued round is filled. The rounds stay ready to be taken. */
riffle_status read_ahead_drain(read_ahead *self, riffle_error *err);

/* The same, but fails if filling any round has failed. After a success the timeline may be
 * changed. */
riffle_status read_ahead_drain_checked(read_ahead *self, riffle_error *err);

/* Before the restart for new weights or a skip, so that it reads no further ahead than the next
 * change is likely to be. All ranks must be at one position, which at a seek or a restore they need
 * not be. Otherwise they would issue different rounds. */
void read_ahead_note_change(read_ahead *self);

/* Drains, throws away what was read ahead, and makes the next round begin at `state`. */
riffle_status read_ahead_restart(read_ahead *self, const stream_state *state, riffle_error *err);

/* Drains, and checks the files that were read since their last check. A change is a lasting
 * failure. */
riffle_status read_ahead_quiesce(read_ahead *self, riffle_error *err);

/* Drains, and ends the engine. After a failure the thread may be stuck, and `self`, the engine and
 * its catalog must be leaked. */
riffle_status read_ahead_end(read_ahead *self, riffle_error *err);

/* After it has ended well: fails if a file that was read has turned out to be changed, unless the
 * trainer has been given a failure already. */
riffle_status read_ahead_report_changes(const read_ahead *self, riffle_error *err);

/* Before the first take, or after a successful end. Accepts NULL. */
void read_ahead_destroy(read_ahead *self);

read_ahead_totals read_ahead_get_totals(const read_ahead *self);

#endif
