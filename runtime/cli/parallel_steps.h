/* A loop over numbered steps that the ranks share, with a progress line. Ranks agree on errors
 * every few steps, so all stop soon after one fails. Each rank runs its steps on the main thread.
 * It keeps nothing. */
#ifndef RUNTIME_CLI_PARALLEL_STEPS_H
#define RUNTIME_CLI_PARALLEL_STEPS_H

#include "runtime/mpi/comm.h"

typedef struct parallel_steps {
    uint64_t units, units_per_step; /* the last step may have fewer */
    const char *unit;               /* for the progress line */
    /* RIFFLE_END stops all ranks without a failure, and is what parallel_steps_run then returns. */
    riffle_status (*step)(void *context, uint64_t number, riffle_error *err);
    void *context;
} parallel_steps;

/* Collective. Lower ranks take lower steps, each in rising order. */
riffle_status parallel_steps_run(const parallel_steps *self, communicator *comm, riffle_error *err);

#endif
