#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local int last_errno;

int error_errno(void) {
    return last_errno;
}

void error_attach_errno(int code) {
    last_errno = code;
}

static void set(riffle_error *err, riffle_status status, const char *format, va_list args) {
    last_errno = 0;
    err->status = status;
    err->rank = -1;
    vsnprintf(err->message, sizeof err->message, format, args);
}

void error_set(riffle_error *err, riffle_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    set(err, status, format, args);
    va_end(args);
}

void error_set_errno(riffle_error *err, int code, const char *format, ...) {
    char words[128];
    va_list args;
    va_start(args, format);
    set(err, RIFFLE_ERR_IO, format, args);
    va_end(args);
    error_append(err, ": %s", strerror_r(code, words, sizeof words));
    last_errno = code;
}

void error_prepend(riffle_error *err, const char *format, ...) {
    const riffle_error inner = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    error_append(err, "%s", inner.message);
}

void error_append(riffle_error *err, const char *format, ...) {
    const size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

void error_blame(riffle_error *err, int rank, int ranks) {
    if (err->rank >= 0 || ranks == 1)
        return;
    err->rank = rank;
    error_prepend(err, "rank %d: ", rank);
}

void notify(const notifier *to, const char *format, ...) {
    if (!to->handler)
        return;
    riffle_error text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.message, sizeof text.message, format, args);
    va_end(args);
    to->handler(text.message, to->context);
}

void message_to_stderr(const char *prefix, const char *message) {
    riffle_error line;
    snprintf(line.message, sizeof line.message, "%s", message);
    for (char *c = line.message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    fprintf(stderr, "%s%s\n", prefix, line.message);
}

void notice_to_stderr(const char *message, void *context) {
    (void)context;
    message_to_stderr("riffle: notice: ", message);
}
