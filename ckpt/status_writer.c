#include "ckpt/status_writer.h"

#include "base/clock.h"
#include "base/worker.h"
#include "ckpt/json_parts.h"
#include "ckpt/status_file.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct status_writer {
    status_writer_spec spec;
    worker *worker;
    status_writer *next; /* in `writers` */
    uint64_t stuck_job;  /* the one that a wait has given up on, plus 1; else 0 */
    json_t *news;        /* the thread's: what it rendered last */

    pthread_mutex_t lock; /* of the rest; never held through rendering or a write */
    char dir[PATH_MAX];   /* empty until the job has a folder */
    uint64_t job, issued;
    void *posted, *taken; /* snapshots; the second is the thread's while it renders */
    bool has_posted, is_rendering, is_queued, has_exited;
    bool has_failed;
    riffle_error failure; /* until it has been reported */
};

/* All of this process, so that its exit can be noted. */
static pthread_mutex_t writers_lock = PTHREAD_MUTEX_INITIALIZER;
static status_writer *writers;
static pid_t writers_process;

/* Under the lock. */
static void wake(status_writer *self) {
    if (self->is_queued || !*self->dir)
        return;
    self->is_queued = true;
    worker_issue(self->worker, ++self->issued);
}

/* Under the lock, which it lets go of meanwhile. */
static void render_posted(status_writer *self) {
    void *snapshot = self->posted;
    self->posted = self->taken;
    self->taken = snapshot;
    self->has_posted = false;
    self->is_rendering = true;
    pthread_mutex_unlock(&self->lock);
    json_decref(self->news);
    self->news = self->spec.render(snapshot, self->spec.context);
    pthread_mutex_lock(&self->lock);
    self->is_rendering = false;
}

static void note_failure(status_writer *self, const riffle_error *failure) {
    pthread_mutex_lock(&self->lock);
    if (!self->has_failed)
        self->failure = *failure;
    self->has_failed = true;
    pthread_mutex_unlock(&self->lock);
}

static void run_job(void *context, uint64_t number) {
    (void)number;
    status_writer *self = context;
    char dir[PATH_MAX];
    pthread_mutex_lock(&self->lock);
    self->is_queued = false;
    if (self->has_posted)
        render_posted(self);
    memcpy(dir, self->dir, sizeof dir);
    const uint64_t job = self->job;
    const bool has_exited = self->has_exited;
    pthread_mutex_unlock(&self->lock);

    if (has_exited && strcmp(text_at(self->news, "state"), "running") == 0)
        json_object_set_new(self->news, "state", json_string("exited"));
    riffle_error failure;
    if (!self->news || status_file_write(dir, job, self->news, &failure) == RIFFLE_OK)
        return;
    note_failure(self, &failure);
}

/* Many trainers never close their loader, and would seem to hang. The loader's own exit handler
 * runs after this one, and waits for the threads. */
static void note_exit(void) {
    if (getpid() != writers_process)
        return; /* a forked child has none of the threads */
    pthread_mutex_lock(&writers_lock);
    for (status_writer *self = writers; self; self = self->next) {
        pthread_mutex_lock(&self->lock);
        self->has_exited = true;
        wake(self);
        pthread_mutex_unlock(&self->lock);
    }
    pthread_mutex_unlock(&writers_lock);
}

static void enlist(status_writer *self) {
    pthread_mutex_lock(&writers_lock);
    if (writers_process == 0 && atexit(note_exit) == 0)
        writers_process = getpid();
    self->next = writers;
    writers = self;
    pthread_mutex_unlock(&writers_lock);
}

static void delist(const status_writer *self) {
    pthread_mutex_lock(&writers_lock);
    status_writer **link = &writers;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pthread_mutex_unlock(&writers_lock);
}

static void destroy(status_writer *self) {
    pthread_mutex_destroy(&self->lock);
    json_decref(self->news);
    free(self->posted);
    free(self->taken);
    free(self);
}

riffle_status status_writer_create(const status_writer_spec *spec, status_writer **out,
                                   riffle_error *err) {
    status_writer *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = *spec;
    pthread_mutex_init(&self->lock, NULL);
    self->posted = calloc(1, spec->snapshot_bytes);
    self->taken = calloc(1, spec->snapshot_bytes);
    const riffle_status status =
        self->posted && self->taken
            ? worker_start("riffle-status", run_job, self, &self->worker, err)
            : FAIL_MEMORY(err);
    if (status != RIFFLE_OK) {
        destroy(self);
        return status;
    }
    enlist(self);
    *out = self;
    return RIFFLE_OK;
}

void status_writer_destroy(status_writer *self) {
    if (!self)
        return;
    delist(self);
    for (const uint64_t start = clock_now(); !status_writer_release(self);)
        clock_back_off(start);
    if (worker_stop(self->worker))
        destroy(self);
}

void status_writer_post(status_writer *self, const void *snapshot, bool writes) {
    pthread_mutex_lock(&self->lock);
    memcpy(self->posted, snapshot, self->spec.snapshot_bytes);
    self->has_posted = true;
    if (writes)
        wake(self);
    pthread_mutex_unlock(&self->lock);
}

void status_writer_use_folder(status_writer *self, const char *dir, uint64_t job) {
    pthread_mutex_lock(&self->lock);
    snprintf(self->dir, sizeof self->dir, "%s", dir);
    self->job = job;
    wake(self);
    pthread_mutex_unlock(&self->lock);
}

bool status_writer_release(status_writer *self) {
    pthread_mutex_lock(&self->lock);
    self->has_posted = false;
    const bool is_free = !self->is_rendering;
    pthread_mutex_unlock(&self->lock);
    return is_free;
}

void status_writer_await(status_writer *self, uint64_t timeout) {
    pthread_mutex_lock(&self->lock);
    const uint64_t issued = self->issued;
    pthread_mutex_unlock(&self->lock);
    if (worker_done(self->worker) < self->stuck_job ||
        worker_await(self->worker, issued, clock_now() + timeout))
        return;
    self->stuck_job = worker_done(self->worker) + 1;
    riffle_error failure;
    error_set(&failure, RIFFLE_ERR_TIMEOUT, "its write has not ended after %g s",
              clock_seconds(timeout));
    note_failure(self, &failure);
}

riffle_status status_writer_check(status_writer *self, riffle_error *err) {
    pthread_mutex_lock(&self->lock);
    const riffle_status status = self->failure.status;
    if (status != RIFFLE_OK)
        *err = self->failure;
    self->failure.status = RIFFLE_OK;
    pthread_mutex_unlock(&self->lock);
    return status;
}
