#include "ckpt/saver.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/worker.h"
#include "ckpt/claim.h"
#include "ckpt/prune.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct save {
    char dir[PATH_MAX];
    save_request request; /* its `dir` is the one above */
    uint64_t revision;
    riffle_error outcome;
} save;

/* A folder that is forgotten is claimed again, which costs only a few reads. */
enum { FOLDERS_REMEMBERED = 8 };

typedef struct known_folder {
    char dir[PATH_MAX];
    owner held;
    uint64_t asked_generation; /* by the last save; `held` may have a higher one */
    pruner pruner;
} known_folder;

struct saver {
    saver_spec spec;
    worker *worker;
    _Atomic uint64_t submitted;
    uint64_t reviewed; /* saves whose outcome was looked at */
    save queue[SAVES_WAITING_MAX];
    char *snapshots;
    restored_folder restored;
    /* The thread's. */
    owner process;
    known_folder folders[FOLDERS_REMEMBERED];
    size_t folders_begun;
};

static void *snapshot_of(const saver *self, uint64_t number) {
    return self->snapshots + number % SAVES_WAITING_MAX * self->spec.snapshot_bytes;
}

static known_folder *know_folder(saver *self, const char *dir) {
    for (size_t i = 0; i < FOLDERS_REMEMBERED; i++)
        if (strcmp(self->folders[i].dir, dir) == 0)
            return &self->folders[i];
    known_folder *folder = &self->folders[self->folders_begun++ % FOLDERS_REMEMBERED];
    free(folder->pruner.steps.items);
    *folder = (known_folder){0};
    memcpy(folder->dir, dir, strlen(dir));
    return folder;
}

static bool was_restored_from(const saver *self, const char *dir) {
    return strcmp(self->restored.dir, dir) == 0 || path_is_same_file(self->restored.dir, dir);
}

/* Rank 0 may prune a step while this rank writes it, which is no failure, or before, and then the
 * step must not come back. If the whole folder has vanished, this tries again. */
static riffle_status write_beside_pruning(const saver *self, const char *dir, const record *content,
                                          uint64_t number, riffle_error *err) {
    const uint64_t keep = self->spec.rank == 0 ? 0 : self->spec.keep;
    for (int attempt = 1;; attempt++) {
        bool vanished, is_passed = false;
        const riffle_status status = folder_write(dir, content, &vanished, err);
        if (keep && (vanished || (status == RIFFLE_OK && self->submitted - number > keep)))
            TRY(prune_late_save(dir, content, keep, &is_passed, err));
        if (is_passed)
            return RIFFLE_OK;
        if (!vanished || attempt == FILE_WRITE_ATTEMPTS)
            return status;
    }
}

static riffle_status write_file(saver *self, const char *dir, record content, uint64_t number,
                                riffle_error *journal, riffle_error *err) {
    if (!(content.state = self->spec.render(snapshot_of(self, number), self->spec.context)))
        return FAIL_MEMORY(err);
    /* Resuming does not need the journal, so its failure stops no checkpoint. */
    if (self->spec.journal)
        journal->status = journal_writer_flush(self->spec.journal, dir, journal);
    const riffle_status status = write_beside_pruning(self, dir, &content, number, err);
    json_decref(content.state);
    return status;
}

static riffle_status write_save(saver *self, const save *job, uint64_t number, riffle_error *err) {
    const save_request *request = &job->request;
    record content = {.run = request->run,
                      .generation = request->generation,
                      .step = request->step,
                      .revision = job->revision,
                      .rank = self->spec.rank,
                      .reader = request->reader};
    known_folder *folder = know_folder(self, job->dir);
    if (folder->asked_generation == request->generation)
        content.generation = max_u64(content.generation, folder->held.generation);
    self->process.job = request->job;
    const bool has_view =
        folder->held.generation != content.generation && was_restored_from(self, job->dir);
    const claim_request claim = {job->dir, &content, &self->process,
                                 has_view ? &self->restored.view : NULL};
    riffle_status status = claim_folder(&claim, &folder->held, err);
    if (status == RIFFLE_OK)
        folder->asked_generation = request->generation;
    folder->pruner.follows_rollback |= owner_is_behind(&folder->held);
    if (status == RIFFLE_OK && self->spec.status)
        status_writer_use_folder(self->spec.status, job->dir, request->job);
    if (request->only_claims)
        return status;
    riffle_error journal = {0};
    if (status == RIFFLE_OK)
        status = write_file(self, job->dir, content, number, &journal, err);
    if (status == RIFFLE_OK)
        status = claim_confirm(&claim, &folder->held, err);
    if (status != RIFFLE_OK) {
        error_prepend(err, "step %" PRIu64 " was not saved: ", content.step);
        return status;
    }
    if (self->spec.rank != 0)
        return RIFFLE_OK;
    /* What a larger job left in this step would stand in for this run's files, were they lost. */
    TRY(folder_remove_ranks(job->dir, content.step, self->spec.writers, err));
    if (self->spec.keep)
        TRY(prune_folder(&folder->pruner, job->dir, &content, self->spec.keep, err));
    *err = journal;
    return journal.status;
}

static void run_save(void *context, uint64_t number) {
    saver *self = context;
    save *job = &self->queue[number % SAVES_WAITING_MAX];
    job->outcome.status = write_save(self, job, number, &job->outcome);
}

riffle_status saver_create(const saver_spec *spec, saver **out, riffle_error *err) {
    saver *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = *spec;
    owner_describe_process(&self->process);
    self->snapshots = calloc(SAVES_WAITING_MAX, spec->snapshot_bytes);
    const riffle_status status =
        self->snapshots ? worker_start("riffle-save", run_save, self, &self->worker, err)
                        : FAIL_MEMORY(err);
    if (status == RIFFLE_OK) {
        *out = self;
        return RIFFLE_OK;
    }
    free(self->snapshots);
    free(self);
    return status;
}

bool saver_destroy(saver *self) {
    if (!self)
        return true;
    if (!worker_stop(self->worker))
        return false;
    for (size_t i = 0; i < FOLDERS_REMEMBERED; i++)
        free(self->folders[i].pruner.steps.items);
    free(self->snapshots);
    free(self);
    return true;
}

/* Frees the places of finished saves, and returns the first failure among them. */
static riffle_status review(saver *self, riffle_error *err) {
    riffle_status status = RIFFLE_OK;
    for (const uint64_t done = worker_done(self->worker); self->reviewed < done; self->reviewed++) {
        const riffle_error *outcome = &self->queue[self->reviewed % SAVES_WAITING_MAX].outcome;
        if (outcome->status != RIFFLE_OK && status == RIFFLE_OK) {
            *err = *outcome;
            status = outcome->status;
        }
    }
    return status;
}

void saver_note_restore(saver *self, const restored_folder *restored) {
    self->restored = *restored;
}

/* A kill can leave some ranks' files from the earlier of two saves as one step. */
static uint64_t revision_of(const saver *self, const save *job) {
    const save *last = &self->queue[(self->submitted - 1) % SAVES_WAITING_MAX];
    const bool repeats = self->submitted > 0 && !last->request.only_claims &&
                         last->request.generation == job->request.generation &&
                         last->request.step == job->request.step;
    return repeats ? last->revision + 1 : 0;
}

riffle_status saver_submit(saver *self, const save_request *request, const void *snapshot,
                           riffle_error *err) {
    const riffle_status earlier = review(self, err);
    if (self->submitted - self->reviewed == SAVES_WAITING_MAX)
        return FAIL(err, RIFFLE_ERR_BUSY,
                    "%s: step %" PRIu64 " was not saved: %d earlier saves still wait for the disk; "
                    "save less often, or call riffle_save_wait",
                    request->dir, request->step, SAVES_WAITING_MAX);
    save *job = &self->queue[self->submitted % SAVES_WAITING_MAX];
    TRY(path_absolute(request->dir, job->dir, err));
    job->request = *request;
    job->request.dir = job->dir;
    job->revision = revision_of(self, job);
    memcpy(snapshot_of(self, self->submitted), snapshot, self->spec.snapshot_bytes);
    worker_issue(self->worker, ++self->submitted);
    return earlier;
}

bool saver_is_idle(const saver *self) {
    return !self || worker_done(self->worker) == self->submitted;
}

riffle_status saver_wait(saver *self, uint64_t timeout, riffle_error *err) {
    for (uint64_t number = self->reviewed; number < self->submitted; number++) {
        const save *job = &self->queue[number % SAVES_WAITING_MAX];
        if (!worker_await(self->worker, number + 1, clock_now() + timeout))
            return FAIL(err, RIFFLE_ERR_TIMEOUT,
                        "%s: timeout: step %" PRIu64 " is still not on the disk after %g s; check "
                        "the file system, or raise `timeout`",
                        job->dir, job->request.step, clock_seconds(timeout));
    }
    return review(self, err);
}
