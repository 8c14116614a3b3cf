/* A temporary file without a name, which bytes are added to and later taken from in the same order.
 * The writer keeps its data in spools until it knows the final sizes, and a kill leaves nothing
 * behind.
 *
 * One thread at a time uses a spool, which owns its descriptor and its buffer. */
#ifndef RUNTIME_FILES_SPOOL_H
#define RUNTIME_FILES_SPOOL_H

#include "base/arithmetic.h"
#include "base/files.h"

/* It has its own buffer and not that of stdio, which a forked child would write out again. */
typedef struct spool {
    const char *output; /* the file that it is for; NULL unless it is open */
    int fd;
    uint64_t written, taken;
    size_t waiting;
    char buffer[256 * KIB];
} spool;

/* Creates an empty, hidden file in the folder of `output`. */
riffle_status spool_create_beside(const char *output, char path[PATH_MAX], int *fd,
                                  riffle_error *err);

/* `self` must be zeroed, and `output` must outlast it. */
riffle_status spool_open(spool *self, const char *output, riffle_error *err);
void spool_close(spool *self);

riffle_status spool_add(spool *self, const void *data, size_t bytes, riffle_error *err);

/* Takes the next bytes, and frees their space on the disk if the file system can. */
riffle_status spool_take(spool *self, void *data, size_t bytes, riffle_error *err);

#endif
