/* mpi_io.h in a build without MPI. No file is ever chosen, so none is opened or read. */
#include "io/hdf5/mpi_io.h"

bool mpi_io_claim(void) {
    return false;
}

void mpi_io_release(void) {}

riffle_status mpi_io_choose(const corpus *corpus, mpi_io_files **out, riffle_error *err) {
    (void)corpus, (void)err;
    *out = NULL;
    return RIFFLE_OK;
}

riffle_status mpi_io_open(mpi_io_files *self, MPI_Comm comm, const mpi_io_options *options,
                          riffle_error *err) {
    (void)self, (void)comm, (void)options, (void)err;
    return RIFFLE_OK;
}

void mpi_io_close(mpi_io_files *self) {
    (void)self;
}

size_t mpi_io_count(const mpi_io_files *self) {
    (void)self;
    return 0;
}

size_t mpi_io_file(const mpi_io_files *self, size_t number) {
    (void)self, (void)number;
    return SIZE_MAX;
}

int mpi_io_number(const mpi_io_files *self, size_t file) {
    (void)self, (void)file;
    return -1;
}

riffle_status mpi_io_read(mpi_io_files *self, size_t file, const token_range *ranges, size_t count,
                          riffle_error *err) {
    (void)self, (void)file, (void)ranges, (void)count;
    return FAIL(err, RIFFLE_ERR_USAGE, "this build of Riffle has no MPI-IO");
}

bool mpi_io_has_failed(const mpi_io_files *self) {
    (void)self;
    return false;
}
