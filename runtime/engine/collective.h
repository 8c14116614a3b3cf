/* What the collective engine adds to the direct one: the exchange group, the files that it reads
 * through MPI-IO, and the broadcast of each round to a member's siblings (see layout.h).
 *
 * The trainer's thread opens and clears it, and the read-ahead thread makes the calls in between.
 * It owns both communicators and the MPI-IO files. */
#ifndef RUNTIME_ENGINE_COLLECTIVE_H
#define RUNTIME_ENGINE_COLLECTIVE_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/plan.h"
#include "runtime/mpi/layout.h"
#include "runtime/mpi/lockstep.h"

typedef struct collective {
    lockstep readers;     /* the exchange group: the first siblings of some replicas of one stage.
                           * On a stage that does not load, the ranks that count groups together. */
    lockstep siblings;    /* if there are several */
    mpi_io_files *shared; /* NULL if no file is read through MPI-IO */
    bool has_claim;       /* only one loader of a process may make collective HDF5 calls */
    atomic_bool is_reading_together; /* in MPI-IO, with other ranks; any thread may look */
    bool lacks_threads;              /* some rank has no MPI_THREAD_MULTIPLE */
    /* For the thread that opens the shared files. If that has stalled, nothing may be cleared. */
    struct {
        gather *reads;
        string_list hints;
        bool aggregate, may_leave;
    } opening;
    bool has_stalled;
} collective;

/* Collective over `comm`. Splits off the communicators and opens the MPI-IO files. `reads` is NULL
 * on a rank that reads nothing. Clear `self` even after a failure. */
riffle_status collective_open(collective *self, const catalog *catalog,
                              const rank_place *rank_place, const string_list *hints,
                              communicator *comm, gather *reads, bool is_cached,
                              replica_group *group, riffle_error *err);

/* Collective over the readers. Agrees on `status` and `hash`. A failure ends the group. */
riffle_status collective_agree(collective *self, riffle_status status, uint64_t hash,
                               riffle_error *err);

/* Collective over the readers. Agrees on `status` and on the hash of the round's plan, then makes
 * the round's collective reads. A failure ends the group. */
riffle_status collective_read(collective *self, riffle_status status, uint64_t plan_hash,
                              gather *reads, riffle_error *err);

/* Collective over the siblings. Agrees on `status`, and copies the first sibling's round to the
 * others. Without `tokens`, which then travel over NCCL, they get its `staged` batches instead. */
riffle_status collective_broadcast_round(collective *self, riffle_status status, read_round *round,
                                         const round_shape *shape, bool tokens, riffle_error *err);

/* Collective over both communicators. */
riffle_status collective_end(collective *self, riffle_error *err);

/* Collective over the readers, unless they have ended or broken. */
void collective_clear(collective *self);

#endif
