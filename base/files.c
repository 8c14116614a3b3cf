#include "base/files.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/watchdog.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

riffle_status path_format(char path[PATH_MAX], riffle_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(path, PATH_MAX, format, args);
    va_end(args);
    if (length >= PATH_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE, "%.100s...: a path must be shorter than %d bytes", path,
                    PATH_MAX);
    return RIFFLE_OK;
}

riffle_status path_absolute(const char *path, char out[PATH_MAX], riffle_error *err) {
    if (path[0] == '/')
        return path_format(out, err, "%s", path);
    char here[PATH_MAX];
    if (!getcwd(here, sizeof here))
        return FAIL_ERRNO(err, "%s: cannot find the working folder", path);
    return path_format(out, err, "%s/%s", here, path);
}

void path_parent(const char *path, char out[PATH_MAX]) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    snprintf(out, PATH_MAX, "%s", dirname(copy));
}

bool path_is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

enum { TRIES_MAX = 5, INTERRUPTIONS_MAX = 1000 };

static _Thread_local uint64_t retries;

uint64_t file_retry_count(void) {
    return retries;
}

bool file_should_retry(int tries) {
    const int code = error_errno();
    if (tries >= TRIES_MAX || (code != EINTR && code != ESTALE && code != EIO))
        return false;
    clock_sleep(MILLISECOND << 2 * tries); /* a third of a second in all */
    retries++;
    return true;
}

bool file_has_vanished(riffle_status status) {
    return status == RIFFLE_ERR_IO && (error_errno() == ENOENT || error_errno() == ESTALE);
}

riffle_status file_read_at(int fd, const char *path, void *buffer, size_t bytes, uint64_t offset,
                           riffle_error *err) {
    const char *name = path ? path : "", *colon = path ? ": " : "";
    int interruptions = 0;
    for (size_t done = 0; done < bytes;) {
        const uint64_t at = offset + done;
        const ssize_t got = pread(fd, (char *)buffer + done, bytes - done, (off_t)at);
        if (got < 0 && errno == EINTR && ++interruptions < INTERRUPTIONS_MAX) {
            retries++;
            continue;
        }
        if (got < 0)
            return FAIL_ERRNO(err, "%s%scannot read at byte %" PRIu64, name, colon, at);
        if (got == 0)
            return FAIL(err, RIFFLE_ERR_DATA,
                        "%s%sthe file was cut short: it has no byte %" PRIu64 "; put it back whole",
                        name, colon, at);
        done += (size_t)got;
    }
    return RIFFLE_OK;
}

riffle_status file_write_at(int fd, const char *path, const void *buffer, size_t bytes,
                            uint64_t offset, riffle_error *err) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)buffer + done, bytes - done, (off_t)(offset + done)));
        if (put < 0)
            return FAIL_ERRNO(err, "%s: cannot write", path);
        done += (size_t)put;
    }
    return RIFFLE_OK;
}

riffle_status file_sync_and_close(int fd, const char *path, riffle_error *err) {
    riffle_status status = RIFFLE_OK;
    if (TEMP_FAILURE_RETRY(fsync(fd)) != 0)
        status = FAIL_ERRNO(err, "%s: cannot flush to the disk", path);
    if (close(fd) != 0 && status == RIFFLE_OK)
        status = FAIL_ERRNO(err, "%s: cannot write", path);
    return status;
}

typedef ARRAY_OF(char) byte_array;

static riffle_status read_to_end(int fd, const char *path, size_t limit, byte_array *content,
                                 riffle_error *err) {
    while (content->count <= limit) {
        TRY(ARRAY_RESERVE(content, content->count + 4 * KIB, err));
        char *end = content->items + content->count;
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, content->capacity - content->count));
        if (got < 0)
            return FAIL_ERRNO(err, "%s: cannot read", path);
        if (got == 0) {
            *end = '\0';
            return RIFFLE_OK;
        }
        content->count += (size_t)got;
    }
    return FAIL(err, RIFFLE_ERR_DATA, "%s: larger than the limit of %zu MiB; is it the right file?",
                path, (size_t)(limit / MIB));
}

static riffle_status read_start(int fd, const char *path, size_t limit, byte_array *content,
                                riffle_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return FAIL_ERRNO(err, "%s: cannot read", path);
    const size_t bytes = min_u64(limit, (uint64_t)info.st_size);
    if (!(content->items = calloc(1, bytes + 1)))
        return FAIL_MEMORY(err);
    content->count = (size_t)info.st_size;
    return file_read_at(fd, path, content->items, bytes, 0, err);
}

static riffle_status read_once(const char *path, size_t limit, unsigned flags, char **text,
                               size_t *bytes, riffle_error *err) {
    watchdog_note(path);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open", path);
    byte_array content = {0};
    const riffle_status status = flags & READ_START ? read_start(fd, path, limit, &content, err)
                                                    : read_to_end(fd, path, limit, &content, err);
    close(fd);
    if (status != RIFFLE_OK) {
        free(content.items);
        return status;
    }
    *text = content.items;
    *bytes = content.count;
    return RIFFLE_OK;
}

static riffle_status read_with_retries(const char *path, size_t limit, unsigned flags, char **text,
                                       size_t *bytes, riffle_error *err) {
    for (int tries = 1;; tries++) {
        const riffle_status status = read_once(path, limit, flags, text, bytes, err);
        if (status == RIFFLE_OK || !file_should_retry(tries))
            return status;
    }
}

riffle_status file_read_whole(const char *path, size_t limit, char **text, size_t *bytes,
                              riffle_error *err) {
    return read_with_retries(path, limit, 0, text, bytes, err);
}

typedef struct whole_file {
    char path[PATH_MAX];
    size_t limit, bytes;
    unsigned flags;
    char *text;
} whole_file;

static riffle_status read_whole(void *context, riffle_error *err) {
    whole_file *file = context;
    watchdog_note(file->path);
    struct stat info;
    const bool is_there = stat(file->path, &info) == 0;
    if (!is_there && errno == ENOENT && (file->flags & READ_MAY_BE_ABSENT))
        return RIFFLE_OK;
    if (is_there && !S_ISREG(info.st_mode) && (file->flags & READ_NO_PIPE))
        return FAIL(err, RIFFLE_ERR_IO, "%s: not a regular file; put one there", file->path);
    if (is_there && !S_ISREG(info.st_mode) && (file->flags & READ_START))
        return RIFFLE_OK;
    return read_with_retries(file->path, file->limit, file->flags, &file->text, &file->bytes, err);
}

riffle_status file_read_with_timeout(const char *path, size_t limit, unsigned flags,
                                     uint64_t timeout, char **text, size_t *bytes,
                                     riffle_error *err) {
    whole_file *file = calloc(1, sizeof *file);
    if (!file)
        return FAIL_MEMORY(err);
    file->limit = limit;
    file->flags = flags;
    snprintf(file->path, sizeof file->path, "%s", path);
    const riffle_status status = watchdog_run(read_whole, file, timeout, err);
    if (status == RIFFLE_ERR_TIMEOUT)
        return status; /* NOLINT(clang-analyzer-unix.Malloc): the stalled thread keeps it */
    *text = file->text;
    *bytes = file->bytes;
    free(file);
    return status;
}

riffle_status folder_make(const char *path, riffle_error *err) {
    int result = mkdir(path, 0777);
    if (result != 0 && errno == ENOENT) {
        char parent[PATH_MAX];
        path_parent(path, parent);
        if (strcmp(parent, path) != 0)
            TRY(folder_make(parent, err));
        result = mkdir(path, 0777);
    }
    if (result != 0 && errno != EEXIST)
        return FAIL_ERRNO(err, "%s: cannot make the folder", path);
    /* Flush it even if another process made it, since that one may not have flushed yet. */
    return folder_sync_entry(path, err);
}

riffle_status folder_sync_entry(const char *path, riffle_error *err) {
    char folder[PATH_MAX];
    path_parent(path, folder);
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open the folder", folder);
    riffle_status status = RIFFLE_OK;
    /* EINVAL: this file system has no flush for folders. */
    if (TEMP_FAILURE_RETRY(fsync(fd)) != 0 && errno != EINVAL)
        status = FAIL_ERRNO(err, "%s: cannot flush to the disk", folder);
    close(fd);
    return status;
}
