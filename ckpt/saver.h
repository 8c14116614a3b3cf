/* Writes one rank's checkpoints on a thread of its own, so that a save never blocks the training.
 *
 * The trainer's thread makes all calls here. The saver owns that thread, a queue of snapshots, and
 * what it remembers of the folders that it has written to. */
#ifndef CKPT_SAVER_H
#define CKPT_SAVER_H

#include "ckpt/journal_writer.h"
#include "ckpt/select.h"
#include "ckpt/status_writer.h"

#include <stdbool.h>

enum { SAVES_WAITING_MAX = 16 };

typedef struct saver saver;

typedef struct saver_spec {
    int rank;
    writer_set writers;
    uint64_t keep; /* rank 0 prunes to this many steps; 0 never prunes */
    size_t snapshot_bytes;
    /* Runs on the saver's thread, so that a save costs the trainer only a copy. Returns NULL when
     * out of memory. */
    json_t *(*render)(const void *snapshot, const void *context);
    const void *context;
    journal_writer *journal; /* or NULL; flushed before each checkpoint */
    status_writer *status;   /* or NULL; is told of each folder once the job has it */
} saver_spec;

riffle_status saver_create(const saver_spec *spec, saver **out, riffle_error *err);

/* Accepts NULL. False if a write is stuck: then the saver is leaked, and so must `context` be. */
bool saver_destroy(saver *self);

/* What a restore saw of a folder. */
typedef struct restored_folder {
    char dir[PATH_MAX]; /* absolute; empty if there was no such restore */
    folder_view view;
} restored_folder;

/* For the saves from now on. No save may be waiting. */
void saver_note_restore(saver *self, const restored_folder *restored);

typedef struct save_request {
    const char *dir;
    uint64_t run, generation, step; /* see record */
    uint64_t job;                   /* see owner */
    bool only_claims;               /* it takes the folder over, and writes no checkpoint */
    reader_figures reader;
} save_request;

/* Copies the snapshot and returns at once. Reports an earlier save's failure, once; this save is
 * queued all the same. */
riffle_status saver_submit(saver *self, const save_request *request, const void *snapshot,
                           riffle_error *err);

/* Whether no save waits or runs. True for NULL. */
bool saver_is_idle(const saver *self);

/* Waits until all saves are done, or none has finished for `timeout` nanoseconds. Reports an
 * earlier save's failure, once. */
riffle_status saver_wait(saver *self, uint64_t timeout, riffle_error *err);

#endif
