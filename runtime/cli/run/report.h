/* The report of `riffle run`: each rank's counts and times, reduced over the job. The main thread
 * calls it once, at the end, and the caller owns the result. */
#ifndef RUNTIME_CLI_RUN_REPORT_H
#define RUNTIME_CLI_RUN_REPORT_H

#include "runtime/cli/run/histogram.h"
#include "runtime/cli/trainer.h"

#include <jansson.h>

/* What this rank has done. */
typedef struct run_outcome {
    uint64_t resumed_step; /* or NOT_GIVEN */
    uint64_t step, start_position;
    uint64_t rows, tokens, digest, labels; /* `tokens` counts whole rows, and no filler */
    riffle_statistics closed;              /* of the loaders that a replay has left behind */
    /* In nanoseconds. `saving` is the final save's, to the disk. */
    uint64_t opening, restoring, streaming, saving;
    /* After the warm-up. */
    uint64_t timed_tokens, elapsed, waited;
    histogram waits;
    bool ended, was_signalled, has_digest;
} run_outcome;

/* The loader's statistics, added to those of the loaders before it. */
riffle_statistics run_statistics(const trainer *trainer, const run_outcome *outcome);

/* Collective. */
riffle_status run_report_make(const trainer *trainer, communicator *comm,
                              const run_outcome *outcome, json_t **report, riffle_error *err);
void run_report_print(const json_t *report);

#endif
