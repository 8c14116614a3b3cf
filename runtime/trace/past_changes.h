/* Lists a run's starts, resumes and changes from its journal, for an operator. It runs on the
 * caller's thread, and keeps nothing. */
#ifndef RUNTIME_TRACE_PAST_CHANGES_H
#define RUNTIME_TRACE_PAST_CHANGES_H

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

/* Appends the latest lines of the run's history to the array `changes`, oldest first. *count is
 * that of all its lines. A missing journal has none. It fails, after listing them, if the journal
 * lacks the line `saved_change`, which a checkpoint names. 0 is none. */
riffle_status past_changes_describe(const char *journal, uint64_t saved_change, uint64_t timeout,
                                    json_t *changes, size_t *count, riffle_error *err);

#endif
