/* A team that meets before each round, to agree on errors and that all are at the same place. */
#ifndef RUNTIME_MPI_LOCKSTEP_H
#define RUNTIME_MPI_LOCKSTEP_H

#include "runtime/mpi/comm.h"

enum { MEETING_MAXIMA_MAX = TEAM_MAXIMA_MAX - 3 };

/* With no team, a rank is alone: it holds no meeting, and the other calls do nothing. */
typedef struct meeting {
    team *team;
    atomic_bool ended; /* the members have agreed to make no more calls */
} meeting;

/* Collective. Agrees on `status` and on `hash`, and replaces each of `values` with its maximum. A
 * failure ends the meetings. */
riffle_status meeting_hold(meeting *self, riffle_status status, uint64_t hash, uint64_t *values,
                           size_t count, riffle_error *err);

/* Collective, unless the meetings have ended. Members that read on get an error. */
riffle_status meeting_end(meeting *self, riffle_error *err);

/* These are local, and any thread may call them. An alarm is for a fault that the members have not
 * heard of in a meeting. */
void meeting_raise_alarm(meeting *self, const riffle_error *fault);
riffle_status meeting_check_alarm(meeting *self, riffle_error *err);
void meeting_abandon(meeting *self);

static inline bool meeting_is_broken(const meeting *self) {
    return self->team && self->team->broken;
}

#endif
