/* POSIX file calls that carry on after an interruption or a short transfer, and that set an error
 * which names the file. The rule for retrying a transient fault is here too.
 *
 * Any thread may call these. The only state is each thread's count of retries. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Formats a path, and refuses one that does not fit. */
riffle_status path_format(char path[PATH_MAX], riffle_error *err, const char *format, ...)
    PRINTF_LIKE(3);

/* Joins a relative `path` to the present working folder, so that a later chdir cannot change its
 * meaning. */
riffle_status path_absolute(const char *path, char out[PATH_MAX], riffle_error *err);

/* The folder that holds `path`. */
void path_parent(const char *path, char out[PATH_MAX]);

/* Whether both exist, and lead to one file or folder. */
bool path_is_same_file(const char *a, const char *b);

/* Reads all `bytes`; meeting the end of the file is an error. `path` is for messages, and may be
 * NULL. */
riffle_status file_read_at(int fd, const char *path, void *buffer, size_t bytes, uint64_t offset,
                           riffle_error *err);
riffle_status file_write_at(int fd, const char *path, const void *buffer, size_t bytes,
                            uint64_t offset, riffle_error *err);

/* Call this right after try number `tries` has failed. True if its error_errno is transient (EINTR,
 * ESTALE or EIO) and tries are left; it has then slept a little, and counted the retry. */
bool file_should_retry(int tries);

/* Call this right after a write that ended in `status`. True if it failed because its file, or a
 * folder above it, was removed meanwhile. Such a write is worth FILE_WRITE_ATTEMPTS attempts, each
 * of which begins with folder_make. */
bool file_has_vanished(riffle_status status);
enum { FILE_WRITE_ATTEMPTS = 4 };

/* The retries of this thread so far, those of interrupted reads included. */
uint64_t file_retry_count(void);

/* Flushes to the disk, and closes `fd` either way. */
riffle_status file_sync_and_close(int fd, const char *path, riffle_error *err);

/* Reads a whole file or pipe of at most `limit` bytes, and retries transient faults. The caller
 * frees *text, which ends in NUL. */
riffle_status file_read_whole(const char *path, size_t limit, char **text, size_t *bytes,
                              riffle_error *err);

enum {
    READ_MAY_BE_ABSENT = 1, /* a missing file leaves *text NULL */
    READ_NO_PIPE = 2,       /* refuses all but a regular file */
    /* Reads no more than the first `limit` bytes, and sets *bytes to the size of the whole file.
     * All but a regular file leave *text NULL, since they could not be read again. */
    READ_START = 4
};

/* Runs file_read_whole under a watchdog. It copies its arguments, so the caller has nothing to leak
 * after a timeout. */
riffle_status file_read_with_timeout(const char *path, size_t limit, unsigned flags,
                                     uint64_t timeout, char **text, size_t *bytes,
                                     riffle_error *err);

/* Makes a folder and its missing parents, durably. */
riffle_status folder_make(const char *path, riffle_error *err);

/* Makes the name `path` durable, by flushing the folder that holds it. */
riffle_status folder_sync_entry(const char *path, riffle_error *err);

#endif
