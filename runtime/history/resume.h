/* The rules for a resume: whether a saved state fits today's settings and data, and how the run
 * goes on from both. docs/mixing.md states them for users.
 *
 * They are one pure function. It reads no file, calls no other rank, and keeps nothing. */
#ifndef RUNTIME_HISTORY_RESUME_H
#define RUNTIME_HISTORY_RESUME_H

#include "runtime/history/resume_source.h"

/* Zeroed is empty. */
typedef struct resume_result {
    run_state state;
    bool changes;         /* whether the stream differs from the one that was saved */
    string_list notices;  /* for the user */
    string_list refusals; /* one for each source that does not fit */
    choice_list choices;
} resume_result;

void resume_result_clear(resume_result *self);

/* Adds to `wanted` what must be read to know a saved source's tokens in one of another name. */
riffle_status resume_want_prefixes(const catalog *catalog, const run_state *saved,
                                   prefix_list *wanted, riffle_error *err);

/* `settings` is the state_of_settings of `catalog`, which must have read the prefixes that `saved`
 * and the call above want. A failure says by name what does not fit. Clear `out` even then. */
riffle_status resume_merge(const catalog *catalog, const run_state *settings,
                           const run_state *saved, resume_result *out, riffle_error *err);

#endif
