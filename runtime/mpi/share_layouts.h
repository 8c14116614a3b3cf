/* Gives every rank the layouts of all files, once each has probed its share. A layout travels as
 * the few words in which it differs from the one before it.
 *
 * It runs on the thread that opens the files, and keeps nothing. */
#ifndef RUNTIME_MPI_SHARE_LAYOUTS_H
#define RUNTIME_MPI_SHARE_LAYOUTS_H

#include "io/corpus.h"
#include "runtime/mpi/comm.h"

/* Collective. Each rank must have called probe_files with its rank and the rank count. */
riffle_status share_layouts(corpus *corpus, communicator *comm, riffle_error *err);

#endif
