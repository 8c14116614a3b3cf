/* A line of progress on stderr now and then, for a job whose output goes to a file. On a terminal
 * progress.h does that job instead. Rank 0's main thread updates it. It is a plain value, which
 * owns nothing. */
#ifndef RUNTIME_CLI_RUN_PROGRESS_LOG_H
#define RUNTIME_CLI_RUN_PROGRESS_LOG_H

#include <stdbool.h>
#include <stdint.h>

/* Where the job stands at one time. */
typedef struct progress_point {
    uint64_t step, position, tokens, waited;
} progress_point;

typedef struct progress_log {
    bool is_on;
    uint64_t last_position; /* UINT64_MAX if the run has no known end */
    uint64_t interval, logged_at;
    progress_point logged;
} progress_log;

progress_log progress_log_begin(bool is_on, progress_point start, uint64_t last_position);
bool progress_log_is_due(const progress_log *self);

/* The rate and the wait are those since the line before. */
void progress_log_write(progress_log *self, progress_point now);

#endif
