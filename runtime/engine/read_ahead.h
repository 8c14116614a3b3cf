/* A ring of rounds that a background thread fills ahead of the trainer.
 *
 * Which rounds are issued follows from the calls made here alone, never from timing. So all ranks
 * of a group issue the same ones, and each can always be finished. */
#ifndef RUNTIME_ENGINE_READ_AHEAD_H
#define RUNTIME_ENGINE_READ_AHEAD_H

#include "runtime/engine/engine.h"

typedef struct read_ahead read_ahead;

typedef struct read_ahead_totals {
    uint64_t waited, filling; /* nanoseconds */
    gather_totals reads;
} read_ahead_totals;

typedef struct read_ahead_spec {
    engine *engine;
    const timeline *run;
    uint64_t call_samples; /* that each call deals */
    uint64_t timeout;
    int (*is_interrupted)(void *context); /* or NULL */
    void *interrupt_context;
} read_ahead_spec;

/* Reads nothing until the first take, so a rank that does not load may make all other calls. Give
 * it a state with read_ahead_restart. */
riffle_status read_ahead_create(const read_ahead_spec *spec, read_ahead **out, riffle_error *err);

/* The round and call that come next, valid until another call here. A failure is final, but
 * RIFFLE_INTERRUPTED is not. */
riffle_status read_ahead_take(read_ahead *self, const read_round **round, uint32_t *call,
                              riffle_error *err);

/* After a restart or another travel: goes on to `position` in a round of no calls. */
riffle_status read_ahead_fast_forward(read_ahead *self, uint64_t position, const read_round **round,
                                      riffle_error *err);

/* Makes a fault in the use of what was taken final too, and tells the ranks that would wait. */
void read_ahead_fail(read_ahead *self, const riffle_error *fault);

/* Finishes every issued round, and keeps them. */
riffle_status read_ahead_drain(read_ahead *self, riffle_error *err);

/* Finishes every issued round, and fails if any has. Then the timeline may change. */
riffle_status read_ahead_drain_checked(read_ahead *self, riffle_error *err);

/* Pauses, drops the rounds, and will go on from `state`. */
riffle_status read_ahead_restart(read_ahead *self, const stream_state *state, riffle_error *err);

/* Finishes every issued round and ends the engine. After a failure the thread may be stuck, and
 * `self`, the engine and its catalog must be leaked. */
riffle_status read_ahead_end(read_ahead *self, riffle_error *err);

/* Before the first take, or after a successful end. Accepts NULL. */
void read_ahead_destroy(read_ahead *self);

read_ahead_totals read_ahead_get_totals(const read_ahead *self);

#endif
