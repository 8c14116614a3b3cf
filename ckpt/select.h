/* Decides which checkpoint of a folder a restore takes. A higher generation outranks a higher step,
 * so a rollback outranks the steps that it left behind.
 *
 * With an owner file, the files that are read do not grow with the steps. A folder without one, or
 * whose last generation has no intact file, costs one file of each step. It runs on a watchdog's
 * thread for a restore and on the saver's for a first save, and it writes and keeps nothing. */
#ifndef CKPT_SELECT_H
#define CKPT_SELECT_H

#include "ckpt/folder.h"
#include "ckpt/owner.h"

#define STEP_NEWEST UINT64_MAX

/* What a restore saw of a folder, so that the first save can tell whether it has been written to.
 */
typedef struct folder_view {
    owner owner;
    uint64_t step_end;         /* the highest step that has a rank file, plus 1; 0 if none has */
    uint64_t resumed_end;      /* the step that it chose, plus 1; else 0 */
    uint64_t saved_generation; /* the highest of the intact files that it read */
} folder_view;

/* Zeroed is empty. */
typedef struct selection {
    record chosen;
    folder_view view;
    uint64_t top_generation; /* in the whole folder */
    uint64_t newest_step;
    string_list notices; /* of what was passed over */
} selection;

void selection_clear(selection *self);

/* Chooses the best intact file of `step`, or of the newest step that has one. `journal` is the
 * run's file, or NULL for the one in the folder. `view` is set for RIFFLE_ERR_NO_CHECKPOINT too.
 * Clear `out` even after a failure. */
riffle_status select_checkpoint(const char *dir, uint64_t step, const char *journal, selection *out,
                                riffle_error *err);

/* Finds the newest checkpoint, without its state and without the checks of a restore. Its
 * generation is 0 if no file is intact. */
riffle_status select_newest_header(const char *dir, const owner *owner, record *out,
                                   riffle_error *err);

/* The highest step that has a rank file, plus 1; 0 if none has. */
riffle_status select_step_end(const char *dir, uint64_t *step_end, riffle_error *err);

#endif
