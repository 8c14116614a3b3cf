/* What the collective engine adds to the direct one: an exchange group that agrees before each
 * step, and the files that it reads through MPI-IO. */
#ifndef RUNTIME_ENGINE_COLLECTIVE_H
#define RUNTIME_ENGINE_COLLECTIVE_H

#include "runtime/catalog.h"
#include "runtime/engine/plan.h"

typedef struct collective {
    team *team;           /* the exchange group */
    shared_files *shared; /* NULL if another loader has the right to collective HDF5 calls */
    bool has_claim;
    bool has_thread; /* every member has MPI_THREAD_MULTIPLE */
    bool ended;      /* the group has agreed to make no more calls */
} collective;

/* Collective over `world`. Forms the groups and opens the shared files. Clear `self` even after a
 * failure. */
riffle_status collective_open(collective *self, const catalog *catalog, const string_list *hints,
                              team *world, gather *reads, replica_group *group, riffle_error *err);

/* Collective over the group. Agrees on `status` and on the hash of the round's plan, then makes the
 * round's collective reads. A failure ends the group. */
riffle_status collective_read(collective *self, riffle_status status, uint64_t plan_hash,
                              gather *reads, riffle_error *err);

/* Collective over the group, unless it has ended. Members that read on get an error. */
riffle_status collective_end(collective *self, riffle_error *err);

/* Collective over the group, unless it has ended or broken. */
void collective_clear(collective *self);

#endif
