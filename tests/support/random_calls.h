/* A property test of a run's history: a seeded series of batches, new weights, skips, seeks,
 * saves, and resumes with other settings and more files, checked against the reference throughout.
 *
 * The tests on one rank and on several share it. Every rank calls it from its main thread, and
 * makes the same draws. It opens and closes its own loaders. */
#ifndef TESTS_SUPPORT_RANDOM_CALLS_H
#define TESTS_SUPPORT_RANDOM_CALLS_H

#include "tests/support/checker.h"

/* What differs between one rank and several. */
typedef struct rank_operations {
    void (*write)(const reference_job *job, storage how);
    /* Draws a size, a layout and a batch. `extra` is as for settings_for. */
    riffle_loader *(*open)(const reference_job *job, const char *extra);
    void (*barrier)(void);         /* waits for all ranks */
    uint64_t (*draw_length)(void); /* a `seq_len` that every layout can split */
} rank_operations;

/* `number` names its checkpoint folder, so each call in a workspace needs another. After
 * `actions` random actions, it replays the whole run from the journal. */
void random_calls(const rank_operations *ranks, int number, int actions);

#endif
