#include "runtime/mpi/library.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

static void (*finalizing_handler)(void);

riffle_status mpi_library_require(riffle_error *err) {
    (void)err;
    return RIFFLE_OK;
}

/* After the version, Open MPI goes on with a comma and MPICH with more lines, about their builds.
 * MPICH also aligns its text with tabs. */
void mpi_library_version(char *text, size_t size) {
    char whole[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    MPI_Get_library_version(whole, &length);
    snprintf(text, size, "%.*s", (int)strcspn(whole, ",\n"), whole);
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
}

bool mpi_library_is_running(void) {
    int started, finalized;
    MPI_Initialized(&started);
    MPI_Finalized(&finalized);
    return started && !finalized;
}

int mpi_library_world_size(void) {
    int size = 1;
    if (mpi_library_is_running())
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

bool mpi_library_has_threads(void) {
    int level;
    MPI_Query_thread(&level);
    return level >= MPI_THREAD_MULTIPLE;
}

static int call_handler(MPI_Comm comm, int key, void *value, void *context) {
    (void)comm, (void)key, (void)value, (void)context;
    finalizing_handler();
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. */
void mpi_library_before_finalizing(void (*handler)(void)) {
    finalizing_handler = handler;
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_handler, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

void mpi_library_start(int *rank, int *size) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
}

void mpi_library_finalize(void) {
    MPI_Finalize();
}

void mpi_library_abort(int exit_status) {
    MPI_Abort(MPI_COMM_WORLD, exit_status);
}
