/* Spreads the checks that a stream's files are unchanged over its samples. Each is a call to the
 * file system's metadata server, which could not answer one for every sample of a large job.
 *
 * The read-ahead thread calls these, or another while that is idle. It owns nothing: the readers
 * are the engine's. */
#ifndef RUNTIME_ENGINE_FILE_CHECKS_H
#define RUNTIME_ENGINE_FILE_CHECKS_H

#include "runtime/engine/sample_cursor.h"

/* `tokens` is the reader of the samples' tokens, or NULL on a rank that only counts groups. */

void file_checks_begin(const sample_cursor *cursor, corpus_reader *tokens);

/* After the reads of a round that gives this rank `samples`. At the stream's end it checks all. */
riffle_status file_checks_after_round(const sample_cursor *cursor, corpus_reader *tokens,
                                      uint64_t samples, riffle_error *err);

/* Checks every file that was read since its last check. */
riffle_status file_checks_finish(const sample_cursor *cursor, corpus_reader *tokens,
                                 riffle_error *err);

#endif
