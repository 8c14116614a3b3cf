/* A seeded series of calls, changes, saves and resumes, checked against the reference throughout.
 * On several ranks, each makes the same draws. */
#ifndef TESTS_SUPPORT_RANDOM_CALLS_H
#define TESTS_SUPPORT_RANDOM_CALLS_H

#include "tests/support/checker.h"

typedef struct rank_operations {
    void (*write)(const reference_job *job, storage how);
    /* Draws a size, a layout and a batch. `extra` is as for settings_for. */
    riffle_loader *(*open)(const reference_job *job, const char *extra);
    void (*barrier)(void); /* waits for all ranks */
} rank_operations;

/* `number` must be new in this workspace. It ends with a replay from the journal. */
void random_calls(const rank_operations *ranks, int number, uint64_t seq_len, int actions);

#endif
