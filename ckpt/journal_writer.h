/* Appends the journal's lines on a thread of its own, so that a slow disk does not stop the
 * training. With no file named, it writes into the checkpoint folder that was saved to last.
 *
 * Only rank 0 has one. The trainer's thread calls it, except where said. It owns its thread and the
 * lines, which it keeps so that a new folder's journal can begin with them. */
#ifndef CKPT_JOURNAL_WRITER_H
#define CKPT_JOURNAL_WRITER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct journal_writer journal_writer;

/* Writes the files that the lines refer to, beside the journal at `path`. It is called before the
 * first line goes to each journal, on the writer's thread or the saver's. */
typedef struct journal_attachments {
    riffle_status (*write)(const void *context, const char *path, riffle_error *err);
    const void *context;
} journal_attachments;

/* `file` may be NULL. `job` is that of the owner file. */
riffle_status journal_writer_create(const char *file, uint64_t job, journal_attachments attachments,
                                    journal_writer **out, riffle_error *err);

/* Accepts NULL. False if a write is stuck: then the writer is leaked. */
bool journal_writer_destroy(journal_writer *self);

/* Takes over `line`, which ends in a line break, and returns at once. A line that `stands_alone`
 * holds a whole state, so a journal that is begun later can do without those before it. */
riffle_status journal_writer_add(journal_writer *self, char *line, bool stands_alone,
                                 riffle_error *err);

/* For the saver's thread: makes all lines durable, in the absolute folder `dir` if no file is
 * named. Later lines go there at once. */
riffle_status journal_writer_flush(journal_writer *self, const char *dir, riffle_error *err);

/* Names that folder ahead of the first save. It writes nothing. */
riffle_status journal_writer_use_folder(journal_writer *self, const char *dir, riffle_error *err);

/* Waits for the thread, but no longer than `timeout`. A failure is kept for journal_writer_wait.
 */
void journal_writer_await(journal_writer *self, uint64_t timeout);

/* Waits until all lines are durable. If the last write failed, this reports it, once. */
riffle_status journal_writer_wait(journal_writer *self, uint64_t timeout, riffle_error *err);

#endif
