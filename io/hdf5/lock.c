#include "io/hdf5/lock.h"

#include "io/format.h"

#include <hdf5.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The deepest entry of an HDF5 error stack: where the failure began. */
typedef struct root_cause {
    hid_t major, minor;
    int code; /* the errno, if a system call failed there */
    char reason[1024];
} root_cause;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t trainer_printer;
static void *trainer_printer_data;
static root_cause failed_read; /* since the lock was taken; its code is 0 if there was none */

static bool is_failed_read(const root_cause *cause) {
    return cause->major == H5E_IO && cause->minor == H5E_READERROR;
}

/* After a failed open, HDF5 2 searches for a plugin that can open the file, which overwrites errno.
 * The number is then left only in the entry's text. The path comes before it, and might look the
 * same, so the last match counts. Returns 0 if there is none. */
static int errno_of_failed_open(const char *text) {
    static const char mark[] = "', errno = ";
    int code = 0;
    for (const char *at = text; at && (at = strstr(at, mark)); at++)
        code = (int)strtol(at + strlen(mark), NULL, 10);
    return code;
}

static herr_t keep_deepest(unsigned depth, const H5E_error2_t *entry, void *context) {
    root_cause *cause = context;
    if (depth == 0) {
        cause->major = entry->maj_num;
        cause->minor = entry->min_num;
        snprintf(cause->reason, sizeof cause->reason, "%s", entry->desc ? entry->desc : "");
        if (entry->min_num == H5E_CANTOPENFILE)
            cause->code = errno_of_failed_open(entry->desc);
    }
    return 0;
}

static root_cause find_root_cause(hid_t stack) {
    const int code = errno;
    root_cause cause = {0};
    H5Ewalk2(stack, H5E_WALK_UPWARD, keep_deepest, &cause);
    /* HDF5 dates a failed read with ctime(). That puts a line break in the reason, and on a system
     * without time zone files it overwrites errno with ENOENT, which no read fails with. */
    for (char *c = cause.reason; (c = strchr(c, '\n'));)
        *c = ' ';
    if (is_failed_read(&cause))
        cause.code = code == 0 || code == ENOENT ? EIO : code;
    else if (cause.minor == H5E_CANTOPENFILE || cause.minor == H5E_BADFILE)
        cause.code = cause.code ? cause.code : code;
    else if (cause.minor == H5E_TRUNCATED)
        cause.code = ERRNO_CUT_SHORT;
    else if (*cause.reason)
        cause.code = ERRNO_BAD_STRUCTURE;
    return cause;
}

/* HDF5 calls this after each call that fails. */
static herr_t note_failure(hid_t stack, void *context) {
    (void)context;
    const root_cause cause = find_root_cause(stack);
    if (is_failed_read(&cause))
        failed_read = cause;
    return 0;
}

#ifdef H5_HAVE_THREADSAFE
static void close_unless_in_use(void) {
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    H5close();
    pthread_mutex_unlock(&lock);
}

/* A thread-safe HDF5 waits at exit for the call in progress, so a stalled read would keep the
 * process alive for ever. Its handler can be replaced only before it starts, which gives its types
 * ids. */
static void replace_exit_handler(void) {
    if (H5T_NATIVE_INT_g < 0 && H5dont_atexit() >= 0)
        atexit(close_unless_in_use);
}
#endif

void hdf5_lock(void) {
    pthread_mutex_lock(&lock);
#ifdef H5_HAVE_THREADSAFE
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, replace_exit_handler);
#endif
    H5Eget_auto2(H5E_DEFAULT, &trainer_printer, &trainer_printer_data);
    H5Eset_auto2(H5E_DEFAULT, note_failure, NULL);
    failed_read.code = errno = 0;
}

void hdf5_unlock(void) {
    H5Eset_auto2(H5E_DEFAULT, trainer_printer, trainer_printer_data);
    pthread_mutex_unlock(&lock);
}

static void report(const root_cause *cause, riffle_error *err, riffle_status status,
                   const char *action) {
    error_set(err, status, "%s%s%s", action, *cause->reason ? ": " : "", cause->reason);
    error_attach_errno(cause->code);
}

void hdf5_set_error(riffle_error *err, riffle_status status, const char *action) {
    const root_cause cause = find_root_cause(H5E_DEFAULT);
    report(&cause, err, status, action);
}

bool hdf5_met_unknown_version(void) {
    const root_cause cause = find_root_cause(H5E_DEFAULT);
    /* HDF5 2 gives an unknown version the code of any other bad value in a dataset's header. */
    return cause.minor == H5E_VERSION || cause.minor == H5E_CANTLOAD ||
           (cause.major == H5E_OHDR && cause.minor == H5E_BADVALUE);
}

riffle_status hdf5_check_reads(riffle_error *err) {
    if (failed_read.code == 0)
        return RIFFLE_OK;
    report(&failed_read, err, RIFFLE_ERR_IO, "cannot read");
    return RIFFLE_ERR_IO;
}
