/* A background thread that does numbered jobs in order. All of Riffle's threads are workers, so
 * they all block signals and can be left behind if they stall.
 *
 * One other thread issues the jobs and waits for them. A worker owns its thread, but not the jobs'
 * data. */
#ifndef BASE_WORKER_H
#define BASE_WORKER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct worker worker;
typedef void (*worker_job)(void *context, uint64_t number);

/* `name` shows in debuggers and `top`; at most 15 characters. */
riffle_status worker_start(const char *name, worker_job job, void *context, worker **out,
                           riffle_error *err);

/* Lets the jobs numbered below `count` run. What the caller wrote before is visible to them. */
void worker_issue(worker *self, uint64_t count);

/* For any thread. What was written before those jobs were issued is visible to the caller. */
uint64_t worker_issued(const worker *self);

/* How many jobs are done. What they wrote is visible to the caller. */
uint64_t worker_done(const worker *self);

/* Waits until `count` jobs are done; false if clock_now() reaches `deadline` first. */
bool worker_await(worker *self, uint64_t count, uint64_t deadline);

/* Whether no worker of this process has a job to do. */
bool workers_are_idle(void);

/* Joins and frees an idle worker, and accepts NULL. A worker that is inside a job may be stuck for
 * good, so it is left to end by itself: then this returns false, and the caller must leak all that
 * the job touches. */
bool worker_stop(worker *self);

#endif
