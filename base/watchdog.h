/* A timeout for the file operations of a public call. A system call that has stalled cannot be
 * cancelled, so the task runs on a thread of its own, and the caller stops waiting for it.
 *
 * Any thread may start a watchdog, which owns the task's thread. The task reports its progress with
 * watchdog_note. */
#ifndef BASE_WATCHDOG_H
#define BASE_WATCHDOG_H

#include "base/error.h"

#include <stdint.h>

typedef riffle_status (*watched_task)(void *context, riffle_error *err);

/* Runs `task`, which must not give notices or return RIFFLE_ERR_TIMEOUT. That status means that the
 * task made no progress for `timeout` nanoseconds. It may still wake up, so the caller must then
 * leak all that it touches. For that reason, `context` is never on the stack. */
riffle_status watchdog_run(watched_task task, void *context, uint64_t timeout, riffle_error *err);

/* What the caller's thread does each quarter of the timeout, for as long as it waits. */
typedef struct watchdog_ticks {
    void (*tick)(void *context); /* or NULL */
    void *context;
} watchdog_ticks;

riffle_status watchdog_run_with_ticks(watched_task task, void *context, uint64_t timeout,
                                      watchdog_ticks ticks, riffle_error *err);

/* watchdog_run in two steps, for a collective task: ranks can agree that each has its thread before
 * any begins. watchdog_finish frees the watchdog. It runs nothing if `task` is NULL, and then
 * accepts a NULL watchdog. */
typedef struct watchdog watchdog;
riffle_status watchdog_start(watchdog **out, riffle_error *err);
riffle_status watchdog_finish(watchdog *self, watched_task task, void *context, uint64_t timeout,
                              riffle_error *err);

/* Counts as progress, and names the file that a timeout will blame. Outside a watched task, it
 * does nothing. */
void watchdog_note(const char *path);

/* For a task that waits for several files at once. A timeout then names the file that
 * `current_path` returns, which is called from another thread. Pass NULL to stop that. */
void watchdog_follow(const char *(*current_path)(void *context), void *context);

#endif
