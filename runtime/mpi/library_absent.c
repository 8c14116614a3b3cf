/* library.h in a build without MPI, where MPI is never running. */
#include "runtime/mpi/library.h"

riffle_status mpi_library_require(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_USAGE,
                "this build of Riffle has no MPI. To build it against your site's, load the "
                "modules of MPI and parallel HDF5, and run `pip install --force-reinstall "
                "--no-deps .` in Riffle's source; see docs/install.md there");
}

void mpi_library_version(char *text, size_t size) {
    (void)size;
    *text = '\0';
}

bool mpi_library_is_running(void) {
    return false;
}

int mpi_library_world_size(void) {
    return 1;
}

bool mpi_library_has_threads(void) {
    return false;
}

void mpi_library_before_finalizing(void (*handler)(void)) {
    (void)handler;
}

void mpi_library_start(int *rank, int *size) {
    *rank = 0;
    *size = 1;
}

void mpi_library_finalize(void) {}

void mpi_library_abort(int exit_status) {
    (void)exit_status;
}
