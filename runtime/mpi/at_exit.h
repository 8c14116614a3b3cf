/* A program may exit, or finalize MPI, with a loader still open. HDF5, MPI and CUDA would then shut
 * down under the reading thread, and a plain exit(1) would become a crash. */
#ifndef RUNTIME_MPI_AT_EXIT_H
#define RUNTIME_MPI_AT_EXIT_H

#include <stdbool.h>

/* From now on, both first give Riffle's threads a moment to finish what they have begun. */
void at_exit_let_threads_finish(bool uses_mpi);

/* After that, and once CUDA has started: the wait at exit also comes before CUDA's own handlers. */
void at_exit_precede_cuda(void);

#endif
