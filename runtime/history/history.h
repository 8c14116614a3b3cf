/* A loader's timeline: the starts, resumes, weights and skips that its streams follow. This module
 * owns the timeline's entries, and hands each new one to the journal's writer.
 *
 * The trainer's thread calls it. The read-ahead thread follows the timeline without a lock, so
 * drain the read-ahead before a call that changes it. */
#ifndef RUNTIME_HISTORY_HISTORY_H
#define RUNTIME_HISTORY_HISTORY_H

#include "ckpt/journal_writer.h"
#include "runtime/history/replay.h"

#include <limits.h>

/* Where a journal may be: in the folder that was restored from, or in the one last saved to. */
typedef enum journal_folder { JOURNAL_RESTORED, JOURNAL_SAVED, JOURNAL_FOLDERS } journal_folder;

/* Zeroed is empty. */
typedef struct history {
    catalog *catalog;
    timeline run;
    uint64_t edition; /* goes up with each change of `run` */
    entry_list owned;
    entry *replayed_state; /* under a replay, the restored state, whose weights streams point at */
    run_state settings;    /* today's, at position 0 */
    uint64_t start_id;     /* of the journal's line for that state */

    /* Each may be empty. If `is_named`, the first is the file of the `journal` setting. */
    char journals[JOURNAL_FOLDERS][PATH_MAX];
    bool is_named;
    /* These two matter only until a restore, which needs no journal; see history_open.h. */
    uint64_t unread_bytes; /* of the named journal */
    riffle_error refusal;  /* why a fresh start cannot use it */

    /* Only on the rank that writes the journal. */
    journal_writer *journal_writer;
    json_t *exported_settings; /* see config_export_sources */
    uint64_t slurm_job, ranks; /* of this job, for each line's stamp */
    const entry *unwritten;    /* a start or resume is written only once the loader is used */
} history;

/* The journal's writer must have been destroyed. */
void history_clear(history *self);

/* Refuses weights that do not fit the sources that take part after `last`. */
riffle_status history_check_weights(const history *self, const change *last,
                                    const weight_list *weights, riffle_error *err);

/* A change is made in two steps, so that the ranks can agree in between. These two make its entry,
 * and change nothing. The caller adds or destroys it. */

/* For weights or a skip after `last`. Takes over what `request` owns. */
riffle_status history_propose_change(const history *self, const change *last, event *request,
                                     entry **out, riffle_error *err);

/* Before a resume from `saved`: reads what tells whether its sources have only grown. Collective
 * over `ranks`. A rank that has no state passes that failure as `status`, and then all fail. */
riffle_status history_read_prefixes(history *self, riffle_status status, const run_state *saved,
                                    communicator *ranks, riffle_error *err);

/* `saved` is a checkpoint's state. */
riffle_status history_propose_resume(const history *self, const run_state *saved,
                                     const notifier *notices, entry **out, riffle_error *err);

/* These two set *next to NULL once they have taken it over. */

/* Puts it after `last`, in place of all that came there. */
riffle_status history_add_change(history *self, const change *last, entry **next,
                                 riffle_error *err);

/* Puts it after its parent if the timeline has that, and else in place of the whole timeline.
 * `start`, unless NULL, gets the state with which it begins. */
riffle_status history_add_segment(history *self, entry **next, stream_state *start,
                                  riffle_error *err);

/* Whether many changes have piled up by `last`, and a journal has them. */
bool history_needs_summary(const history *self, const change *last);

/* Right after a change, with the stream `at` it. Replaces the timeline with one segment, and makes
 * `at` point into that. */
riffle_status history_summarise(history *self, stream_state *at, riffle_error *err);

/* Frees the entries that have left the timeline. No stream or snapshot may point at them. */
void history_collect(history *self);

/* Queues the line of the entry that was added last, unless that has been done. */
riffle_status history_write(history *self, uint64_t generation, riffle_error *err);

/* How long the trainer may wait for a write that it can do without. A stalled disk must not stop
 * the training, nor make other ranks time out. */
uint64_t history_short_timeout(const history *self);

/* Waits that long for the queued lines to reach the disk. Otherwise a kill could leave a checkpoint
 * of another rank that follows from a line which the journal never got. */
void history_await_writes(history *self);

/* Notes a checkpoint folder, as a place to look for the journal. */
void history_note_folder(history *self, journal_folder which, const char *dir);

/* Extends the timeline back to `position` from the journal, or says why it cannot. The journal's
 * writer must be idle. */
riffle_status history_extend_back(history *self, uint64_t position, riffle_error *err);

/* Fails, saying why a stream cannot enter the segment of `last`. */
riffle_status history_explain_block(const history *self, const change *last, riffle_error *err);

#endif
