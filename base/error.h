/* Writes errors and notices. An error's message is written once, where the fault is found, and
 * outer layers only add what they know.
 *
 * Any thread may call these. The caller owns each riffle_error, and each thread has its own
 * error_errno. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "riffle_error.h"

#include <errno.h>
#include <stddef.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

void error_set(riffle_error *err, riffle_status status, const char *format, ...) PRINTF_LIKE(3);

/* Ends the message with the system's words for `code`, which error_errno then returns. */
void error_set_errno(riffle_error *err, int code, const char *format, ...) PRINTF_LIKE(3);

/* The errno behind the last error that this thread set, or 0 if no system call caused it.
 * riffle_error is public and has no field for it. Unlike errno itself, it survives the cleanup
 * after a failure. Decide by this and by the status, never by the message, which holds paths. */
int error_errno(void);

/* Call this after setting or copying an error whose errno came from a library or another thread. */
void error_attach_errno(int code);

/* Add what an outer layer knows, before or after the message. */
void error_prepend(riffle_error *err, const char *format, ...) PRINTF_LIKE(2);
void error_append(riffle_error *err, const char *format, ...) PRINTF_LIKE(2);

/* Names `rank` as the fault's origin, unless the error has one or the job has a single rank. */
void error_blame(riffle_error *err, int rank, int ranks);

/* Macros, so that static analysis sees which status comes back. */
#define FAIL(err, status, ...) (error_set(err, status, __VA_ARGS__), (status))
#define FAIL_ERRNO(err, ...) (error_set_errno(err, errno, __VA_ARGS__), RIFFLE_ERR_IO)
#define FAIL_MEMORY(err) FAIL(err, RIFFLE_ERR_MEMORY, "out of memory")

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const riffle_status tried_ = (call);                                                       \
        if (tried_ != RIFFLE_OK)                                                                   \
            return tried_;                                                                         \
    } while (0)

/* For public calls, whose `err` may be NULL. */
#define ERROR_OR_SCRATCH(err) ((err) ? (err) : &(riffle_error){0})

#define REQUIRE(argument, err)                                                                     \
    ((argument) ? RIFFLE_OK : FAIL(err, RIFFLE_ERR_USAGE, "%s: `" #argument "` is NULL", __func__))

typedef struct notifier {
    riffle_notice_handler handler; /* NULL drops notices */
    void *context;
} notifier;

void notify(const notifier *to, const char *format, ...) PRINTF_LIKE(2);

/* Prints one line. A message may quote a name, so its control characters become question marks. */
void message_to_stderr(const char *prefix, const char *message);

/* The default handler. */
void notice_to_stderr(const char *message, void *context);

#endif
