#include "runtime/files/spool.h"

#include "base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

riffle_status spool_create_beside(const char *output, char path[PATH_MAX], int *fd,
                                  riffle_error *err) {
    char folder[PATH_MAX];
    path_parent(output, folder);
    /* mkstemp would not do, because only the owner may read its files. */
    do {
        TRY(path_format(path, err, "%s/.riffle-partial-%d-%" PRIx64, folder, (int)getpid(),
                        clock_now()));
        *fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (*fd < 0 && errno == EEXIST);
    return *fd >= 0 ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot create a file in its folder", output);
}

riffle_status spool_open(spool *self, const char *output, riffle_error *err) {
    char path[PATH_MAX];
    TRY(spool_create_beside(output, path, &self->fd, err));
    unlink(path);
    self->output = output;
    return RIFFLE_OK;
}

void spool_close(spool *self) {
    if (self->output)
        close(self->fd);
    self->output = NULL;
}

static riffle_status flush(spool *self, riffle_error *err) {
    TRY(file_write_at(self->fd, self->output, self->buffer, self->waiting, self->written, err));
    self->written += self->waiting;
    self->waiting = 0;
    return RIFFLE_OK;
}

riffle_status spool_add(spool *self, const void *data, size_t bytes, riffle_error *err) {
    for (size_t done = 0; done < bytes;) {
        if (self->waiting == sizeof self->buffer)
            TRY(flush(self, err));
        const size_t part = min_u64(bytes - done, sizeof self->buffer - self->waiting);
        memcpy(self->buffer + self->waiting, (const char *)data + done, part);
        self->waiting += part;
        done += part;
    }
    return RIFFLE_OK;
}

riffle_status spool_take(spool *self, void *data, size_t bytes, riffle_error *err) {
    TRY(flush(self, err));
    TRY(file_read_at(self->fd, self->output, data, bytes, self->taken, err));
    fallocate(self->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)self->taken,
              (off_t)bytes);
    self->taken += bytes;
    return RIFFLE_OK;
}
