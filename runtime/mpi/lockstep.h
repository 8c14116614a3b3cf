/* A communicator that meets before each round, to agree on errors and that all are at the same
 * place. */
#ifndef RUNTIME_MPI_LOCKSTEP_H
#define RUNTIME_MPI_LOCKSTEP_H

#include "runtime/mpi/comm.h"

enum { LOCKSTEP_MAXIMA_MAX = COMM_MAXIMA_MAX - 3 };

/* With no communicator, a rank is alone: it holds no meeting, and the other calls do nothing. */
typedef struct lockstep {
    communicator *communicator;
    atomic_bool ended; /* the members have agreed to make no more calls */
} lockstep;

/* Collective. Agrees on `status` and on `hash`, and replaces each of `values` with its maximum. A
 * failure ends the meetings. */
riffle_status lockstep_agree(lockstep *self, riffle_status status, uint64_t hash, uint64_t *values,
                             size_t count, riffle_error *err);

/* Collective, unless the meetings have ended. Members that read on get an error. */
riffle_status lockstep_end(lockstep *self, riffle_error *err);

/* These are local, and any thread may call them. An alarm is for a fault that the members have not
 * heard of in a meeting. */
void lockstep_send_fault(lockstep *self, const riffle_error *fault);
riffle_status lockstep_check_fault(lockstep *self, riffle_error *err);
void lockstep_abandon(lockstep *self);

static inline bool lockstep_is_waiting(const lockstep *self) {
    return self->communicator && self->communicator->is_waiting;
}

static inline uint64_t lockstep_calls_finished(const lockstep *self) {
    return self->communicator ? self->communicator->calls_finished : 0;
}

static inline bool lockstep_is_broken(const lockstep *self) {
    return self->communicator && self->communicator->broken;
}

#endif
