/* The inside of a riffle_loader. Each file of this folder holds some of the public calls, and only
 * they see this struct. All of them run on the trainer's thread.
 *
 * The loader owns every part below, and four threads of its own: the read-ahead thread, the
 * saver's, and on rank 0 the journal writer's and the status writer's. */
#ifndef RUNTIME_LOADER_LOADER_H
#define RUNTIME_LOADER_LOADER_H

#include "ckpt/saver.h"
#include "io/checks/corpus_notices.h"
#include "runtime/engine/read_ahead.h"
#include "runtime/history/history.h"
#include "runtime/loader/control_file.h"
#include "runtime/loader/stream_cursor.h"
#include "runtime/mpi/slow_readers.h"
#include "runtime/output/output.h"
#include "runtime/trace/tracer.h"

/* All that a checkpoint is made from, in one piece for the saver to copy. */
typedef struct snapshot {
    uint64_t control;
    uint64_t state[]; /* a stream_state */
} snapshot;

/* This rank's totals at one time. */
typedef struct news_mark {
    uint64_t time, batches, waited, reading, bytes;
} news_mark;

/* What news.c keeps. */
typedef struct news {
    status_writer *writer;          /* only on rank 0, and not for an evaluation or a replay */
    struct news_snapshot *snapshot; /* the last that was posted */
    uint64_t next_post;             /* the time; 0 until the job has named a folder */
    uint64_t posted_position;
    news_mark older, newer; /* zeroed until the first batch */
    host_name host;
    uint64_t syncs;
    slow_readers readers; /* as the last gathering found them */
    time_t readers_time;
} news;

struct riffle_loader {
    communicator *job_comm; /* all ranks that opened it together */
    /* The ranks that must make each call together. Under the direct engine, that is this rank alone
     * once the loader is open, and otherwise it is `job_comm`. */
    communicator *stream_comm;
    bool is_collective;
    notifier own_notices; /* for what concerns this rank alone */
    notifier job_notices; /* for what all ranks learn alike, so silent on all but rank 0 */
    catalog catalog;
    history history;
    rank_place rank_place;
    json_t *settings; /* kept for riffle_connect to compare, if the loader was opened on its own */

    stream_cursor *cursor;
    const stream *stream; /* the cursor's, to look at */
    engine *engine;
    read_ahead *read_ahead;
    output output;
    const read_round *round; /* that batches are being taken from */
    size_t next_group_count; /* the first of its group counts that the cursor has not used */
    control_file control;
    tracer tracer; /* prepared by the first show or locate */

    uint64_t batches, padding, excluded, unlabelled; /* for riffle_stats */
    bool *reported_exhausted;                        /* by source */
    read_notices_given told;
    bool is_in_use, has_noted_progress; /* since it was opened or restored */

    saver *saver;             /* NULL on a rank that is not among the `writers` */
    snapshot *scratch;        /* room for a state that must outlast a move of the cursor */
    uint64_t run, generation; /* see ckpt/record.h */
    uint64_t job_id;          /* see ckpt/owner.h */
    /* What the last riffle_restore found in its folder. */
    uint64_t restored_step, newest_step;
    owner restored_owner;
    news news;
};

#define SAME_SETTINGS_ADVICE "give every rank the same settings"

/* How many samples one riffle_next takes from the stream, over all replicas. */
static inline uint64_t loader_call_samples(const riffle_loader *self) {
    return self->catalog.job.batch * (uint64_t)self->rank_place.at.replicas;
}

/* A stage that does not load knows the position only if it calls riffle_next all the same. */
static inline bool loader_knows_position(const riffle_loader *self) {
    return self->rank_place.loads || self->batches > 0;
}

static inline size_t loader_snapshot_bytes(const riffle_loader *self) {
    return sizeof(snapshot) + stream_state_bytes(&self->catalog.spec);
}

void loader_take_snapshot(riffle_loader *self, snapshot *out);

/* A checkpoint's `state`, or NULL when out of memory. The saver's thread and the status writer's
 * call this too, since the catalog and the timeline's entries do not change. */
json_t *loader_render_snapshot(const void *copy, const void *loader);

/* Copies the cursor's state into `scratch`, and returns the copy. */
stream_state *loader_copy_state(riffle_loader *self);

/* The cursor's group_counter, with the loader as its context. The read-ahead thread has counted the
 * samples of each group of documents already, so this only looks them up in the round. */
riffle_status loader_count_group(void *context, uint32_t source, sample_index *group,
                                 riffle_error *err);

/* Before anything that looks at the timeline's future. If the loader has not been restored, this
 * makes it follow its named journal, or fails if that is another run's. */
riffle_status loader_follow_journal(riffle_loader *self, riffle_error *err);

/* That, and before anything that the journal must know of, it writes the start or the resume. */
riffle_status loader_begin_use(riffle_loader *self, riffle_error *err);

/* After the cursor has jumped or the timeline has changed: drops what was read ahead, and reads on
 * from the cursor. */
riffle_status loader_restart_read_ahead(riffle_loader *self, riffle_error *err);

/* Makes the timeline reach back to `position`, from the journal if need be. */
riffle_status loader_extend_timeline(riffle_loader *self, uint64_t position, riffle_error *err);

/* Takes the stream forward to `position`, or until it stops, and reads on from there. */
riffle_status loader_fast_forward(riffle_loader *self, uint64_t position, riffle_error *err);

/* Collective over `ranks`. A rank that could not get its `weights` passes that failure as `status`,
 * and then all fail. */
riffle_status loader_set_weights(riffle_loader *self, communicator *ranks, riffle_status status,
                                 const weight_list *weights, bool *changed, riffle_error *err);

/* Makes a communicator from the collective functions that a caller gave. */
riffle_status loader_make_comm(const riffle_collectives *ranks, uint64_t timeout,
                               communicator **out, riffle_error *err);

/* Collective over `ranks`. Agrees on `status`, checks that all stand at one place in one stream,
 * and replaces each of up to 3 `values` with its maximum. */
riffle_status loader_check_in_step(const riffle_loader *self, communicator *ranks,
                                   riffle_status status, uint64_t *values, size_t count,
                                   riffle_error *err);

/* For a loader of one rank. Finds the checkpoint as riffle_restore would with that `journal`, which
 * may be NULL, and reads what a resume from it needs. The loader's stream stays as it is. *step
 * becomes the one found. Clear `out` even after a failure. */
riffle_status loader_read_checkpoint(riffle_loader *self, const char *dir, const char *journal,
                                     uint64_t *step, run_state *out, riffle_error *err);

/* Starts the saver, on a rank that is among the `writers`, or on any rank if `is_forced`. */
riffle_status loader_start_saver(riffle_loader *self, bool is_forced, riffle_error *err);

/* Refuses an empty name, and any folder for an evaluation. */
riffle_status loader_check_folder(const riffle_loader *self, const char *dir, riffle_error *err);

/* The status file, in news.c. Of these calls only news_gather involves other ranks, and only
 * news_flush and news_note_close wait, for a few seconds at most. */

riffle_status news_start(riffle_loader *self, riffle_error *err);

/* Before a save or a claim is queued. The news is written once the saver has the folder. */
void news_note_save(riffle_loader *self, uint64_t step);
void news_note_restore(riffle_loader *self, uint64_t step);

/* After each riffle_next and riffle_sync. Posts the news if that is due, or the job has stopped. */
void news_note_outcome(riffle_loader *self, riffle_status status, const riffle_error *err);

/* Brings the file up to date, and waits for that. */
void news_flush(riffle_loader *self);
void news_note_close(riffle_loader *self, riffle_status status, const riffle_error *err);

/* Whether entries that have left the timeline may be freed, as no snapshot points at them. */
bool news_release_timeline(riffle_loader *self);

reader_figures news_own_figures(riffle_loader *self);

/* Whether this riffle_sync is one that gathers. That follows from their count, never from time. */
bool news_count_sync(riffle_loader *self);

/* Collective over `ranks`. Finds the slowest readers. */
riffle_status news_gather(riffle_loader *self, communicator *ranks, riffle_error *err);

/* The last step of a public call. It puts this rank's number into an error, unless the error came
 * from another rank. */
riffle_status loader_tag_rank(const riffle_loader *self, riffle_status status, riffle_error *err);

#endif
