/* Whether a saved state fits today's settings and data, and the state that goes on from both. */
#ifndef RUNTIME_HISTORY_RESUME_H
#define RUNTIME_HISTORY_RESUME_H

#include "runtime/catalog/catalog.h"

/* Turns `state`, fresh from today's settings, into the one that continues `saved`, or says by name
 * what does not fit. `changes` says whether the stream differs from the one that was saved. */
riffle_status resume_merge(const catalog *catalog, json_t *state, const json_t *saved,
                           const notifier *notices, bool *changes, riffle_error *err);

#endif
