#include "ckpt/prune.h"

#include "base/arithmetic.h"
#include "ckpt/step.h"

#include <stdlib.h>
#include <string.h>

/* To be sure that what stays can be restored, the newest steps are read until so many prove intact.
 * Then some more are listed, since a step's folder may hold only the trainer's files. If all of
 * those have rank files, the rest are trusted by their names. */
enum { INTACT_STEPS_WANTED = 4, STEPS_READ_MAX = 16, STEPS_LISTED_MAX = 32 };

/* So many steps in a row with no rank file are taken for the part that was pruned earlier. */
enum { PRUNED_STEPS_IN_A_ROW = 16 };

/* Other ranks can add steps too, so the folder is listed again, the less often the larger it is. */
enum { NAMES_LISTED_PER_SAVE = 64 };

/* Sets *earlier to the number of steps before `step`. */
static riffle_status note_step(pruner *self, const char *dir, uint64_t step, size_t *earlier,
                               riffle_error *err) {
    number_list *steps = &self->steps;
    if (self->saves_until_listing == 0) {
        steps->count = 0;
        TRY(folder_list_steps(dir, steps, err));
        self->saves_until_listing = steps->count / NAMES_LISTED_PER_SAVE;
    } else {
        self->saves_until_listing--;
    }
    size_t at = steps->count;
    while (at > 0 && steps->items[at - 1] >= step)
        at--;
    *earlier = at;
    if (at < steps->count && steps->items[at] == step)
        return RIFFLE_OK;
    TRY(ARRAY_RESERVE(steps, steps->count + 1, err));
    memmove(steps->items + at + 1, steps->items + at, (steps->count++ - at) * sizeof step);
    steps->items[at] = step;
    return RIFFLE_OK;
}

static void forget(number_list *steps, size_t first, size_t end) {
    memmove(steps->items + first, steps->items + end, (steps->count - end) * sizeof(uint64_t));
    steps->count -= end - first;
}

typedef ARRAY_OF(step_summary) summary_list;

/* Reads the steps before number *index of the list, newest first, and lowers *index past them.
 * After a rollback the run's own steps may lie below many that it left behind. Those are about to
 * be removed, so reading them too at most doubles the work. */
static riffle_status read_newest(const pruner *self, const char *dir, const record *saved,
                                 size_t *index, uint64_t quota, summary_list *read,
                                 riffle_error *err) {
    const size_t most = STEPS_READ_MAX + (self->follows_rollback ? 2 * (*index - quota) : 0);
    uint64_t wanted = self->follows_rollback ? quota : min_u64(quota, INTACT_STEPS_WANTED);
    while (wanted > 0 && *index > 0 && read->count < most) {
        step_summary summary;
        TRY(step_summarise(dir, self->steps.items[--*index], 1, &summary, err));
        TRY(ARRAY_PUSH(read, summary, err));
        wanted -= summary.best.generation == saved->generation;
    }
    if (read->count > 1)
        qsort(read->items, read->count, sizeof *read->items, step_compare_best_first);
    return RIFFLE_OK;
}

/* Keeps the best of the steps that were read, up to *quota, and takes them off that. */
static riffle_status prune_read(number_list *steps, const char *dir, const summary_list *read,
                                uint64_t *quota, riffle_error *err) {
    for (size_t i = 0; i < read->count; i++) {
        const step_summary *old = &read->items[i];
        const bool is_intact = old->best.generation > 0;
        if (is_intact && *quota > 0) {
            --*quota;
        } else if (is_intact || !old->is_unreadable) {
            TRY(folder_remove_step(dir, old->best.step, err));
            const uint64_t *found = bsearch(&old->best.step, steps->items, steps->count,
                                            sizeof *steps->items, by_rising_u64);
            forget(steps, (size_t)(found - steps->items), (size_t)(found - steps->items) + 1);
        }
    }
    return RIFFLE_OK;
}

/* Removes the first `end` steps of the list. The oldest go first, so that a kill leaves no gap. */
static riffle_status prune_oldest(number_list *steps, const char *dir, size_t end,
                                  riffle_error *err) {
    size_t first = end;
    for (int in_a_row = 0; first > 0 && in_a_row < PRUNED_STEPS_IN_A_ROW;) {
        bool has_ranks;
        TRY(folder_has_ranks(dir, steps->items[--first], &has_ranks, err));
        in_a_row = has_ranks ? 0 : in_a_row + 1;
    }
    for (size_t i = first; i < end; i++)
        TRY(folder_remove_step(dir, steps->items[i], err));
    forget(steps, 0, end);
    return RIFFLE_OK;
}

riffle_status prune_folder(pruner *self, const char *dir, const record *saved, uint64_t keep,
                           riffle_error *err) {
    size_t index;
    uint64_t quota = keep - 1;
    TRY(note_step(self, dir, saved->step, &index, err));
    if (index <= quota)
        return RIFFLE_OK;
    summary_list read = {0};
    riffle_status status = read_newest(self, dir, saved, &index, quota, &read, err);
    if (status == RIFFLE_OK)
        status = prune_read(&self->steps, dir, &read, &quota, err);
    free(read.items);
    TRY(status);
    bool has_gaps = false;
    for (int listed = 0; (has_gaps || listed < STEPS_LISTED_MAX) && quota > 0 && index > quota;
         listed++) {
        bool has_ranks;
        TRY(folder_has_ranks(dir, self->steps.items[--index], &has_ranks, err));
        has_gaps |= !has_ranks;
        quota -= has_ranks;
    }
    return index > quota ? prune_oldest(&self->steps, dir, index - quota, err) : RIFFLE_OK;
}

riffle_status prune_late_save(const char *dir, const record *late, uint64_t keep, bool *is_passed,
                              riffle_error *err) {
    number_list steps = {0};
    riffle_status status = folder_list_steps(dir, &steps, err);
    uint64_t newer = 0, others = 0;
    for (size_t i = 0; i < steps.count && status == RIFFLE_OK; i++) {
        if (steps.items[i] <= late->step || newer == keep || others == STEPS_READ_MAX)
            continue;
        step_summary later;
        status = step_summarise(dir, steps.items[i], 1, &later, err);
        const bool is_newer = later.best.generation >= late->generation;
        newer += is_newer;
        others += !is_newer;
        *is_passed |= is_newer || later.best.generation == 0;
    }
    free(steps.items);
    TRY(status);
    return newer >= keep ? folder_remove_step(dir, late->step, err) : RIFFLE_OK;
}
