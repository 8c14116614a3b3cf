#include "runtime/mpi/launch.h"

#include "runtime/mpi/library.h"

#include <stdbool.h>
#include <stdlib.h>

riffle_status launch_check(riffle_error *err) {
    const char *text = getenv("SLURM_STEP_NUM_TASKS");
    const long tasks = text ? strtol(text, NULL, 10) : 1;
    /* The tasks of mpirun's step are its daemons, not the ranks. */
    const bool has_own_launcher = getenv("OMPI_COMM_WORLD_SIZE") || getenv("MPI_LOCALNRANKS");
    if (mpi_library_world_size() > 1 || tasks <= 1 || has_own_launcher)
        return RIFFLE_OK;
    return FAIL(
        err, RIFFLE_ERR_USAGE,
        "srun started %ld tasks, but MPI sees this one as rank 0 of 1, so all would get the "
        "same samples; pass `srun --mpi=pmix` (`srun --mpi=list` shows the choices), or "
        "start them with mpirun",
        tasks);
}
