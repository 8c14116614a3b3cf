/* Ranks that srun starts without a working MPI each believe that they are rank 0 of 1, and would
 * all train on the same samples. This check finds that from the environment, on the caller's
 * thread. */
#ifndef RUNTIME_MPI_LAUNCH_H
#define RUNTIME_MPI_LAUNCH_H

#include "base/error.h"

/* Fails if this process is alone, in MPI or without it, but one of several tasks of a Slurm step.
 */
riffle_status launch_check(riffle_error *err);

#endif
