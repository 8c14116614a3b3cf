/* The ranks that work together, and the few collective calls that Riffle needs of them. Every call
 * here is collective unless it says otherwise.
 *
 * A communicator reaches its ranks through a table of functions: MPI's, or one from the caller. A
 * communicator of one rank takes the same calls, so that no caller needs a second path.
 *
 * One thread at a time makes the collective calls. A communicator owns its copy of the MPI_Comm,
 * and a buffer through which messages pass. */
#ifndef RUNTIME_MPI_COMM_H
#define RUNTIME_MPI_COMM_H

#include "base/error.h"
#include "base/process.h"
#include "riffle.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define COMM_NO_TIMEOUT UINT64_MAX

enum {
    COMM_RANKS_MAX = 1 << 24,
    COMM_MAXIMA_MAX = 62,
    COMM_TABLE_MAXIMA_MAX = 7, /* on a caller's table */
    COMM_ITEM_BYTES_MAX = 512
};

/* What a timeout says of a rank that has not come. */
typedef struct comm_member {
    int job_rank;
    host_name host;
    bool has_answered; /* the roll call */
} comm_member;

typedef struct communicator {
    riffle_collectives table; /* zeroed for a communicator of one that has none */
    MPI_Comm mpi;             /* MPI_COMM_NULL without MPI */
    int rank, size;
    int job_rank, job_size; /* in the whole job, for error messages */
    uint64_t timeout;       /* in nanoseconds */
    /* A call failed half way, or another thread gave up on the communicator. MPI may still write to
     * the buffers of that call, so they are never freed, and no further call is made. */
    atomic_bool broken;
    atomic_flag has_sent_fault;
    riffle_error sent_fault;
    /* For a thread that watches the one that makes the calls. */
    atomic_bool is_waiting;
    _Atomic uint64_t calls_finished;
    uint64_t waited;           /* for other ranks, in nanoseconds; only with MPI */
    comm_member *members;      /* by rank; NULL until comm_learn_members */
    _Atomic uint64_t asked_at; /* when another rank's roll call last came, or 0 */
    /* Heartbeats travel on the communicator that all others were split from. NULL without MPI. */
    struct communicator *root;
    uint64_t next_heartbeat; /* the time before which this rank sends none */
    atomic_bool has_had_heartbeats;
    size_t scratch_bytes;
    uint64_t scratch[]; /* followed by the room for `members` */
} communicator;

static inline bool comm_has_mpi(const communicator *self) {
    return self->mpi != MPI_COMM_NULL;
}

/* False for a rank that was opened on its own, and so cannot reach the others. */
static inline bool comm_is_connected(const communicator *self) {
    return self->table.broadcast != NULL;
}

/* Both are local. */
riffle_status comm_alone(int job_rank, int job_size, communicator **out, riffle_error *err);
riffle_status comm_of_table(const riffle_collectives *table, uint64_t timeout, communicator **out,
                            riffle_error *err);

/* Waits for no one. Accepts NULL. */
void comm_destroy(communicator *self);

/* Fails on every rank if `status` is a failure on any, with the error of the lowest such rank. */
riffle_status comm_agree(communicator *self, riffle_status status, riffle_error *err);

/* The same, and in the same message replaces each of `values` with its maximum over the ranks. */
riffle_status comm_agree_with_maxima(communicator *self, riffle_status status, uint64_t *values,
                                     size_t count, riffle_error *err);

riffle_status comm_broadcast(communicator *self, void *data, size_t bytes, int root,
                             riffle_error *err);

/* Gives the other ranks a copy of rank 0's *text, which they free. */
riffle_status comm_broadcast_text(communicator *self, char **text, riffle_error *err);

/* An all-gather of `count` items. Item i lies at `first` + i * `stride`, and rank i % size has
 * filled it in. */
riffle_status comm_gather_shares(communicator *self, void *first, size_t item_bytes, size_t stride,
                                 size_t count, riffle_error *err);

/* Gives every rank all ranks' items, in their order. *all is in the communicator's buffer, and the
 * caller may change it until the next call. */
riffle_status comm_gather_items(communicator *self, const void *item, size_t item_bytes, void **all,
                                riffle_error *err);

/* The rest needs MPI, or a communicator of one rank. */

/* Duplicates `mpi`, so that these messages never mix with the caller's. */
riffle_status comm_of_mpi(MPI_Comm mpi, uint64_t timeout, communicator **out, riffle_error *err);

/* From now on a timeout names the ranks that have not come, also on the communicators that are
 * split from this one. Without MPI it does nothing, since the caller's functions word a timeout. */
riffle_status comm_learn_members(communicator *self, riffle_error *err);

/* The ranks that give the same `colour`, in the order of their keys. COMM_NONE gets NULL. `self`
 * must outlive the result. */
enum { COMM_NONE = MPI_UNDEFINED };
riffle_status comm_split(communicator *self, int colour, int key, communicator **out,
                         riffle_error *err);

/* In place, over `count` uint64_t values. */
riffle_status comm_reduce(communicator *self, void *values, size_t count, MPI_Op operation,
                          riffle_error *err);

/* From rank 0, for large data, which it does not copy. If this breaks the communicator, `data` must
 * be leaked. */
riffle_status comm_broadcast_in_place(communicator *self, void *data, size_t bytes,
                                      riffle_error *err);

/* One side of an all-to-all exchange, in elements. */
typedef struct exchange_side {
    void *buffer;
    int *counts, *starts; /* by rank */
} exchange_side;

/* If this breaks the communicator, both sides must be leaked. */
riffle_status comm_exchange(communicator *self, const exchange_side *out, const exchange_side *in,
                            MPI_Datatype element, riffle_error *err);

/* Local. Sends `fault` to the other ranks as a point-to-point message, and breaks the communicator.
 * It is for a rank that cannot reach the collective call in which the others wait. */
void comm_send_fault(communicator *self, const riffle_error *fault);

/* Local. Fails with another rank's fault message, if one has come. */
riffle_status comm_check_fault(communicator *self, riffle_error *err);

/* Local, for the trainer's thread once a call has waited for `seconds`. MPI does not tell whom it
 * waits for, so this takes a roll call: it asks the other ranks, and those that wait on this
 * communicator answer. That takes about a second.
 *
 * It always fails: with a timeout that names the absent ranks and their hosts, or with the fault
 * message of a rank that has found them first. Send that on with comm_send_fault. */
riffle_status comm_name_absent(communicator *self, double seconds, riffle_error *err);

/* A rank whose work may outlast the timeout, as counting documents may, sends heartbeats to all
 * ranks of the job. A rank that waits for others starts its timeout anew at each one. These three
 * calls are local. */

/* Work begins. Work that is over within a quarter of the timeout sends no heartbeat. */
void comm_begin_work(communicator *self);

/* That work has made progress. Sends a heartbeat if one is due. */
void comm_note_progress(communicator *self);

/* Takes the heartbeats that have come. Returns 0 if there were none, and otherwise how long it may
 * be until the sender owes the next. For the trainer's thread. */
uint64_t comm_receive_heartbeats(communicator *self);

/* Only for comm.c, comm_mpi.c and comm_mpi_absent.c. */

/* A communicator of one, with the buffer for up to `most_members`. */
riffle_status comm_create(int job_rank, int job_size, int most_members, communicator **out,
                          riffle_error *err);
riffle_status comm_check_usable(const communicator *self, riffle_error *err);
void comm_mpi_destroy(communicator *self);

#endif
