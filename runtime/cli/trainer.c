#include "runtime/cli/trainer.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/prefetch.h"
#include "cuda/device.h"
#include "riffle_mpi.h"

#include <stdlib.h>

uint64_t trainer_batch_tokens(const trainer *self) {
    return (uint64_t)(self->info.batch * self->info.row_len);
}

/* The buffers, in one piece: input ids, labels, position ids, samples, sources, bounds. */
static size_t ids_bytes(const trainer *self) {
    return ceil_div(trainer_batch_tokens(self) * sizeof(int64_t), CACHE_LINE) * CACHE_LINE;
}

/* Where each sequence is cut, only the bounds show which columns a rank has. */
static size_t bounds_bytes(const trainer *self) {
    return self->info.half_starts[0] < 0
               ? (size_t)(self->info.batch * self->info.seq_len + 1) * sizeof(int32_t)
               : 0;
}

static size_t all_bytes(const trainer *self) {
    return 3 * ids_bytes(self) +
           ceil_div((uint64_t)self->info.batch * 12 + bounds_bytes(self), CACHE_LINE) * CACHE_LINE;
}

static void lay_out(const trainer *self, char *memory, bool wants_positions, riffle_batch *batch) {
    batch->input_ids = memory;
    batch->labels = memory + ids_bytes(self);
    batch->position_ids = wants_positions ? memory + 2 * ids_bytes(self) : NULL;
    batch->samples = (int64_t *)(memory + 3 * ids_bytes(self));
    batch->sources = (int32_t *)(batch->samples + self->info.batch);
    batch->cu_seqlens = bounds_bytes(self) > 0 ? batch->sources + self->info.batch : NULL;
}

static bool has_gpu(const trainer *self) {
    return self->info.gpu >= 0;
}

static riffle_status allocate(trainer *self, bool wants_positions, riffle_error *err) {
    TRY(riffle_get_info(self->loader, &self->info, err));
    void *memory = aligned_alloc(CACHE_LINE, all_bytes(self));
    if (!memory)
        return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory; lower `batch`");
    lay_out(self, memory, wants_positions, &self->batch);
    if (!has_gpu(self))
        return RIFFLE_OK;
    TRY(device_allocate(all_bytes(self), &memory, err));
    lay_out(self, memory, wants_positions, &self->on_gpu);
    return RIFFLE_OK;
}

riffle_status trainer_next(trainer *self, riffle_error *err) {
    if (!has_gpu(self))
        return riffle_next(self->loader, &self->batch, err);
    TRY(riffle_next(self->loader, &self->on_gpu, err));
    self->batch.row_count = self->on_gpu.row_count;
    self->batch.label_count = self->on_gpu.label_count;
    return RIFFLE_OK;
}

riffle_status trainer_await(trainer *self, riffle_error *err) {
    return has_gpu(self) ? device_await(self->on_gpu.stream, self->timeout, err) : RIFFLE_OK;
}

riffle_status trainer_fetch(trainer *self, riffle_error *err) {
    TRY(trainer_await(self, err));
    return has_gpu(self)
               ? device_fetch(self->batch.input_ids, self->on_gpu.input_ids, all_bytes(self), err)
               : RIFFLE_OK;
}

/* In nanoseconds, and short enough to be doubled. */
static uint64_t timeout_of(const riffle_config *config) {
    char text[64] = "";
    riffle_config_get(config, "timeout", text, sizeof text, NULL);
    const double seconds = strtod(text, NULL), most = 1e9;
    return (uint64_t)((seconds < most ? seconds : most) * SECOND);
}

riffle_status trainer_open(trainer *self, job *job, communicator *ranks,
                           const riffle_config *config, bool wants_positions, riffle_error *err) {
    *self = (trainer){.job = job,
                      .info = RIFFLE_INFO_INIT,
                      .batch = RIFFLE_BATCH_INIT,
                      .on_gpu = RIFFLE_BATCH_INIT,
                      .timeout = timeout_of(config)};
    TRY(job->has_mpi ? riffle_open_mpi(config, ranks->mpi, &self->loader, err)
                     : riffle_open(config, 0, 1, &self->loader, err));
    return comm_agree(ranks, allocate(self, wants_positions, err), err);
}

riffle_status trainer_close(trainer *self, riffle_status status, riffle_error *err) {
    riffle_error closing;
    int32_t is_stuck;
    const riffle_status closed = riffle_close_checked(self->loader, &is_stuck, &closing);
    /* A timeout while opening leaves MPI calls that will never end. */
    self->job->must_abort |= is_stuck || status == RIFFLE_ERR_TIMEOUT;
    free(self->batch.input_ids);
    if (!self->job->must_abort)
        device_free(self->on_gpu.input_ids);
    *self = (trainer){0};
    if (status != RIFFLE_OK || closed == RIFFLE_OK)
        return status;
    *err = closing;
    return closed;
}

riffle_status trainer_reopen(trainer *self, communicator *ranks, const riffle_config *config,
                             riffle_error *err) {
    job *job = self->job;
    const bool wants_positions = self->batch.position_ids != NULL;
    void *state = NULL;
    size_t size = 0;
    riffle_status status = trainer_await(self, err);
    if (status == RIFFLE_OK)
        status = riffle_state_get(self->loader, &state, &size, err);
    status = comm_agree(ranks, status, err);
    if (status == RIFFLE_OK) {
        status = comm_agree(ranks, trainer_close(self, RIFFLE_OK, err), err);
        self->job = job;
    }
    if (status == RIFFLE_OK)
        status = trainer_open(self, job, ranks, config, wants_positions, err);
    if (status == RIFFLE_OK)
        status = comm_agree(ranks, riffle_state_set(self->loader, state, size, err), err);
    riffle_state_free(state);
    return status;
}
