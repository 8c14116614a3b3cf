/* A program may exit, or finalize MPI, with a loader still open. HDF5, MPI and CUDA would then shut
 * down under the read-ahead thread, and a plain exit(1) would become a crash.
 *
 * So opening a loader registers handlers, once for the process. They run on the thread that exits
 * or finalizes. */
#ifndef RUNTIME_MPI_AT_EXIT_H
#define RUNTIME_MPI_AT_EXIT_H

#include <stdbool.h>

/* Makes exit, and with `uses_mpi` also MPI_Finalize, first wait a few seconds for Riffle's threads
 * to finish their jobs. */
void at_exit_let_threads_finish(bool uses_mpi);

/* Call it after that, once CUDA has started. It makes the wait at exit come before CUDA's own
 * handlers too. */
void at_exit_precede_cuda(void);

#endif
