/* Stands in for a trainer, in `run` and `bench`: a loader, and buffers for int64 inputs and labels
 * on the host and on the GPU. It owns both, and the main thread uses it. */
#ifndef RUNTIME_CLI_TRAINER_H
#define RUNTIME_CLI_TRAINER_H

#include "riffle.h"
#include "runtime/cli/job.h"

typedef struct trainer {
    job *job;
    riffle_loader *loader;
    riffle_info info;
    riffle_batch batch;  /* on the host */
    riffle_batch on_gpu; /* under `device: cuda`, what the loader fills */
    uint64_t timeout;
} trainer;

/* Collective over `ranks`. Close `self` even after a failure. */
riffle_status trainer_open(trainer *self, job *job, communicator *ranks,
                           const riffle_config *config, bool wants_positions, riffle_error *err);

/* Collective over `ranks`. Closes the loader, and opens one with `config` that goes on from the
 * same state. Close `self` even after a failure. */
riffle_status trainer_reopen(trainer *self, communicator *ranks, const riffle_config *config,
                             riffle_error *err);

/* riffle_next. With a GPU, it sets only the counts of `batch`. */
riffle_status trainer_next(trainer *self, riffle_error *err);

/* With a GPU, both wait until it has written the last batch, and the second then copies that to the
 * host. Without one they do nothing. */
riffle_status trainer_await(trainer *self, riffle_error *err);
riffle_status trainer_fetch(trainer *self, riffle_error *err);

/* Returns `status`, unless that is OK and closing fails. */
riffle_status trainer_close(trainer *self, riffle_status status, riffle_error *err);

/* Whether this rank's batches count towards the job's totals. Other tensor-parallel ranks and later
 * stages hold copies of the same rows. */
static inline bool trainer_counts(const trainer *self) {
    return self->info.tp_rank == 0 && self->info.stage == 0;
}

/* The input tokens in a batch. */
uint64_t trainer_batch_tokens(const trainer *self);

#endif
