/* The layout of a checkpoint folder, DIR/step-<step>/rank-<rank>.json: listing, reading, writing
 * and removing its files. The calls block, so they run on the saver's thread or under a watchdog.
 * It keeps nothing. */
#ifndef CKPT_FOLDER_H
#define CKPT_FOLDER_H

#include "base/array.h"
#include "ckpt/record.h"

#include <limits.h>
#include <stdbool.h>
#include <time.h>

typedef ARRAY_OF(uint64_t) number_list;

/* In rising order. A folder that does not exist has none. The caller frees the items. */
riffle_status folder_list_steps(const char *dir, number_list *steps, riffle_error *err);
riffle_status folder_list_ranks(const char *dir, uint64_t step, number_list *ranks,
                                riffle_error *err);

riffle_status folder_has_ranks(const char *dir, uint64_t step, bool *has_ranks, riffle_error *err);

/* Whether the step's folder holds nothing at all. */
riffle_status folder_step_is_empty(const char *dir, uint64_t step, bool *is_empty,
                                   riffle_error *err);

/* Whether rank files lie in `dir` itself. */
bool folder_is_of_one_step(const char *dir);

/* Reads one rank's file; see record_decode. The error names the file. */
riffle_status folder_read(const char *dir, uint64_t step, uint64_t rank, record *out,
                          riffle_error *err);

/* When that file was last written, or the present if it has just been removed. */
time_t folder_time_of(const char *dir, uint64_t step, uint64_t rank);

/* Where a file is written before it gets its final name. */
riffle_status folder_temporary_path(const char *dir, uint64_t step, uint64_t rank,
                                    char path[PATH_MAX], riffle_error *err);

/* Durable once it returns. A reader sees the whole file or none of it. `vanished` says that it
 * failed because the file or its folder was removed meanwhile. */
riffle_status folder_write(const char *dir, const record *content, bool *vanished,
                           riffle_error *err);

/* The same for any text. It makes the file's folder if that is missing. */
riffle_status folder_replace_file(const char *path, const char *temporary, const char *text,
                                  bool *vanished, riffle_error *err);

/* The ranks that write files: rank 0, and others at even distances, which puts them on different
 * nodes. Zeroed is none. */
typedef struct writer_set {
    uint64_t writers, ranks; /* the first is at most the second */
} writer_set;

bool writer_set_has(writer_set self, uint64_t rank);

/* Removes a step's files of all ranks but those. */
riffle_status folder_remove_ranks(const char *dir, uint64_t step, writer_set kept,
                                  riffle_error *err);

/* Removes a step's rank files, and its folder unless the trainer keeps files of its own there. */
riffle_status folder_remove_step(const char *dir, uint64_t step, riffle_error *err);

#endif
