/* A loader's timeline, and its traffic with the journal. For the trainer's thread, and what changes
 * the timeline only while the reading thread rests. */
#ifndef RUNTIME_HISTORY_HISTORY_H
#define RUNTIME_HISTORY_HISTORY_H

#include "ckpt/journal_writer.h"
#include "runtime/history/change.h"

#include <limits.h>

enum { JOURNAL_RESTORED, JOURNAL_SAVED, JOURNAL_PLACES };

/* Zeroed is empty. */
typedef struct history {
    const catalog *catalog;
    timeline run;
    uint64_t edition; /* goes up with each change of `run` */
    ARRAY_OF(entry *) owned;
    entry *borrowed;   /* under a replay, the restored state whose weights the streams point at */
    char *fresh;       /* the settings' state at position 0, as JSON text */
    uint64_t start_id; /* of the journal's line for that state */

    /* The file of the `journal` setting, or else the checkpoint folders' files; each may be empty.
     */
    char journals[JOURNAL_PLACES][PATH_MAX];
    bool is_named;
    /* Only on the rank that writes. */
    journal_writer *journal_writer;
    char *sources;     /* see config_export_sources */
    json_t *unwritten; /* the line of a start or resume, until the loader is used */
    /* Why the loader must be restored before it is used: the journal is another run's. */
    riffle_error refusal;
} history;

/* Collective. Opens the catalog too, since a journal may add sources to it. The timeline is the
 * journal's if that is to be followed. `writer` is the job's id on the rank that writes the
 * journal, and 0 on the others. Clear both even after a failure. */
riffle_status history_open(history *self, catalog *catalog, const riffle_config *config,
                           communicator *comm, uint64_t writer, riffle_error *err);

/* The scribe must have been destroyed. */
void history_clear(history *self);

/* A line of the journal that has not taken effect. Zeroed is none. */
typedef struct proposal {
    json_t *line;
    entry *entry;
    entry *origin; /* of a segment whose last real change is earlier */
} proposal;

void proposal_clear(proposal *self);

/* These three change nothing. Clear `out` even after a failure. */

/* `event` is consumed, and is NULL when out of memory. */
riffle_status history_propose(const history *self, const change *last, json_t *event, proposal *out,
                              riffle_error *err);

/* `saved` is a checkpoint's state. */
riffle_status history_propose_resume(const history *self, const json_t *saved,
                                     const notifier *notices, proposal *out, riffle_error *err);

/* Once many changes have piled up: a segment that stands in for them. Else it proposes nothing. */
riffle_status history_propose_summary(const history *self, const stream_state *at, proposal *out,
                                      riffle_error *err);

/* Puts the proposal after `last`, in place of all that came there. For a segment, `last` is NULL:
 * it follows its parent if that is known and `keeps_past`, and `state` gets its start. */
riffle_status history_adopt(history *self, proposal *next, const change *last, bool keeps_past,
                            stream_state *state, riffle_error *err);

/* Before a loader's first use since it was opened or restored, and after each change. */
riffle_status history_write(history *self, uint64_t generation, riffle_error *err);

/* How long the trainer may wait for a write that it can do without. A stalled disk must not stop
 * the training, nor make other ranks time out. */
uint64_t history_patience(const history *self);

/* Gives written lines a little while to reach the disk. Else a kill could leave another rank's
 * checkpoint that follows from a line which the journal never got. */
void history_settle(history *self);

/* Frees the entries that have left the timeline. No stream or snapshot may point at them. */
void history_collect(history *self);

/* Notes a checkpoint folder, as a place to look for the journal. */
void history_note_folder(history *self, int place, const char *dir);

/* Extends the timeline back to `position` from the journal, or says why it cannot. */
riffle_status history_reach_back(history *self, uint64_t position, riffle_error *err);

/* Why a stream cannot enter the segment of `last`. */
riffle_status history_explain_block(const history *self, const change *last, riffle_error *err);

/* What a checkpoint's state says of its place in the journal. */
json_t *history_cite(const change *last);

#endif
