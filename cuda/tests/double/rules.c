/* Reports broken rules, counts calls and objects, and makes calls fail on request. */
#include "cuda/tests/double/model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pthread_mutex_t model_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local uint64_t slow_calls;
_Atomic int64_t live_objects;

static atomic_long matching_calls;
static atomic_int has_failed;

void model_unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&model_lock);
}

void rule_broken(const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "gpu double: %s\n", text);
    abort();
}

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

bool fails(const char *function) {
    const char *wanted = getenv("DOUBLE_FAIL");
    if (!wanted || (strcmp(wanted, "*") != 0 && strcmp(wanted, function) != 0))
        return false;
    const long rank = setting("OMPI_COMM_WORLD_RANK", 0);
    if (setting("DOUBLE_FAIL_RANK", rank) != rank ||
        matching_calls++ != setting("DOUBLE_FAIL_AFTER", 0))
        return false;
    has_failed = true;
    return true;
}

int double_rearm(void) {
    matching_calls = 0;
    return atomic_exchange(&has_failed, false);
}

uint64_t double_slow_calls(void) {
    return slow_calls;
}

int64_t double_live_objects(void) {
    return live_objects;
}
