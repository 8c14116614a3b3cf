/* Turns the settings of a training run into those of an evaluation, so that one file serves both
 * loaders. It runs on the thread that opens a loader, and the rest of opening sees only the result.
 */
#ifndef RUNTIME_SETTINGS_EVALUATION_H
#define RUNTIME_SETTINGS_EVALUATION_H

#include "runtime/settings/config.h"

static inline bool settings_evaluate(const job_settings *job) {
    return job->evaluation || job->split == SPLIT_VALIDATION;
}

/* Settings that give each label of each source once, and name no file of the training run. `out`
 * shares the texts of `config`. The caller frees only `out->sources.items`, even after a failure.
 */
riffle_status evaluation_settings(const riffle_config *config, riffle_config *out,
                                  riffle_error *err);

#endif
