#include "ckpt/select.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "ckpt/journal.h"
#include "ckpt/step.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* How far below the owner's `newest_step` the newest is looked for, since that step is noted before
 * it is written. */
enum { STEPS_BELOW_NEWEST = 16, NOTICES_MAX = 8 };

typedef struct search {
    const char *dir;
    owner owner;
    number_list steps;
    ARRAY_OF(step_summary) seen; /* those that were looked at, and have files */
} search;

static void search_clear(search *self) {
    free(self->steps.items);
    free(self->seen.items);
}

void selection_clear(selection *self) {
    json_decref(self->chosen.state);
    string_list_clear(&self->notices);
    *self = (selection){0};
}

/* Looks at steps from number `index` - 1 of the list downwards, until one is of `generation` or
 * higher, or `most` have been looked at. */
static riffle_status look_down(search *self, size_t index, uint64_t generation, size_t most,
                               size_t files, riffle_error *err) {
    for (; index > 0 && most > 0; index--, most--) {
        step_summary summary;
        TRY(step_summarise(self->dir, self->steps.items[index - 1], files, &summary, err));
        if (summary.files > 0)
            TRY(ARRAY_PUSH(&self->seen, summary, err));
        if (summary.best.generation >= generation)
            break;
    }
    if (self->seen.count > 1)
        qsort(self->seen.items, self->seen.count, sizeof(step_summary), step_compare_best_first);
    return RIFFLE_OK;
}

static size_t count_up_to(const number_list *steps, uint64_t step) {
    size_t count = steps->count;
    while (count > 0 && steps->items[count - 1] > step)
        count--;
    return count;
}

static uint64_t best_generation(const search *self) {
    return self->seen.count > 0 ? self->seen.items->best.generation : 0;
}

/* Leaves the newest first in `seen`, of whose files it has read up to `files`, or just one. */
static riffle_status find_newest(search *self, size_t files, riffle_error *err) {
    const owner *owner = &self->owner;
    const uint64_t saved = max_u64(owner->saved_generation, 1);
    if (owner->generation > 0) {
        TRY(look_down(self, self->steps.count, 1, SIZE_MAX, 1, err));
        if (owner_is_behind(owner))
            TRY(look_down(self, count_up_to(&self->steps, owner->newest_step), saved,
                          STEPS_BELOW_NEWEST, files, err));
        if (best_generation(self) >= saved)
            return RIFFLE_OK;
    }
    self->seen.count = 0;
    return look_down(self, self->steps.count, UINT64_MAX, SIZE_MAX, 1, err);
}

riffle_status select_newest_header(const char *dir, const owner *owner, record *out,
                                   riffle_error *err) {
    search self = {.dir = dir, .owner = *owner};
    riffle_status status = folder_list_steps(dir, &self.steps, err);
    if (status == RIFFLE_OK)
        status = find_newest(&self, 1, err);
    *out = self.seen.count > 0 ? self.seen.items->best : (record){0};
    search_clear(&self);
    return status;
}

/* Of the steps up to `limit`. It reads no file. */
static riffle_status find_step_end(const search *self, uint64_t limit, uint64_t *step_end,
                                   riffle_error *err) {
    bool has_files = false;
    size_t index = count_up_to(&self->steps, limit);
    while (index > 0 && !has_files)
        TRY(folder_has_ranks(self->dir, self->steps.items[--index], &has_files, err));
    *step_end = has_files ? self->steps.items[index] + 1 : 0;
    return RIFFLE_OK;
}

riffle_status select_step_end(const char *dir, uint64_t *step_end, riffle_error *err) {
    search self = {.dir = dir};
    riffle_status status = folder_list_steps(dir, &self.steps, err);
    if (status == RIFFLE_OK)
        status = find_step_end(&self, STEP_NEWEST, step_end, err);
    search_clear(&self);
    return status;
}

/* With no owner file, guesses from what is left whether Riffle ever saved here. A single step's
 * folder with only other files in it does not count: that is a trainer that was killed before its
 * first riffle_save. */
static riffle_status find_traces(const search *self, const char *journal, bool *has_traces,
                                 riffle_error *err) {
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/" JOURNAL_NAME, self->dir));
    const bool has_journal = access(path, F_OK) == 0;
    *has_traces = self->steps.count > 1 || (has_journal && (!journal || self->steps.count > 0));
    if (!*has_traces && self->steps.count == 1)
        return folder_step_is_empty(self->dir, *self->steps.items, has_traces, err);
    return RIFFLE_OK;
}

/* No step has a rank file. That is a fresh start only if no save was ever completed. */
static riffle_status refuse_empty(const search *self, uint64_t step, const char *journal,
                                  riffle_error *err) {
    const char *dir = self->dir;
    bool has_saved = self->owner.saved_generation > 0;
    if (self->owner.generation == 0)
        TRY(find_traces(self, journal, &has_saved, err));
    if (folder_is_of_one_step(dir))
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s is the folder of one step; give the folder above it, and the step", dir);
    if (has_saved)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                    "%s: a run has saved here, but its rank files are gone, as after a purge of "
                    "scratch space; put back any one, or move the folder away to start afresh",
                    dir);
    if (step == STEP_NEWEST)
        return FAIL(err, RIFFLE_ERR_NO_CHECKPOINT, "%s: there is no checkpoint in it", dir);
    return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                "%s: there is no checkpoint of step %" PRIu64
                ", nor of any other; check the folder's name",
                dir, step);
}

/* Sets *position to UINT64_MAX unless the journal shows a later generation than `after`. */
static riffle_status read_rollback(const search *self, const char *journal, const record *after,
                                   uint64_t *position, riffle_error *err) {
    char in_folder[PATH_MAX];
    *position = UINT64_MAX;
    TRY(path_format(in_folder, err, "%s/" JOURNAL_NAME, self->dir));
    const riffle_status status =
        journal_find_later_start(journal ? journal : in_folder, after->generation, position, err);
    return status == RIFFLE_ERR_MEMORY ? status : RIFFLE_OK; /* resuming needs no journal */
}

/* If all checkpoints since a rollback are lost, the steps that it abandoned would pass for newest.
 * This refuses them. */
static riffle_status refuse_abandoned(const search *self, const char *journal, riffle_error *err) {
    const record *best = &self->seen.items->best;
    const owner *owner = &self->owner;
    if (owner->generation > 0 && best->generation >= owner->saved_generation)
        return RIFFLE_OK;
    uint64_t position;
    TRY(read_rollback(self, journal, best, &position, err));
    const uint64_t last_step = owner_is_behind(owner) ? owner->newest_step : STEP_NEWEST;
    if (best->position <= position && best->step <= last_step)
        return RIFFLE_OK;
    error_set(err, RIFFLE_ERR_CHECKPOINT,
              "%s: the run was rolled back, and every checkpoint since is damaged or gone; put one "
              "back, or restore a step by number: ",
              self->dir);
    for (size_t i = 0; i < self->seen.count; i++) {
        const record *other = &self->seen.items[i].best;
        if (other->generation > 0 && other->position <= position && other->step <= last_step) {
            error_append(err, "step %" PRIu64 " keeps the rollback, and ", other->step);
            break;
        }
    }
    error_append(err, "step %" PRIu64 " undoes it", best->step);
    return RIFFLE_ERR_CHECKPOINT;
}

static riffle_status refuse_damaged(const search *self, const step_summary *summary, bool is_named,
                                    riffle_error *err) {
    riffle_error why;
    return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                "%s: every checkpoint file%s is damaged (%s); put back an intact copy of any one, "
                "or %s",
                self->dir, is_named ? " of that step" : "",
                step_explain_damage(self->dir, summary, &why),
                is_named ? "resume from another step" : "move the folder away to start afresh");
}

static riffle_status refuse_rivals(const search *self, const step_summary *summary,
                                   riffle_error *err) {
    const record *one = &summary->best, *other = &summary->rival;
    error_set(err, RIFFLE_ERR_CHECKPOINT, "%s: ranks %d and %d saved ", self->dir, one->rank,
              other->rank);
    if (one->position != other->position)
        error_append(err, "samples %" PRIu64 " and %" PRIu64, one->position, other->position);
    else
        error_append(err, "different streams");
    error_append(err,
                 " as step %" PRIu64 "; save after the same calls on every rank. Restore another "
                 "step by number, or remove the files that are wrong",
                 one->step);
    return RIFFLE_ERR_CHECKPOINT;
}

static riffle_status note_damage(const search *self, const step_summary *damaged,
                                 const record *chosen, selection *out, riffle_error *err) {
    riffle_error why;
    if (damaged->damaged == 0 || out->notices.count >= NOTICES_MAX)
        return RIFFLE_OK;
    return string_list_add(
        &out->notices, err,
        "passed over a damaged checkpoint (%s); using rank %d's file of step %" PRIu64,
        step_explain_damage(self->dir, damaged, &why), chosen->rank, chosen->step);
}

static riffle_status note_what_was_passed(const search *self, bool is_named, selection *out,
                                          riffle_error *err) {
    const uint64_t step = out->chosen.step, highest = out->view.step_end - 1;
    bool has_intact_above = is_named;
    uint64_t last_noted = step;
    for (size_t i = 0; i < self->seen.count && !is_named; i++) {
        const step_summary *other = &self->seen.items[i];
        has_intact_above |= other->best.step > step && other->best.generation > 0;
        /* A damaged file of any step may have been of a later generation. */
        if (other->best.step != step && other->best.step != last_noted)
            TRY(note_damage(self, other, &out->chosen, out, err));
        last_noted = other->best.step;
    }
    const uint64_t highest_folder = self->steps.items[self->steps.count - 1];
    if (highest_folder > highest && !is_named)
        TRY(string_list_add(&out->notices, err,
                            "resuming from step %" PRIu64 ": %s/step-%" PRIu64 " has no rank file, "
                            "as after a kill in mid-save, or a purge",
                            step, self->dir, highest_folder));
    if (highest <= step || !has_intact_above)
        return RIFFLE_OK;
    return string_list_add(&out->notices, err,
                           "resuming from step %" PRIu64 ", though %s holds steps up to %" PRIu64
                           "; %s",
                           step, self->dir, highest,
                           step == out->newest_step ? "they are left from before a rollback"
                                                    : "a save there will make this a rollback");
}

static riffle_status read_chosen(const search *self, uint64_t step, bool is_named, selection *out,
                                 riffle_error *err) {
    step_summary summary;
    TRY(step_summarise(self->dir, step, STEP_FILES_READ, &summary, err));
    if (summary.files == 0)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                    "%s: there is no checkpoint of step %" PRIu64
                    "; the newest is of step %" PRIu64,
                    self->dir, step, out->newest_step);
    if (summary.best.generation == 0)
        return refuse_damaged(self, &summary, is_named, err);
    if (summary.rival.generation > 0)
        return refuse_rivals(self, &summary, err);
    TRY(folder_read(self->dir, step, (uint64_t)summary.best.rank, &out->chosen, err));
    out->view.resumed_end = step + 1;
    out->view.saved_generation = max_u64(best_generation(self), summary.best.generation);
    out->top_generation = max_u64(out->view.saved_generation, self->owner.generation);
    TRY(note_damage(self, &summary, &out->chosen, out, err));
    return note_what_was_passed(self, is_named, out, err);
}

/* For a named step in a folder with an owner: the newest, by the steps' names alone. */
static riffle_status name_newest(const search *self, selection *out, riffle_error *err) {
    uint64_t end = 0;
    if (owner_is_behind(&self->owner))
        TRY(find_step_end(self, self->owner.newest_step, &end, err));
    out->newest_step = (end > 0 ? end : out->view.step_end) - 1;
    return RIFFLE_OK;
}

static riffle_status choose(search *self, uint64_t step, const char *journal, selection *out,
                            riffle_error *err) {
    const bool is_named = step != STEP_NEWEST;
    TRY(folder_list_steps(self->dir, &self->steps, err));
    TRY(owner_read(self->dir, &self->owner, err));
    out->view.owner = self->owner;
    TRY(find_step_end(self, STEP_NEWEST, &out->view.step_end, err));
    if (out->view.step_end == 0)
        return refuse_empty(self, step, journal, err);
    /* A rollback that was killed before its first save does not count. The owner file cannot tell,
     * so the rank files must be read. */
    const owner *owner = &self->owner;
    const bool is_in_doubt = owner_is_behind(owner) && owner->saved_generation < owner->generation;
    if (is_named && owner->generation > 0 && !is_in_doubt) {
        TRY(name_newest(self, out, err));
        return read_chosen(self, step, true, out, err);
    }
    TRY(find_newest(self, STEP_FILES_READ, err));
    if (self->seen.count == 0)
        return refuse_empty(self, step, journal, err);
    out->newest_step = self->seen.items->best.step;
    if (!is_named && best_generation(self) > 0)
        TRY(refuse_abandoned(self, journal, err));
    return read_chosen(self, is_named ? step : out->newest_step, is_named, out, err);
}

riffle_status select_checkpoint(const char *dir, uint64_t step, const char *journal, selection *out,
                                riffle_error *err) {
    search self = {.dir = dir};
    const riffle_status status = choose(&self, step, journal, out, err);
    search_clear(&self);
    return status;
}
