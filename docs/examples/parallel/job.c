#include "job.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

riffle_error err;

void die(const char *format, ...) {
    char message[sizeof err.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "trainer: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

riffle_status check(riffle_status status) {
    if (status != RIFFLE_OK && status != RIFFLE_END)
        die("%s", err.message);
    return status;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

int parse_count(const char *name, const char *text) {
    char *end;
    const long count = strtol(text, &end, 10);
    if (end == text || *end || count < 0 || count > INT_MAX)
        die("%s must be a whole number, not `%s`", name, text);
    return (int)count;
}

riffle_config *load_settings(const char *path, char **overrides) {
    riffle_config *config;
    check(riffle_config_load(path, &config, &err));
    for (; *overrides; overrides++) {
        char *equals = strchr(*overrides, '=');
        if (!equals)
            die("`%s` is not KEY=VALUE", *overrides);
        *equals = '\0';
        check(riffle_config_set(config, *overrides, equals + 1, &err));
    }
    return config;
}
