/* Decides where `riffle run` begins: afresh, from its own checkpoint folder, or from another's. The
 * main thread calls it once, before the first step. It keeps nothing. */
#ifndef RUNTIME_CLI_RUN_RESUME_H
#define RUNTIME_CLI_RUN_RESUME_H

#include "runtime/cli/arguments.h"
#include "runtime/cli/trainer.h"

typedef struct run_start {
    uint64_t step;   /* that was restored, or NOT_GIVEN */
    bool is_in_ckpt; /* that step is the newest in --ckpt, so it needs no save */
    bool rolls_back;
} run_start;

/* Refuses checkpoint flags that do not fit together. */
riffle_status run_resume_check_flags(const arguments *given, riffle_error *err);

/* Collective. Restores as the flags say, and writes nothing. */
riffle_status run_resume(trainer *trainer, communicator *comm, const arguments *given,
                         run_start *out, riffle_error *err);

#endif
