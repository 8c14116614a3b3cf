/* Keeps the ranks of a communicator in step. Before each round they agree on any error, and check
 * by a hash that all are about to do the same thing. So a rank that has made other calls gets an
 * error, and not a hang or a wrong batch.
 *
 * The read-ahead thread makes the collective calls. The communicator belongs to whoever set it. */
#ifndef RUNTIME_MPI_LOCKSTEP_H
#define RUNTIME_MPI_LOCKSTEP_H

#include "runtime/mpi/comm.h"

enum { LOCKSTEP_MAXIMA_MAX = COMM_MAXIMA_MAX - 3 };

/* Without a communicator the rank is alone. Then lockstep_agree must not be called, and the other
 * calls do nothing. */
typedef struct lockstep {
    communicator *communicator;
    atomic_bool ended; /* the ranks have agreed to make no more calls */
} lockstep;

/* Collective. Agrees on `status` and on `hash`, and replaces each of `values` with its maximum.
 * After a failure the lockstep has ended on every rank. */
riffle_status lockstep_agree(lockstep *self, riffle_status status, uint64_t hash, uint64_t *values,
                             size_t count, riffle_error *err);

/* Collective, unless the lockstep has ended. It matches lockstep_agree on a rank that reads on,
 * which then gets an error. */
riffle_status lockstep_end(lockstep *self, riffle_error *err);

/* These are local, and any thread may call them. A fault message is sent only if the ranks have not
 * already agreed on a failure. Abandoning makes a call that is under way give up. */
void lockstep_send_fault(lockstep *self, const riffle_error *fault);
riffle_status lockstep_check_fault(lockstep *self, riffle_error *err);
void lockstep_abandon(lockstep *self);

static inline bool lockstep_is_waiting(const lockstep *self) {
    return self->communicator && self->communicator->is_waiting;
}

static inline uint64_t lockstep_calls_finished(const lockstep *self) {
    return self->communicator ? self->communicator->calls_finished : 0;
}

/* For the thread that makes the calls. */
static inline uint64_t lockstep_waited(const lockstep *self) {
    return self->communicator ? self->communicator->waited : 0;
}

static inline bool lockstep_is_broken(const lockstep *self) {
    return self->communicator && self->communicator->broken;
}

#endif
