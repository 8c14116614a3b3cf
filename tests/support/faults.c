/* A library that the tests preload into `riffle` or Python, to make a file operation go wrong, or
 * to hold it at a barrier. It runs on the thread that makes the call. Variables control it:
 *
 *   FAULT_CALLS  which calls: read, open, fsync, mkdir, or write (also fsync, rename, unlink,
 * rmdir) FAULT_PATH   only on files whose path contains this FAULT_RANK   only on this rank
 *                the status file is struck only if FAULT_PATH has its whole name
 *   FAULT_BYTES  of the calls of pread, only those for at least so many bytes
 *   FAULT_AFTER  how many such calls pass before the fault strikes
 *   FAULT_TIMES  how many calls it then strikes; all if unset
 *
 *   FAULT        eio, estale, eintr, enoent, enospc, erofs, eacces: the call fails with that errno
 *                stall: the first call never returns
 *                kill, stop: the process gets SIGKILL or SIGSTOP
 *                hold: the call waits until the file FAULT_UNTIL exists
 *                shell: the first call waits for FAULT_COMMAND, and fails if that does
 *                slow: the call takes 3 ms longer, and FAULT_SECONDS more on Riffle's clock
 *                log: the call names its file on stderr
 *
 *   FAULT_MARK   a file that is created when the fault strikes, for the test to wait for
 *   FAULT_CLOCK  a file until whose creation Riffle's clock runs 50 times too slowly, on all ranks.
 *                With the mark here, a short `timeout` cannot expire before the fault. */
#include "tests/support/fake_clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static int error_of(const char *name) {
    static const int codes[] = {ESTALE, EINTR, ENOENT, ENOSPC, EROFS, EACCES, 0};
    static const char *const names[] = {"estale", "eintr", "enoent", "enospc", "erofs", "eacces"};
    for (int i = 0; codes[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return codes[i];
    return EIO;
}

static bool is_set_to(const char *name, const char *value) {
    return strcmp(setting(name), value) == 0;
}

/* mpirun sets both, and srun the second. */
static const char *own_rank(void) {
    return setting(getenv("OMPI_COMM_WORLD_RANK") ? "OMPI_COMM_WORLD_RANK" : "PMIX_RANK");
}

/* Does what FAULT says. Returns whether the call is to fail. */
static bool strike(const char *kind, const char *path, bool is_first) {
    if (getenv("FAULT_MARK"))
        mknod(setting("FAULT_MARK"), S_IFREG | 0666, 0);
    if (is_set_to("FAULT", "log"))
        return dprintf(STDERR_FILENO, "%s by %s: %s\n", kind, own_rank(), path) < 0;
    if (is_set_to("FAULT", "shell")) {
        unsetenv("LD_PRELOAD");
        return is_first && system(setting("FAULT_COMMAND")) != 0;
    }
    if (is_set_to("FAULT", "kill") || is_set_to("FAULT", "stop"))
        return kill(getpid(), is_set_to("FAULT", "kill") ? SIGKILL : SIGSTOP) != 0;
    if (is_set_to("FAULT", "slow")) {
        if (getenv("FAULT_SECONDS"))
            fake_clock_advance(strtod(setting("FAULT_SECONDS"), NULL));
        return usleep(3000) != 0;
    }
    if (is_set_to("FAULT", "hold")) {
        while (access(setting("FAULT_UNTIL"), F_OK) != 0)
            usleep(1000);
        return false;
    }
    if (is_set_to("FAULT", "stall")) {
        if (!is_first)
            return false;
        for (;;)
            pause();
    }
    errno = error_of(setting("FAULT"));
    return true;
}

static bool strikes_path(const char *kind, const char *path) {
    static atomic_long calls;
    /* The status file is written beside all else, and would make the count a matter of timing. */
    if (strstr(path, "status.json") && !strstr(setting("FAULT_PATH"), "status.json"))
        return false;
    if (!is_set_to("FAULT_CALLS", kind) || !strstr(path, setting("FAULT_PATH")) ||
        (getenv("FAULT_RANK") && !is_set_to("FAULT_RANK", own_rank())))
        return false;
    const long number = calls++ - strtol(setting("FAULT_AFTER"), NULL, 10);
    if (number < 0 || (getenv("FAULT_TIMES") && number >= strtol(setting("FAULT_TIMES"), NULL, 10)))
        return false;
    return strike(kind, path, number == 0);
}

static bool strikes_fd(const char *kind, int fd) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strikes_path(kind, path);
}

/* Riffle first tries each read without waiting, which the page cache would serve. For a file whose
 * reads are to be struck, that try fails, as if the file were not cached. */
static bool is_uncached(int fd) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const bool is_target = is_set_to("FAULT_CALLS", "read") &&
                           readlink(link, path, sizeof path - 1) > 0 &&
                           strstr(path, setting("FAULT_PATH"));
    errno = EAGAIN;
    return is_target;
}

static bool strikes_pread(int fd, size_t bytes) {
    return bytes >= strtoul(setting("FAULT_BYTES"), NULL, 10) && strikes_fd("read", fd);
}

/* Files can still be removed from a full disk. */
static bool strikes_removal(const char *path) {
    return !is_set_to("FAULT", "enospc") && strikes_path("write", path);
}

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */
#define WRAP(type, name, parameters, arguments, strikes)                                           \
    __attribute__((visibility("default"))) type name parameters {                                  \
        type(*real) parameters = dlsym(RTLD_NEXT, #name);                                          \
        return (strikes) ? -1 : real arguments;                                                    \
    }

WRAP(ssize_t, pread, (int fd, void *to, size_t n, off_t at), (fd, to, n, at), strikes_pread(fd, n))
WRAP(ssize_t, pread64, (int fd, void *to, size_t n, off_t at), (fd, to, n, at),
     strikes_pread(fd, n))
WRAP(ssize_t, preadv, (int fd, const struct iovec *to, int n, off_t at), (fd, to, n, at),
     strikes_fd("read", fd))
WRAP(ssize_t, preadv2, (int fd, const struct iovec *to, int n, off_t at, int flags),
     (fd, to, n, at, flags), flags &RWF_NOWAIT ? is_uncached(fd) : strikes_fd("read", fd))
WRAP(ssize_t, pwrite, (int fd, const void *from, size_t n, off_t at), (fd, from, n, at),
     strikes_fd("write", fd))
WRAP(int, fsync, (int fd), (fd), strikes_fd("write", fd) || strikes_fd("fsync", fd))
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), strikes_path("mkdir", path))
WRAP(int, rename, (const char *from, const char *to), (from, to), strikes_path("write", from))
WRAP(int, unlink, (const char *path), (path), strikes_removal(path))
WRAP(int, rmdir, (const char *path), (path), strikes_removal(path))

#define WRAP_OPEN(name)                                                                            \
    __attribute__((visibility("default"))) int name(const char *path, int flags, ...) {            \
        int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, #name);                             \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        const int mode =                                                                           \
            (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;         \
        va_end(rest);                                                                              \
        return strikes_path("open", path) ? -1 : real(path, flags, mode);                          \
    }

WRAP_OPEN(open)
WRAP_OPEN(open64)
/* NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */

static char clock_file[PATH_MAX];
static atomic_bool is_clock_slow;

__attribute__((constructor)) static void slow_the_clock(void) {
    snprintf(clock_file, sizeof clock_file, "%s", setting("FAULT_CLOCK"));
    is_clock_slow = clock_file[0] != '\0';
    if (is_clock_slow)
        fake_clock_set_speed(0.02);
}

/* Whether `caller` is code of Riffle's, and a test has its clock changed. MPI and Python must keep
 * the real one. This is also where the clock gets its real speed back. */
static bool gets_fake_clock(const void *caller) {
    Dl_info found;
    if ((!clock_file[0] && !getenv("FAULT_SECONDS")) || !dladdr(caller, &found) ||
        !strstr(basename(found.dli_fname), "riffle"))
        return false;
    const int saved = errno;
    if (is_clock_slow && access(clock_file, F_OK) == 0 && atomic_exchange(&is_clock_slow, false))
        fake_clock_set_speed(1);
    errno = saved;
    return true;
}

/* NOLINTBEGIN(bugprone-*,readability-inconsistent-declaration-parameter-name) */
#define WRAP_CLOCK(name, parameters, arguments)                                                    \
    int __real_##name parameters {                                                                 \
        static void *_Atomic real;                                                                 \
        if (!real)                                                                                 \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        return ((int(*) parameters)real)arguments;                                                 \
    }                                                                                              \
    __attribute__((visibility("default"))) int name parameters {                                   \
        return gets_fake_clock(__builtin_return_address(0)) ? __wrap_##name arguments              \
                                                            : __real_##name arguments;             \
    }

WRAP_CLOCK(clock_gettime, (clockid_t clock, struct timespec *now), (clock, now))
WRAP_CLOCK(pthread_cond_timedwait,
           (pthread_cond_t * condition, pthread_mutex_t *mutex, const struct timespec *deadline),
           (condition, mutex, deadline))
/* NOLINTEND(bugprone-*,readability-inconsistent-declaration-parameter-name) */
