/* Checks that all ranks were given the same settings or flags, and says which one differs. It runs
 * on the caller's thread, and keeps nothing. */
#ifndef RUNTIME_MPI_SAME_EVERYWHERE_H
#define RUNTIME_MPI_SAME_EVERYWHERE_H

#include "runtime/mpi/comm.h"

#include <jansson.h>

/* Collective. Fails everywhere, naming the rank and the key, unless each rank's `values` equal rank
 * 0's. `values` maps keys to text, is NULL when out of memory, and is consumed. */
riffle_status same_everywhere(communicator *comm, json_t *values, const char *advice,
                              riffle_error *err);

#endif
