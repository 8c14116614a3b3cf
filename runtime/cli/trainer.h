/* A loader with the buffers of a trainer that wants int64 inputs and labels. */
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

/* riffle_next. With a GPU, it sets only the counts of `batch`. */
riffle_status trainer_next(trainer *self, riffle_error *err);

/* With a GPU: both wait for it, and the second then copies the last batch to the host. */
riffle_status trainer_await(trainer *self, riffle_error *err);
riffle_status trainer_fetch(trainer *self, riffle_error *err);

/* Returns `status`, unless that is OK and closing fails. */
riffle_status trainer_close(trainer *self, riffle_status status, riffle_error *err);

/* Tensor-parallel ranks and later stages hold copies, which do not count again. */
static inline bool trainer_counts(const trainer *self) {
    return self->info.tp_rank == 0 && self->info.stage == 0;
}

/* The input tokens in a batch. */
uint64_t trainer_batch_tokens(const trainer *self);

#endif
