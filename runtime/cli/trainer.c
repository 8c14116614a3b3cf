#include "runtime/cli/trainer.h"

#include "base/arithmetic.h"
#include "riffle_mpi.h"
#include "runtime/loader.h"

#include <stdlib.h>

enum { CACHE_LINE = 64 };

uint64_t trainer_batch_tokens(const trainer *self) {
    return (uint64_t)(self->info.batch * self->info.seq_len);
}

static void *allocate_ids(const trainer *self) {
    const size_t bytes = trainer_batch_tokens(self) * sizeof(int64_t);
    return aligned_alloc(CACHE_LINE, ceil_div(bytes, CACHE_LINE) * CACHE_LINE);
}

static riffle_status allocate(trainer *self, bool wants_positions, riffle_error *err) {
    TRY(riffle_get_info(self->loader, &self->info, err));
    riffle_batch *batch = &self->batch;
    batch->input_ids = allocate_ids(self);
    batch->labels = allocate_ids(self);
    batch->position_ids = wants_positions ? allocate_ids(self) : NULL;
    batch->samples = calloc((size_t)self->info.batch, sizeof *batch->samples);
    batch->sources = calloc((size_t)self->info.batch, sizeof *batch->sources);
    if (!batch->input_ids || !batch->labels || (wants_positions && !batch->position_ids) ||
        !batch->samples || !batch->sources)
        return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory; lower `batch`");
    return RIFFLE_OK;
}

riffle_status trainer_open(trainer *self, job *job, team *ranks, const riffle_config *config,
                           bool wants_positions, riffle_error *err) {
    *self = (trainer){.job = job, .info = RIFFLE_INFO_INIT, .batch = RIFFLE_BATCH_INIT};
    TRY(job->has_mpi ? riffle_open_mpi(config, ranks->comm, &self->loader, err)
                     : riffle_open(config, 0, 1, &self->loader, err));
    return team_agree(ranks, allocate(self, wants_positions, err), err);
}

riffle_status trainer_close(trainer *self, riffle_status status, riffle_error *err) {
    riffle_error closing;
    bool is_stuck = false;
    const riffle_status closed =
        self->loader ? loader_close(self->loader, &is_stuck, &closing) : RIFFLE_OK;
    /* A timeout while opening leaves MPI calls that will never end. */
    self->job->must_abort |= is_stuck || status == RIFFLE_ERR_TIMEOUT;
    free(self->batch.input_ids);
    free(self->batch.labels);
    free(self->batch.position_ids);
    free(self->batch.samples);
    free(self->batch.sources);
    *self = (trainer){0};
    if (status != RIFFLE_OK || closed == RIFFLE_OK)
        return status;
    *err = closing;
    return closed;
}
