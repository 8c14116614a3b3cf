/* Restoring a loader, from a checkpoint folder or from a state's bytes. Rank 0 finds the checkpoint
 * and sends it to the others. Each rank then merges it with today's settings, and all agree before
 * any changes. */
#include "base/files.h"
#include "base/watchdog.h"
#include "runtime/history/state_json.h"
#include "runtime/loader/loader.h"
#include "runtime/mpi/same_everywhere.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

_Static_assert(RIFFLE_NEWEST == STEP_NEWEST, "passed on as it is");

enum { TRIES_BESIDE_A_JOB = 8 };

/* The ranks that restore together. Under MPI, the direct engine promises not to wait for others. */
static communicator *restorers(const riffle_loader *self) {
    const communicator *job_comm = self->job_comm;
    return comm_is_connected(job_comm) && !comm_has_mpi(job_comm) ? self->job_comm
                                                                  : self->stream_comm;
}

static riffle_status take_effect(riffle_loader *self, entry **next, riffle_error *err) {
    stream_state *start = (stream_state *)self->scratch->state;
    start->last = NULL;
    const riffle_status status = history_add_segment(&self->history, next, start, err);
    if (start->last)
        stream_cursor_set_state(self->cursor, start);
    if (status != RIFFLE_OK) {
        read_ahead_fail(self->read_ahead, err);
        return status;
    }
    self->history.unread_bytes = 0;
    self->history.refusal.status = RIFFLE_OK;
    self->is_in_use = self->has_noted_progress = false;
    if (news_release_timeline(self))
        history_collect(&self->history);
    return loader_restart_read_ahead(self, err);
}

/* Collective. `next` is NULL on a rank whose `status` is a failure. */
static riffle_status agree_on_resume(riffle_loader *self, riffle_status status, const entry *next,
                                     uint64_t *generation, riffle_error *err) {
    const uint64_t position = next ? next->change.position : 0;
    const uint64_t change = next ? event_change_id(&next->event) : 0;
    uint64_t most[] = {*generation, position, ~position, change, ~change};
    /* A stage that does not load may have saved a state of its own, which stands at the start. */
    if (!self->rank_place.loads && !self->is_collective)
        memset(most + 1, 0, sizeof most - sizeof *most);
    TRY(comm_agree_with_maxima(restorers(self), status, most, LENGTH_OF(most), err));
    if (most[1] > ~most[2])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the ranks' states are at different samples, %" PRIu64 " and %" PRIu64
                    "; give every rank the same bytes",
                    ~most[2], most[1]);
    if (most[3] > ~most[4])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the ranks' states are of different streams; give every rank the same bytes");
    *generation = most[0];
    return read_ahead_drain_checked(self->read_ahead, err);
}

/* The two often share their settings, and a `restart` would let either take the other's state. */
static riffle_status check_same_purpose(const riffle_loader *self, const run_state *saved,
                                        riffle_error *err) {
    const bool was_evaluation = saved->sources->identity.evaluation == true;
    if (was_evaluation == self->catalog.job.evaluation)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "it is the state of %s, but this loader is for %s; give each loader its own",
                was_evaluation ? "an evaluation" : "a training run",
                was_evaluation ? "training" : "evaluation");
}

/* Collective. `status` says whether this rank has `saved`. `origin` names that, for a message. */
static riffle_status resume(riffle_loader *self, riffle_status status, const record *saved,
                            const char *origin, riffle_error *err) {
    run_state state = {0};
    entry *next = NULL;
    if (status == RIFFLE_OK)
        status = state_decode(saved->state, &state, err);
    if (status == RIFFLE_OK)
        status = check_same_purpose(self, &state, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "cannot resume from %s: ", origin);
    status = history_read_prefixes(&self->history, status, &state, restorers(self), err);
    const bool has_state = status == RIFFLE_OK;
    if (has_state)
        status = history_propose_resume(&self->history, &state, &self->job_notices, &next, err);
    if (status != RIFFLE_OK && has_state)
        error_prepend(err, "cannot resume from %s: ", origin);
    else if (has_state)
        status = riffle_save_wait(self, err);
    uint64_t generation = max_u64(saved->generation, self->generation);
    status = agree_on_resume(self, status, next, &generation, err);
    if (status == RIFFLE_OK) {
        if (self->saver)
            saver_note_restore(self->saver, &(restored_folder){0});
        self->run = saved->run;
        self->generation = generation + 1;
        self->control.applied = state.control;
        self->control.refused = 0;
        status = take_effect(self, &next, err);
    }
    entry_destroy(next);
    state_clear(&state);
    return status;
}

/* What rank 0 tells the others, beside the checkpoint itself. */
typedef struct folder_facts {
    folder_view view;
    uint64_t newest_step;
} folder_facts;

/* All that the search touches. After a stall it is left to the stalled thread. */
typedef struct search {
    char dir[PATH_MAX], journal[PATH_MAX];
    uint64_t step;
    selection found;
} search;

static riffle_status run_search(void *context, riffle_error *err) {
    search *self = context;
    return select_checkpoint(self->dir, self->step, *self->journal ? self->journal : NULL,
                             &self->found, err);
}

/* On rank 0. `out` gets the highest generation in the folder in place of its own, since the resumed
 * run must outrank them all. */
static riffle_status find_checkpoint(riffle_loader *self, const char *dir, const char *journal,
                                     uint64_t step, folder_facts *facts, record *out,
                                     riffle_error *err) {
    search *task = calloc(1, sizeof *task);
    if (!task)
        return FAIL_MEMORY(err);
    snprintf(task->dir, sizeof task->dir, "%s", dir);
    snprintf(task->journal, sizeof task->journal, "%s", journal ? journal : "");
    task->step = step;
    riffle_status status =
        watchdog_run(run_search, task, settings_timeout(&self->catalog.job), err);
    if (status == RIFFLE_ERR_TIMEOUT)
        return status; /* NOLINT(clang-analyzer-unix.Malloc): the stalled thread keeps it */
    selection *found = &task->found;
    for (size_t i = 0; i < found->notices.count; i++)
        notify(&self->job_notices, "%s", found->notices.items[i]);
    *facts = (folder_facts){found->view, found->newest_step};
    /* Under the direct engine, a faster rank may have begun the new generation already. */
    const owner *last = &found->view.owner;
    const bool has_begun = last->job != 0 && last->job == self->job_id &&
                           last->generation > self->generation &&
                           last->generation == found->top_generation;
    *out = found->chosen;
    out->generation = found->top_generation - has_begun;
    found->chosen.state = NULL;
    selection_clear(found);
    free(task);
    return status;
}

static riffle_status check_request(riffle_loader *self, const char *dir, char absolute[PATH_MAX],
                                   riffle_error *err) {
    TRY(loader_check_folder(self, dir, err));
    TRY(path_absolute(dir, absolute, err));
    return riffle_save_wait(self, err);
}

/* Only rank 0 reads the folder. Ranks that were joined without MPI may each name a folder of their
 * own, and expect it to be read, so that is refused. */
static riffle_status agree_on_folder(communicator *ranks, riffle_status status, const char *dir,
                                     riffle_error *err) {
    const uint64_t hash = dir && !comm_has_mpi(ranks) ? XXH3_64bits(dir, strlen(dir)) : 0;
    uint64_t most[] = {hash, ~hash};
    TRY(comm_agree_with_maxima(ranks, status, most, LENGTH_OF(most), err));
    if (most[0] == ~most[1])
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_USAGE,
                "%s: other ranks restore another folder; name the same on all, or open each rank's "
                "loader on its own, with its rank and the rank count",
                dir);
}

static riffle_status broadcast_record(communicator *ranks, record *saved, riffle_error *err) {
    if (ranks->size == 1)
        return RIFFLE_OK;
    const bool sends = ranks->rank == 0;
    char *text = NULL;
    riffle_status status =
        comm_agree(ranks, sends ? record_encode(saved, &text, err) : RIFFLE_OK, err);
    if (status == RIFFLE_OK)
        status = comm_broadcast_text(ranks, &text, err);
    if (status == RIFFLE_OK)
        status = comm_agree(ranks,
                            sends ? RIFFLE_OK : record_decode(text, strlen(text), saved, err), err);
    free(text);
    return status;
}

static riffle_status restore(riffle_loader *self, const char *dir, uint64_t step, record *saved,
                             riffle_error *err) {
    communicator *ranks = restorers(self);
    json_t *asked = step == RIFFLE_NEWEST ? json_string("newest") : json_sprintf("%" PRIu64, step);
    TRY(same_everywhere(ranks, json_pack("{so}", "step", asked),
                        "every rank must restore the same step", err));
    restored_folder folder;
    TRY(agree_on_folder(ranks, check_request(self, dir, folder.dir, err), dir, err));
    folder_facts facts = {0};
    const char *journal = self->history.is_named ? self->history.journals[JOURNAL_RESTORED] : NULL;
    const riffle_status status =
        comm_agree(ranks,
                   ranks->rank == 0 ? find_checkpoint(self, dir, journal, step, &facts, saved, err)
                                    : RIFFLE_OK,
                   err);
    if (status != RIFFLE_OK && status != RIFFLE_ERR_NO_CHECKPOINT)
        return status;
    TRY(comm_broadcast(ranks, &facts, sizeof facts, 0, err));
    if (status == RIFFLE_OK) {
        TRY(broadcast_record(ranks, saved, err));
        TRY(resume(self, RIFFLE_OK, saved, dir, err));
        self->restored_step = saved->step;
        news_note_restore(self, saved->step);
        self->newest_step = facts.newest_step;
        self->restored_owner = facts.view.owner;
        history_note_folder(&self->history, JOURNAL_RESTORED, dir);
    }
    folder.view = facts.view;
    if (self->saver)
        saver_note_restore(self->saver, &folder);
    return status;
}

riffle_status loader_read_checkpoint(riffle_loader *self, const char *dir, const char *journal,
                                     uint64_t *step, run_state *out, riffle_error *err) {
    TRY(loader_check_folder(self, dir, err));
    record saved = {0};
    riffle_status status = RIFFLE_ERR_CHECKPOINT;
    /* A job that runs there may remove the newest step, after saving the next, while it is read. */
    for (int tries = *step == RIFFLE_NEWEST ? TRIES_BESIDE_A_JOB : 1;
         tries > 0 && (status == RIFFLE_ERR_CHECKPOINT || status == RIFFLE_ERR_IO); tries--)
        status = find_checkpoint(self, dir, journal, *step, &(folder_facts){0}, &saved, err);
    if (status == RIFFLE_OK && (status = state_decode(saved.state, out, err)) != RIFFLE_OK)
        error_prepend(err, "cannot resume from %s: ", dir);
    json_decref(saved.state);
    *step = saved.step;
    return history_read_prefixes(&self->history, status, out, self->stream_comm, err);
}

riffle_status riffle_restore(riffle_loader *loader, const char *dir, uint64_t step,
                             riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    record saved = {0};
    const riffle_status status = restore(loader, dir, step, &saved, err);
    json_decref(saved.state);
    return loader_tag_rank(loader, status, err);
}

/* Collective. An evaluation only takes the position, and only if its samples are the same as they
 * were. Any other resume would be a change, after which it could not go back to its start. */
static riffle_status resume_evaluation(riffle_loader *self, riffle_status status,
                                       const record *saved, riffle_error *err) {
    run_state state = {0};
    if (status == RIFFLE_OK)
        status = state_decode(saved->state, &state, err);
    if (status == RIFFLE_OK)
        status = check_same_purpose(self, &state, err);
    uint64_t most[] = {state.at[AT_NOW].position, saved->run != self->run};
    state_clear(&state);
    if (status != RIFFLE_OK)
        error_prepend(err, "cannot resume from the given state: ");
    TRY(comm_agree_with_maxima(restorers(self), status, most, LENGTH_OF(most), err));
    const bool is_other = most[1];
    if (is_other)
        notify(&self->job_notices, "the evaluation has other settings or data than when its state "
                                   "was saved, so it begins at the start");
    return riffle_seek(self, is_other ? 0 : most[0], err);
}

riffle_status riffle_state_set(riffle_loader *loader, const void *bytes, size_t size,
                               riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    record saved = {0};
    riffle_status status = REQUIRE(bytes, err);
    if (status == RIFFLE_OK)
        status = record_decode(bytes, size, &saved, err);
    status = loader->catalog.job.evaluation
                 ? resume_evaluation(loader, status, &saved, err)
                 : resume(loader, status, &saved, "the given state", err);
    json_decref(saved.state);
    return loader_tag_rank(loader, status, err);
}
