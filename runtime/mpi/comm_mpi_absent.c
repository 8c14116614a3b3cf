/* What comm_mpi.c provides, in a build without MPI. As there, a communicator of one rank takes the
 * calls and has nothing to do. No communicator of MPI's can be made, so no other gets here. */
#include "runtime/mpi/comm.h"
#include "runtime/mpi/library.h"

#include <stdlib.h>

static riffle_status require_one_rank(const communicator *self, riffle_error *err) {
    TRY(comm_check_usable(self, err));
    return self->size == 1 ? RIFFLE_OK : mpi_library_require(err);
}

riffle_status comm_of_mpi(MPI_Comm mpi, uint64_t timeout, communicator **out, riffle_error *err) {
    (void)mpi, (void)timeout, (void)out;
    return mpi_library_require(err);
}

riffle_status comm_learn_members(communicator *self, riffle_error *err) {
    (void)self, (void)err;
    return RIFFLE_OK;
}

riffle_status comm_split(communicator *self, int colour, int key, communicator **out,
                         riffle_error *err) {
    (void)self, (void)colour, (void)key, (void)out;
    return mpi_library_require(err);
}

void comm_mpi_destroy(communicator *self) {
    free(self);
}

riffle_status comm_reduce(communicator *self, void *values, size_t count, MPI_Op operation,
                          riffle_error *err) {
    (void)values, (void)count, (void)operation;
    return require_one_rank(self, err);
}

riffle_status comm_broadcast_in_place(communicator *self, void *data, size_t bytes,
                                      riffle_error *err) {
    (void)data, (void)bytes;
    return require_one_rank(self, err);
}

riffle_status comm_exchange(communicator *self, const exchange_side *out, const exchange_side *in,
                            MPI_Datatype element, riffle_error *err) {
    (void)out, (void)in, (void)element;
    return require_one_rank(self, err);
}

void comm_send_fault(communicator *self, const riffle_error *fault) {
    (void)self, (void)fault;
}

riffle_status comm_check_fault(communicator *self, riffle_error *err) {
    (void)self, (void)err;
    return RIFFLE_OK;
}

riffle_status comm_name_absent(communicator *self, double seconds, riffle_error *err) {
    (void)self, (void)seconds;
    return mpi_library_require(err);
}

void comm_begin_work(communicator *self) {
    (void)self;
}

void comm_note_progress(communicator *self) {
    (void)self;
}

uint64_t comm_receive_heartbeats(communicator *self) {
    (void)self;
    return 0;
}
