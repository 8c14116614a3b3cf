/* Appends the journal's lines on a thread of its own. With no file named, it writes into each
 * checkpoint folder that it is told of, and keeps the lines until there is one. */
#ifndef CKPT_JOURNAL_WRITER_H
#define CKPT_JOURNAL_WRITER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct journal_writer journal_writer;

/* `file` may be NULL. `job` is that of the owner file. */
riffle_status journal_writer_create(const char *file, uint64_t job, journal_writer **out,
                                    riffle_error *err);

/* Accepts NULL. False if a write is stuck: then the scribe is leaked. */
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

/* Waits for the thread, but no longer than `patience`. A failure is kept for journal_writer_wait.
 */
void journal_writer_settle(journal_writer *self, uint64_t patience);

/* Waits for the thread. Fails if lines are not on the disk because their last write failed, once.
 */
riffle_status journal_writer_wait(journal_writer *self, uint64_t timeout, riffle_error *err);

#endif
