/* The calls that need only a broadcast and an all-gather of bytes, and so work with or without
 * MPI. */
#include "runtime/mpi/comm.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

riffle_status comm_create(int job_rank, int job_size, int most_members, communicator **out,
                          riffle_error *err) {
    const size_t scratch_bytes = max_u64(256 * KIB, (uint64_t)most_members * COMM_ITEM_BYTES_MAX);
    communicator *self =
        calloc(1, sizeof *self + scratch_bytes + (size_t)most_members * sizeof(comm_member));
    if (!self)
        return FAIL_MEMORY(err);
    self->mpi = MPI_COMM_NULL;
    self->size = 1;
    self->job_rank = job_rank;
    self->job_size = job_size;
    self->timeout = COMM_NO_TIMEOUT;
    self->scratch_bytes = scratch_bytes;
    *out = self;
    return RIFFLE_OK;
}

riffle_status comm_alone(int job_rank, int job_size, communicator **out, riffle_error *err) {
    return comm_create(job_rank, job_size, 1, out, err);
}

riffle_status comm_of_table(const riffle_collectives *table, uint64_t timeout, communicator **out,
                            riffle_error *err) {
    if (table->rank < 0 || table->rank >= table->ranks || table->ranks > COMM_RANKS_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_collectives: there is no rank %d of %d; ranks count from 0, and are at "
                    "most %d",
                    table->rank, table->ranks, COMM_RANKS_MAX);
    if (!table->broadcast || !table->all_gather)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_collectives: a function is NULL; give both");
    TRY(comm_create(table->rank, table->ranks, table->ranks, out, err));
    (*out)->table = *table;
    (*out)->rank = table->rank;
    (*out)->size = table->ranks;
    (*out)->timeout = timeout;
    return RIFFLE_OK;
}

void comm_destroy(communicator *self) {
    if (self && comm_has_mpi(self))
        comm_mpi_destroy(self);
    else
        free(self);
}

riffle_status comm_check_usable(const communicator *self, riffle_error *err) {
    if (self->broken)
        return FAIL(err, RIFFLE_ERR_MPI, "the ranks lost touch earlier; abort the job");
    return RIFFLE_OK;
}

/* A negative `root` gathers `bytes` from each rank in the scratch buffer, and any other broadcasts
 * them. Only that buffer is used, so that a call that never ends holds no memory of the caller. */
static riffle_status communicate(communicator *self, size_t bytes, int root, riffle_error *err) {
    TRY(comm_check_usable(self, err));
    const riffle_collectives *table = &self->table;
    const double seconds = clock_seconds(self->timeout);
    riffle_error cause;
    cause.status = RIFFLE_ERR_MPI;
    cause.rank = -1;
    cause.message[0] = '\0';
    if (root < 0)
        table->all_gather(table->context, self->scratch, bytes, seconds, &cause);
    else
        table->broadcast(table->context, self->scratch, bytes, root, seconds, &cause);
    const riffle_status status = cause.status;
    if (status == RIFFLE_OK)
        return RIFFLE_OK;
    self->broken = true;
    cause.message[sizeof cause.message - 1] = '\0';
    /* A caller's function must not make a failure pass for the end of the stream. */
    const bool is_kept = comm_has_mpi(self) || status == RIFFLE_ERR_TIMEOUT;
    error_set(err, is_kept ? status : RIFFLE_ERR_MPI, "%s",
              *cause.message ? cause.message : "the ranks cannot reach each other; end the job");
    err->rank = comm_has_mpi(self) ? cause.rank : -1;
    return err->status;
}

riffle_status comm_broadcast(communicator *self, void *data, size_t bytes, int root,
                             riffle_error *err) {
    TRY(comm_check_usable(self, err));
    /* The buffer has the same size on every rank, so all split the data in the same places. */
    for (size_t done = 0; done < bytes && self->size > 1; done += self->scratch_bytes) {
        const size_t part = min_u64(bytes - done, self->scratch_bytes);
        memcpy(self->scratch, (char *)data + done, part);
        TRY(communicate(self, part, root, err));
        memcpy((char *)data + done, self->scratch, part);
    }
    return RIFFLE_OK;
}

riffle_status comm_gather_shares(communicator *self, void *first, size_t item_bytes, size_t stride,
                                 size_t count, riffle_error *err) {
    assert(item_bytes <= COMM_ITEM_BYTES_MAX);
    const size_t ranks = (size_t)self->size, rank = (size_t)self->rank;
    char *buffer = (char *)self->scratch;
    for (size_t done = 0, part; done < count && ranks > 1; done += part) {
        part = min_u64(count - done, self->scratch_bytes / item_bytes / ranks * ranks);
        const size_t share_bytes = ceil_div(part, ranks) * item_bytes;
        char *items = (char *)first + done * stride;
        TRY(comm_check_usable(self, err));
        for (size_t i = rank; i < part; i += ranks)
            memcpy(buffer + rank * share_bytes + i / ranks * item_bytes, items + i * stride,
                   item_bytes);
        TRY(communicate(self, share_bytes, -1, err));
        for (size_t i = 0; i < part; i++)
            memcpy(items + i * stride, buffer + i % ranks * share_bytes + i / ranks * item_bytes,
                   item_bytes);
    }
    return RIFFLE_OK;
}

riffle_status comm_gather_items(communicator *self, const void *item, size_t item_bytes, void **all,
                                riffle_error *err) {
    assert(item_bytes <= COMM_ITEM_BYTES_MAX);
    TRY(comm_check_usable(self, err));
    memcpy((char *)self->scratch + (size_t)self->rank * item_bytes, item, item_bytes);
    *all = self->scratch;
    return self->size > 1 ? communicate(self, item_bytes, -1, err) : RIFFLE_OK;
}

/* The message has a fixed length, so that ranks which have come from different calls still match,
 * and can report that. On a caller's table it is shorter, since every rank gathers every
 * message. */
static riffle_status take_maxima(communicator *self, uint64_t message[1 + COMM_MAXIMA_MAX],
                                 riffle_error *err) {
    enum { WORDS = 1 + COMM_TABLE_MAXIMA_MAX };
    if (comm_has_mpi(self) || self->size == 1)
        return comm_reduce(self, message, 1 + COMM_MAXIMA_MAX, MPI_MAX, err);
    memcpy(self->scratch + (size_t)self->rank * WORDS, message, WORDS * sizeof *message);
    TRY(communicate(self, WORDS * sizeof *message, -1, err));
    for (size_t i = 0; i < (size_t)self->size * WORDS; i++)
        message[i % WORDS] = max_u64(message[i % WORDS], self->scratch[i]);
    return RIFFLE_OK;
}

riffle_status comm_agree_with_maxima(communicator *self, riffle_status status, uint64_t *values,
                                     size_t count, riffle_error *err) {
    if (status != RIFFLE_OK)
        error_blame(err, self->job_rank, self->job_size);
    assert(count <= COMM_TABLE_MAXIMA_MAX || comm_has_mpi(self) || self->size == 1);
    uint64_t message[1 + COMM_MAXIMA_MAX] = {
        status == RIFFLE_OK ? 0 : (uint64_t)(self->size - self->rank)};
    for (size_t i = 0; i < count; i++)
        message[1 + i] = values[i];
    riffle_error lost_touch;
    riffle_status passed = take_maxima(self, message, &lost_touch);
    if (passed == RIFFLE_OK && message[0] != 0)
        passed = comm_broadcast(self, err, sizeof *err, self->size - (int)message[0], &lost_touch);
    if (passed != RIFFLE_OK && status == RIFFLE_OK)
        *err = lost_touch; /* a fault of this rank's own says more */
    if (passed != RIFFLE_OK || message[0] != 0)
        return err->status;
    for (size_t i = 0; i < count; i++)
        values[i] = message[1 + i];
    return RIFFLE_OK;
}

riffle_status comm_agree(communicator *self, riffle_status status, riffle_error *err) {
    return comm_agree_with_maxima(self, status, NULL, 0, err);
}

riffle_status comm_broadcast_text(communicator *self, char **text, riffle_error *err) {
    uint64_t bytes = self->rank == 0 ? strlen(*text) + 1 : 0;
    TRY(comm_broadcast(self, &bytes, sizeof bytes, 0, err));
    if (self->rank != 0)
        *text = calloc(1, max_u64(bytes, 1));
    TRY(comm_agree(self, *text ? RIFFLE_OK : FAIL_MEMORY(err), err));
    return comm_broadcast(self, *text, bytes, 0, err);
}
