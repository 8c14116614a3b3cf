/* Runs a step of opening on each rank, under a watchdog, and agrees on the outcome. One rank may
 * have far more to do than the others, as in listing. So a rank that is still making progress says
 * so now and then, and the others do not time out.
 *
 * It runs on the thread that opens the loader, and keeps nothing. */
#ifndef RUNTIME_MPI_RANK_TASK_H
#define RUNTIME_MPI_RANK_TASK_H

#include "base/watchdog.h"
#include "runtime/mpi/comm.h"

/* Collective. If it sets *has_stalled, this rank's task may still wake up: see watchdog_run. */
riffle_status rank_task_run(watched_task task, void *context, uint64_t timeout, communicator *comm,
                            bool *has_stalled, riffle_error *err);

#endif
