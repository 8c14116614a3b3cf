#include "tests/mpi/ranks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int rank, size;

void ranks_start(void) {
    const char *wanted = getenv("TEST_THREAD_LEVEL");
    const int asked =
        wanted && strcmp(wanted, "single") == 0 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    int level;
    MPI_Init_thread(NULL, NULL, asked, &level);
    cr_assert_eq(level, asked);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char folder[PATH_MAX] = "";
    if (rank == 0) {
        workspace_enter();
        cr_assert_not_null(getcwd(folder, sizeof folder));
    }
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, MPI_COMM_WORLD);
    cr_assert_eq(chdir(folder), 0);
}

void ranks_finish(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        workspace_leave();
    MPI_Finalize();
}

void ranks_write_sources(const reference_job *job, storage how) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        write_sources(job, how);
    MPI_Barrier(MPI_COMM_WORLD);
}

riffle_loader *ranks_open(riffle_config *config, MPI_Comm comm) {
    riffle_loader *loader;
    MUST(riffle_open_mpi(config, comm, &loader, &problem));
    riffle_config_destroy(config);
    return loader;
}

double ranks_bytes_read(void) {
    char line[64] = "";
    FILE *counts = fopen("/proc/self/io", "r");
    cr_assert(counts && fgets(line, sizeof line, counts));
    fclose(counts);
    return strtod(line + strlen("rchar:"), NULL);
}
