#include "runtime/loader/progress_file.h"

#include "base/watchdog.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct note {
    char path[PATH_MAX];
    uint64_t position;
} note;

static riffle_status append(void *context, riffle_error *err) {
    const note *self = context;
    const int fd = open(self->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot open", self->path);
    dprintf(fd, "began %" PRIu64 "\n", self->position);
    close(fd);
    return RIFFLE_OK;
}

void progress_file_note(uint64_t position, uint64_t timeout) {
    const char *path = getenv("RIFFLE_PROGRESS_FILE");
    note *self = path ? malloc(sizeof *self) : NULL;
    if (!self)
        return;
    snprintf(self->path, sizeof self->path, "%s", path);
    self->position = position;
    if (watchdog_run(append, self, timeout, &(riffle_error){0}) != RIFFLE_ERR_TIMEOUT)
        free(self);
}
