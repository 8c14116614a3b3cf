/* Sends an `exclude` list from the one rank that has parsed it to the others. The thread that opens
 * a loader, or that runs `riffle pack`, calls this on every rank. It keeps nothing. */
#ifndef RUNTIME_MPI_SHARE_EXCLUSIONS_H
#define RUNTIME_MPI_SHARE_EXCLUSIONS_H

#include "io/exclusions.h"
#include "runtime/mpi/comm.h"

/* Collective. Gives every rank the ranges that rank `reader` has read, and indexes them. */
riffle_status share_exclusions(exclusions *list, int reader, communicator *comm, riffle_error *err);

#endif
