#include "runtime/cli/job.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/mpi/launch.h"
#include "runtime/mpi/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long a rank that has failed waits for the others to fail too. */
#define FAILURE_TIMEOUT (3 * SECOND)

/* Whether a launcher started this process. If not, MPI is left alone: starting it would take a
 * helper process and a third of a second. */
static bool was_launched(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK",
                                            "PALS_RANKID", "ALPS_APP_PE"};
    for (size_t i = 0; i < LENGTH_OF(variables); i++)
        if (getenv(variables[i]))
            return true;
#ifdef OPEN_MPI
    return false; /* under an srun with no PMI, Open MPI would abort */
#else
    return getenv("SLURM_STEP_NUM_TASKS") != NULL;
#endif
}

/* False only if the launcher says that it started one process. The innermost launcher counts. */
static bool may_have_peers(void) {
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (size)
            return strcmp(size, "1") != 0;
    }
    return was_launched();
}

riffle_status job_start_alone(job *self, riffle_error *err) {
    *self = (job){.size = 1};
    TRY(comm_alone(0, 1, &self->comm, err));
    return comm_alone(0, 1, &self->exit_comm, err);
}

riffle_status job_start(job *self, riffle_error *err) {
    const riffle_status mpi_status = mpi_library_require(err);
    *self = (job){.has_mpi = mpi_status == RIFFLE_OK && was_launched(), .size = 1};
    if (mpi_status != RIFFLE_OK && may_have_peers()) {
        error_prepend(err,
                      "run this command as one process, and not under mpirun or srun, because ");
        return mpi_status;
    }
    if (!self->has_mpi) {
        TRY(job_start_alone(self, err));
        return launch_check(err);
    }
    mpi_library_start(&self->rank, &self->size);
    TRY(comm_of_mpi(MPI_COMM_WORLD, COMM_NO_TIMEOUT, &self->comm, err));
    TRY(comm_of_mpi(MPI_COMM_WORLD, COMM_NO_TIMEOUT, &self->exit_comm, err));
    return launch_check(err);
}

static int exit_status_of(riffle_status status) {
    if (status == RIFFLE_OK)
        return EXIT_SUCCESS;
    return status == RIFFLE_ERR_USAGE || status == RIFFLE_ERR_SETTINGS ? EXIT_BAD_USAGE
                                                                       : EXIT_FAILURE;
}

static void print_error(const riffle_error *err) {
    message_to_stderr("riffle: ", err->message);
}

/* A rank that prints no error waits first, so that its abort does not kill the rank that does. */
_Noreturn static void abort_job(const job *self, bool prints_error, int exit_status) {
    fflush(NULL);
    if (!prints_error)
        clock_sleep(FAILURE_TIMEOUT);
    if (self->size > 1)
        mpi_library_abort(exit_status);
    _exit(exit_status);
}

/* The rank with the highest priority prints its error. A rank's own fault outranks one that it was
 * told of, and then the lowest rank wins. The low bits carry the exit status. */
static uint64_t error_priority(const job *self, riffle_status status, bool is_own) {
    if (status == RIFFLE_OK)
        return 0;
    return (uint64_t)is_own << 48 | (uint64_t)(self->size - self->rank) << 8 |
           (uint64_t)exit_status_of(status);
}

int job_end(job *self, riffle_status status, riffle_error *err) {
    if (status != RIFFLE_OK)
        error_blame(err, self->rank, self->size);
    const bool is_own = status != RIFFLE_OK && (err->rank < 0 || err->rank == self->rank);
    const uint64_t priority = error_priority(self, status, is_own);
    uint64_t most[] = {priority, self->must_abort || (self->comm && self->comm->broken)};
    if (self->exit_comm && status != RIFFLE_OK)
        self->exit_comm->timeout = is_own ? FAILURE_TIMEOUT : 2 * FAILURE_TIMEOUT;
    riffle_error reduce_error;
    if (!self->exit_comm ||
        comm_reduce(self->exit_comm, most, LENGTH_OF(most), MPI_MAX, &reduce_error) != RIFFLE_OK) {
        print_error(status != RIFFLE_OK ? err : &reduce_error);
        abort_job(self, true, status != RIFFLE_OK ? exit_status_of(status) : EXIT_FAILURE);
    }
    const bool prints_error = priority != 0 && priority == most[0];
    const int exit_status = (int)(most[0] & 0xff);
    if (prints_error)
        print_error(err);
    if (most[1])
        abort_job(self, prints_error, exit_status ? exit_status : EXIT_FAILURE);
    comm_destroy(self->comm);
    comm_destroy(self->exit_comm);
    if (self->has_mpi)
        mpi_library_finalize();
    return exit_status == EXIT_SUCCESS && self->wants_requeue ? EXIT_REQUEUE : exit_status;
}
