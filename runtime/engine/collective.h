/* What the collective engine adds to the direct one: an exchange group, the files that it reads
 * through MPI-IO, and the siblings that each of its members reads for. */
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
    mpi_io_files *shared; /* NULL if another loader has the right to collective HDF5 calls */
    bool has_claim;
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

/* Collective over `world`. Forms the communicators and opens the shared files. `reads` is NULL on a
 * rank that reads nothing. Clear `self` even after a failure. */
riffle_status collective_open(collective *self, const catalog *catalog,
                              const rank_place *rank_place, const string_list *hints,
                              communicator *comm, gather *reads, replica_group *group,
                              riffle_error *err);

/* Collective over the readers. Agrees on `status` and `hash`. A failure ends the group. */
riffle_status collective_agree(collective *self, riffle_status status, uint64_t hash,
                               riffle_error *err);

/* Collective over the readers. Agrees on `status` and on the hash of the round's plan, then makes
 * the round's collective reads. A failure ends the group. */
riffle_status collective_read(collective *self, riffle_status status, uint64_t plan_hash,
                              gather *reads, riffle_error *err);

/* Collective over the siblings. Agrees on `status`, and gives all the first one's round. With no
 * `tokens`, they get its `staged` batches instead. */
riffle_status collective_broadcast_round(collective *self, riffle_status status, read_round *round,
                                         const round_shape *shape, bool tokens, riffle_error *err);

/* Collective over both communicators. */
riffle_status collective_end(collective *self, riffle_error *err);

/* Collective over the readers, unless they have ended or broken. */
void collective_clear(collective *self);

#endif
