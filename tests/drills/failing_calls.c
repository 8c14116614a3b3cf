#include "tests/drills/failing_calls.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>

static atomic_long remaining;
static atomic_int counts_jansson;
static const char *_Atomic struck;
static _Thread_local bool is_in_text;

static bool strikes_kind(int of_jansson, const char *name, int code) {
    if (of_jansson != counts_jansson || remaining <= 0 || --remaining != 0)
        return false;
    struck = name;
    errno = code;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier,cert-dcl*) */
#define WRAP(type, name, failure, code, parameters, arguments)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return strikes_kind(false, #name, code) ? (failure) : __real_##name arguments;             \
    }

WRAP(void *, malloc, NULL, ENOMEM, (size_t n), (n))
WRAP(void *, calloc, NULL, ENOMEM, (size_t n, size_t size), (n, size))
WRAP(void *, aligned_alloc, NULL, ENOMEM, (size_t to, size_t n), (to, n))
WRAP(void *, reallocarray, NULL, ENOMEM, (void *old, size_t n, size_t size), (old, n, size))
WRAP(char *, strdup, NULL, ENOMEM, (const char *text), (text))
WRAP(int, vasprintf, -1, ENOMEM, (char **out, const char *form, va_list rest), (out, form, rest))
WRAP(int, pthread_create, EAGAIN, EAGAIN,
     (pthread_t * out, const pthread_attr_t *how, void *(*run)(void *), void *context),
     (out, how, run, context))
WRAP(int, glob, GLOB_NOSPACE, ENOMEM,
     (const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out),
     (pattern, flags, on_error, out))
WRAP(int, scandir, -1, EMFILE, (const char *path, struct dirent ***out, void *keep, void *order),
     (path, out, keep, order))
WRAP(int, open, -1, EACCES, (const char *path, int flags, int mode), (path, flags, mode))
WRAP(int, stat, -1, EACCES, (const char *path, struct stat *out), (path, out))
WRAP(int, lstat, -1, EACCES, (const char *path, struct stat *out), (path, out))
WRAP(int, fstat, -1, EOVERFLOW, (int fd, struct stat *out), (fd, out))
WRAP(char *, getcwd, NULL, EACCES, (char *out, size_t n), (out, n))
WRAP(ssize_t, read, -1, ENXIO, (int fd, void *to, size_t n), (fd, to, n))
WRAP(ssize_t, pread, -1, ENXIO, (int fd, void *to, size_t n, off_t at), (fd, to, n, at))
WRAP(ssize_t, preadv2, -1, ENXIO, (int fd, const struct iovec *to, int n, off_t at, int flags),
     (fd, to, n, at, flags))
WRAP(ssize_t, pwrite, -1, ENOSPC, (int fd, const void *from, size_t n, off_t at), (fd, from, n, at))
WRAP(int, mkdir, -1, EROFS, (const char *path, mode_t mode), (path, mode))
WRAP(int, rename, -1, ENOSPC, (const char *from, const char *to), (from, to))
WRAP(int, unlink, -1, EROFS, (const char *path), (path))

/* This flushes nothing: no test cuts the power, and flushes would take most of the time. */
int __wrap_fsync(int fd) {
    (void)fd;
    return strikes_kind(false, "fsync", EIO) ? -1 : 0;
}

int __wrap_asprintf(char **out, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    const int length = __wrap_vasprintf(out, format, rest);
    va_end(rest);
    return length;
}

/* jansson 2.14 drops characters when a buffer of its parser or printer cannot grow. So these fail
 * as a whole, the way they do when their first allocation fails. */
#define WRAP_TEXT(type, name, on_failure, parameters, arguments)                                   \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        if (strikes_kind(false, #name, ENOMEM))                                                    \
            return (on_failure), NULL;                                                             \
        is_in_text = true;                                                                         \
        type made = __real_##name arguments;                                                       \
        is_in_text = false;                                                                        \
        return made;                                                                               \
    }

static void give_no_reason(json_error_t *why) {
    if (why)
        *why = (json_error_t){0};
}

WRAP_TEXT(json_t *, json_loads, give_no_reason(why),
          (const char *text, size_t flags, json_error_t *why), (text, flags, why))
WRAP_TEXT(json_t *, json_loadb, give_no_reason(why),
          (const char *text, size_t n, size_t flags, json_error_t *why), (text, n, flags, why))
WRAP_TEXT(char *, json_dumps, (void)0, (const json_t *value, size_t flags), (value, flags))

static void *allocate_for_jansson(size_t bytes) {
    return !is_in_text && strikes_kind(true, "jansson", ENOMEM) ? NULL : __real_malloc(bytes);
}
/* NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier,cert-dcl*) */

void failing_arm(long number, int of_jansson) {
    json_set_alloc_funcs(allocate_for_jansson, free);
    struck = NULL;
    counts_jansson = of_jansson;
    remaining = number;
}

const char *failing_disarm(void) {
    remaining = 0;
    return struck;
}
