/* The MPI library of this process: whether there is one, its state, and its start and end. With
 * comm.h, this is all that the runtime asks of MPI, so a build without MPI replaces only the two.
 *
 * The thread that opens and closes loaders calls it. It owns nothing. */
#ifndef RUNTIME_MPI_LIBRARY_H
#define RUNTIME_MPI_LIBRARY_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Fails in a build without MPI, and says how to get one with it. */
riffle_status mpi_library_require(riffle_error *err);

/* Writes the library's name and version, or "" in a build without MPI. MPI need not be running. */
void mpi_library_version(char *text, size_t size);

/* Whether MPI has been initialized, and not yet finalized. */
bool mpi_library_is_running(void);

/* The size of MPI_COMM_WORLD, or 1 if MPI is not running. */
int mpi_library_world_size(void);

/* Whether any thread may call MPI at any time. MPI must be running. */
bool mpi_library_has_threads(void);

/* Has MPI_Finalize call `handler` first. MPI must be running. Call it only once. */
void mpi_library_before_finalizing(void (*handler)(void));

/* For the command. The library never starts or ends MPI. */
void mpi_library_start(int *rank, int *size);
void mpi_library_finalize(void);
void mpi_library_abort(int exit_status);

#endif
