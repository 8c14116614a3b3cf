#include "ckpt/journal_writer.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/worker.h"
#include "ckpt/journal.h"
#include "ckpt/owner.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The writer remembers how far it has got in this many files. If it comes back to one that it has
 * forgotten, that gets some lines twice, which does no harm. */
enum { FILES_REMEMBERED = 8 };

/* With no file named, about this many lines are kept, to begin the journal of a new folder with. */
enum { LINES_KEPT = 1 << 16 };

/* Flushing to the disk costs many times what a change does. So a line that follows a flush within
 * this time is only written, which outlasts a kill. The next flush, save or wait makes it durable.
 */
#define FLUSH_INTERVAL (100 * MILLISECOND)

typedef struct journal_file {
    char path[PATH_MAX];
    uint64_t lines; /* it has, or can do without, this many of all lines ever added */
    bool lacks_flush;
} journal_file;

struct journal_writer {
    worker *worker;
    uint64_t issued;
    bool is_named;
    uint64_t job;
    journal_attachments attachments;
    pthread_mutex_t writing; /* held through a write, and so never by the trainer's thread */

    pthread_mutex_t lock; /* of the rest */
    string_list lines;
    uint64_t dropped;                     /* lines before those */
    journal_file files[FILES_REMEMBERED]; /* the current one first */
    uint64_t next_flush;                  /* the time from which a write is flushed again */
    riffle_error failure;                 /* of the last write */
};

static riffle_status append_to(int fd, const char *path, const char *text, riffle_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return FAIL_ERRNO(err, "%s: cannot write", path);
    const uint64_t size = (uint64_t)info.st_size;
    char last = '\n';
    if (size > 0)
        TRY(file_read_at(fd, path, &last, 1, size - 1, err));
    /* `text` begins with a line break, for a line that a kill has cut short. */
    text += last == '\n';
    return file_write_at(fd, path, text, strlen(text), size, err);
}

static riffle_status append(const char *path, const char *text, bool flushes, riffle_error *err) {
    char folder[PATH_MAX];
    path_parent(path, folder);
    if (flushes)
        TRY(folder_make(folder, err));
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    if (append_to(fd, path, text, err) != RIFFLE_OK) {
        close(fd);
        return err->status;
    }
    if (!flushes)
        return close(fd) == 0 ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot write", path);
    TRY(file_sync_and_close(fd, path, err));
    return folder_sync_entry(path, err);
}

/* A second attempt may write lines twice, which does no harm. */
static riffle_status append_despite_removal(const char *path, const char *text, bool flushes,
                                            riffle_error *err) {
    for (int attempt = 1;; attempt++) {
        const riffle_status status = append(path, text, flushes || attempt > 1, err);
        if (!file_has_vanished(status) || attempt == FILE_WRITE_ATTEMPTS)
            return status;
    }
}

/* The history that counts leads to the last line, so a job that has lost the folder adds none. */
static riffle_status check_owner(const journal_writer *self, const char *path, riffle_error *err) {
    char dir[PATH_MAX];
    path_parent(path, dir);
    owner found = {0};
    if (!self->is_named)
        TRY(owner_read(dir, &found, err));
    return found.job == 0 || found.job == self->job ? RIFFLE_OK : owner_refuse(dir, &found, err);
}

/* Under the lock. NULL when out of memory. */
static char *join_unwritten(const journal_writer *self) {
    const size_t first = max_u64(self->files->lines, self->dropped) - self->dropped;
    size_t bytes = 2;
    for (size_t i = first; i < self->lines.count; i++)
        bytes += strlen(self->lines.items[i]);
    char *text = malloc(bytes), *end = text ? stpcpy(text, "\n") : NULL;
    for (size_t i = first; text && i < self->lines.count; i++)
        end = stpcpy(end, self->lines.items[i]);
    return text;
}

/* Under the lock. */
static void make_current(journal_writer *self, const char *path) {
    size_t at = 0;
    while (at + 1 < FILES_REMEMBERED && strcmp(self->files[at].path, path) != 0)
        at++;
    const journal_file found =
        strcmp(self->files[at].path, path) == 0 ? self->files[at] : (journal_file){0};
    memmove(self->files + 1, self->files, at * sizeof *self->files);
    *self->files = found;
    snprintf(self->files->path, sizeof self->files->path, "%s", path);
}

/* To the current file, or to `path` unless that is NULL. */
static riffle_status write_out(journal_writer *self, const char *path, riffle_error *err) {
    char current[PATH_MAX];
    pthread_mutex_lock(&self->writing);
    pthread_mutex_lock(&self->lock);
    if (path)
        make_current(self, path);
    memcpy(current, self->files->path, sizeof current);
    const uint64_t all = self->dropped + self->lines.count;
    const bool flushes = path || clock_now() >= self->next_flush;
    const bool is_due =
        *current && (self->files->lines < all || (flushes && self->files->lacks_flush));
    const bool is_first = is_due && self->files->lines == 0;
    if (is_due && flushes)
        self->next_flush = clock_now() + FLUSH_INTERVAL;
    char *text = is_due ? join_unwritten(self) : NULL;
    pthread_mutex_unlock(&self->lock);

    riffle_status status = is_due ? check_owner(self, current, err) : RIFFLE_OK;
    if (is_first && status == RIFFLE_OK)
        status = self->attachments.write(self->attachments.context, current, err);
    if (is_due && status == RIFFLE_OK)
        status = text ? append_despite_removal(current, text, flushes, err) : FAIL_MEMORY(err);
    if (status != RIFFLE_OK)
        error_prepend(err, "the journal was not written: ");
    free(text);

    pthread_mutex_lock(&self->lock);
    if (status == RIFFLE_OK && is_due && strcmp(self->files->path, current) == 0) {
        self->files->lines = all;
        self->files->lacks_flush = !flushes;
    }
    self->failure = status != RIFFLE_OK && !path ? *err : (riffle_error){0};
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_unlock(&self->writing);
    return status;
}

static void run_job(void *context, uint64_t number) {
    (void)number;
    write_out(context, NULL, &(riffle_error){0});
}

riffle_status journal_writer_create(const char *file, uint64_t job, journal_attachments attachments,
                                    journal_writer **out, riffle_error *err) {
    journal_writer *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    pthread_mutex_init(&self->writing, NULL);
    pthread_mutex_init(&self->lock, NULL);
    self->is_named = file != NULL;
    self->job = job;
    self->attachments = attachments;
    if (file)
        make_current(self, file);
    const riffle_status status = worker_start("riffle-journal", run_job, self, &self->worker, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        free(self);
    return status;
}

bool journal_writer_destroy(journal_writer *self) {
    if (!self)
        return true;
    if (!worker_stop(self->worker))
        return false;
    pthread_mutex_destroy(&self->writing);
    pthread_mutex_destroy(&self->lock);
    string_list_clear(&self->lines);
    free(self);
    return true;
}

/* Under the lock. Without this, a run that changes at every step would hold all its lines. */
static void forget_written(journal_writer *self) {
    const size_t count = max_u64(self->files->lines, self->dropped) - self->dropped;
    for (size_t i = 0; i < self->lines.count; i++) {
        if (i < count)
            free(self->lines.items[i]);
        else
            self->lines.items[i - count] = self->lines.items[i];
    }
    self->lines.count -= count;
    self->dropped += count;
}

riffle_status journal_writer_add(journal_writer *self, char *line, bool stands_alone,
                                 riffle_error *err) {
    pthread_mutex_lock(&self->lock);
    if (stands_alone && (self->is_named || self->lines.count > LINES_KEPT))
        forget_written(self);
    const riffle_status status = ARRAY_PUSH(&self->lines, line, err);
    const bool has_file = self->files->path[0] != '\0';
    pthread_mutex_unlock(&self->lock);
    if (status != RIFFLE_OK)
        free(line);
    else if (has_file)
        worker_issue(self->worker, ++self->issued);
    return status;
}

static riffle_status file_in(const journal_writer *self, const char *dir, char path[PATH_MAX],
                             riffle_error *err) {
    return self->is_named ? path_format(path, err, "%s", self->files->path)
                          : path_format(path, err, "%s/" JOURNAL_NAME, dir);
}

riffle_status journal_writer_flush(journal_writer *self, const char *dir, riffle_error *err) {
    char path[PATH_MAX];
    TRY(file_in(self, dir, path, err));
    return write_out(self, path, err);
}

riffle_status journal_writer_use_folder(journal_writer *self, const char *dir, riffle_error *err) {
    char path[PATH_MAX];
    pthread_mutex_lock(&self->lock);
    const riffle_status status = file_in(self, dir, path, err);
    if (status == RIFFLE_OK)
        make_current(self, path);
    pthread_mutex_unlock(&self->lock);
    return status;
}

void journal_writer_await(journal_writer *self, uint64_t timeout) {
    worker_await(self->worker, self->issued, clock_now() + timeout);
}

riffle_status journal_writer_wait(journal_writer *self, uint64_t timeout, riffle_error *err) {
    const uint64_t deadline = clock_now() + timeout;
    bool is_done = worker_await(self->worker, self->issued, deadline);
    pthread_mutex_lock(&self->lock);
    const bool must_flush =
        is_done && self->files->lacks_flush && self->failure.status == RIFFLE_OK;
    self->next_flush = 0;
    pthread_mutex_unlock(&self->lock);
    if (must_flush) {
        worker_issue(self->worker, ++self->issued);
        is_done = worker_await(self->worker, self->issued, deadline);
    }
    pthread_mutex_lock(&self->lock);
    riffle_status status = self->failure.status;
    if (!is_done)
        status = FAIL(err, RIFFLE_ERR_TIMEOUT,
                      "%s: timeout: the journal is still not on the disk after %g s; check the "
                      "file system, or raise `timeout`",
                      self->files->path, clock_seconds(timeout));
    else if (status != RIFFLE_OK)
        *err = self->failure;
    self->failure.status = RIFFLE_OK;
    pthread_mutex_unlock(&self->lock);
    return status;
}
