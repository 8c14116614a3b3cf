#include "base/worker.h"

#include "base/clock.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

struct worker {
    worker_job job;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock; /* never held during a job */
    pthread_cond_t has_work, has_progress;
    _Atomic uint64_t issued, done;
    bool stopping;
};

/* Issued and not done, over all workers. */
static _Atomic uint64_t open_jobs;

static void *work(void *argument) {
    worker *self = argument;
    /* Under SCHED_BATCH, this thread does not preempt the trainer that wakes it. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        const uint64_t number = self->done;
        if (number == self->issued) {
            pthread_cond_wait(&self->has_work, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        self->job(self->context, number);
        pthread_mutex_lock(&self->lock);
        open_jobs--;
        self->done = number + 1;
        pthread_cond_signal(&self->has_progress);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void destroy(worker *self) {
    pthread_cond_destroy(&self->has_work);
    pthread_cond_destroy(&self->has_progress);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

riffle_status worker_start(const char *name, worker_job job, void *context, worker **out,
                           riffle_error *err) {
    worker *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->job = job;
    self->context = context;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->has_work, NULL);
    pthread_cond_init(&self->has_progress, &monotonic);
    pthread_condattr_destroy(&monotonic);

    /* The new thread blocks all signals, so that they reach the trainer's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int code = pthread_create(&self->thread, NULL, work, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        destroy(self);
        errno = code;
        return FAIL_ERRNO(err, "cannot start the %s thread", name);
    }
    pthread_setname_np(self->thread, name);
    *out = self;
    return RIFFLE_OK;
}

void worker_issue(worker *self, uint64_t count) {
    pthread_mutex_lock(&self->lock);
    open_jobs += count - self->issued;
    self->issued = count;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->has_work);
}

uint64_t worker_issued(const worker *self) {
    return self->issued;
}

uint64_t worker_done(const worker *self) {
    return self->done;
}

bool worker_await(worker *self, uint64_t count, uint64_t deadline) {
    const struct timespec until = clock_timespec(deadline);
    pthread_mutex_lock(&self->lock);
    int code = 0;
    while (self->done < count && code != ETIMEDOUT)
        code = pthread_cond_timedwait(&self->has_progress, &self->lock, &until);
    const bool reached = self->done >= count;
    pthread_mutex_unlock(&self->lock);
    return reached;
}

bool workers_are_idle(void) {
    return open_jobs == 0;
}

bool worker_stop(worker *self) {
    if (!self)
        return true;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    const bool idle = self->done == self->issued;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_signal(&self->has_work);
    if (!idle) {
        pthread_detach(self->thread);
        return false;
    }
    pthread_join(self->thread, NULL);
    destroy(self);
    return true;
}
