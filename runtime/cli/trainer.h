/* A loader with the buffers of a trainer that wants int64 inputs and labels. */
#ifndef RUNTIME_CLI_TRAINER_H
#define RUNTIME_CLI_TRAINER_H

#include "riffle.h"
#include "runtime/cli/job.h"

typedef struct trainer {
    job *job;
    riffle_loader *loader;
    riffle_info info;
    riffle_batch batch;
} trainer;

/* Collective over `ranks`. Close `self` even after a failure. */
riffle_status trainer_open(trainer *self, job *job, team *ranks, const riffle_config *config,
                           bool wants_positions, riffle_error *err);

/* Returns `status`, unless that is OK and closing fails. */
riffle_status trainer_close(trainer *self, riffle_status status, riffle_error *err);

/* The input tokens in a batch. */
uint64_t trainer_batch_tokens(const trainer *self);

#endif
