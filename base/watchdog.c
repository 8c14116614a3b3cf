#include "base/watchdog.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/worker.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct watchdog {
    worker *thread;
    watched_task task;
    void *context;
    watchdog_ticks ticks;
    riffle_error outcome;
    pthread_mutex_t lock; /* guards the fields below */
    uint64_t progress_time;
    char path[PATH_MAX];
    const char *(*current_path)(void *context);
    void *path_context;
};

static _Thread_local watchdog *current;

void watchdog_follow(const char *(*current_path)(void *context), void *context) {
    if (!current)
        return;
    pthread_mutex_lock(&current->lock);
    current->current_path = current_path;
    current->path_context = context;
    pthread_mutex_unlock(&current->lock);
}

void watchdog_note(const char *path) {
    if (!current)
        return;
    pthread_mutex_lock(&current->lock);
    current->progress_time = clock_now();
    snprintf(current->path, sizeof current->path, "%s", path);
    pthread_mutex_unlock(&current->lock);
}

static void run_task(void *context, uint64_t number) {
    (void)number;
    current = context;
    current->outcome.status = current->task(current->context, &current->outcome);
}

/* False if the deadline comes first. */
static bool await_with_ticks(watchdog *self, uint64_t deadline, uint64_t interval,
                             uint64_t *next_tick) {
    while (self->ticks.tick && *next_tick < deadline) {
        if (worker_await(self->thread, 1, *next_tick))
            return true;
        self->ticks.tick(self->ticks.context);
        *next_tick = clock_now() + interval;
    }
    return worker_await(self->thread, 1, deadline);
}

/* Waits for as long as the task makes progress. If it stalls, this sets the timeout error. */
static void await_task(watchdog *self, uint64_t timeout, riffle_error *err) {
    riffle_status status = RIFFLE_OK;
    const uint64_t interval = max_u64(timeout / 4, 1);
    for (uint64_t deadline = clock_now() + timeout, next_tick = clock_now() + interval;
         status == RIFFLE_OK && !await_with_ticks(self, deadline, interval, &next_tick);) {
        pthread_mutex_lock(&self->lock);
        deadline = self->progress_time + timeout;
        const char *path = self->current_path ? self->current_path(self->path_context) : NULL;
        path = path ? path : self->path;
        if (clock_now() >= deadline)
            status =
                FAIL(err, RIFFLE_ERR_TIMEOUT,
                     "%s%stimeout: the file system did not answer for %g s on %s; check it, or "
                     "raise `timeout`",
                     path, *path ? ": " : "", clock_seconds(timeout), process_host().text);
        pthread_mutex_unlock(&self->lock);
    }
}

riffle_status watchdog_start(watchdog **out, riffle_error *err) {
    watchdog *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    const riffle_status status = worker_start("riffle-files", run_task, self, &self->thread, err);
    if (status != RIFFLE_OK) {
        free(self);
        return status;
    }
    pthread_mutex_init(&self->lock, NULL);
    *out = self;
    return RIFFLE_OK;
}

riffle_status watchdog_finish(watchdog *self, watched_task task, void *context, uint64_t timeout,
                              riffle_error *err) {
    if (!self)
        return RIFFLE_OK;
    self->task = task;
    self->context = context;
    if (task) {
        worker_issue(self->thread, 1);
        await_task(self, timeout, err);
    }
    if (!worker_stop(self->thread))
        return RIFFLE_ERR_TIMEOUT;
    const riffle_status status = self->outcome.status;
    if (status != RIFFLE_OK)
        *err = self->outcome;
    pthread_mutex_destroy(&self->lock);
    free(self);
    return status;
}

riffle_status watchdog_run_with_ticks(watched_task task, void *context, uint64_t timeout,
                                      watchdog_ticks ticks, riffle_error *err) {
    watchdog *self;
    TRY(watchdog_start(&self, err));
    self->ticks = ticks;
    return watchdog_finish(self, task, context, timeout, err);
}

riffle_status watchdog_run(watched_task task, void *context, uint64_t timeout, riffle_error *err) {
    return watchdog_run_with_ticks(task, context, timeout, (watchdog_ticks){0}, err);
}
