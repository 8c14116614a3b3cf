/* Keeps a cache's bytes in one file of a node-local folder. The file has no name, so a kill leaves
 * nothing behind. Each of its pages has a checksum, because a disk that fails to write may later
 * give other bytes with success.
 *
 * A disk can also stall. So a thread of its own makes every system call, with its own buffer, and
 * the caller waits only for `patience`, over all calls until that is renewed. After that, a call
 * fails with RIFFLE_ERR_TIMEOUT, and the folder is busy for a while, or until the disk answers. One
 * thread at a time calls these. */
#ifndef IO_CACHE_FOLDER_H
#define IO_CACHE_FOLDER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct cache_folder cache_folder;

/* A page of 4 KiB holds this much. A write must begin at a multiple of it. */
enum { FOLDER_PAGE_BYTES = 4096, FOLDER_PAGE_DATA = FOLDER_PAGE_BYTES - sizeof(uint64_t) };

typedef struct folder_space {
    uint64_t free_bytes;
    bool is_memory; /* as tmpfs is */
} folder_space;

/* Kept bytes, and where they are wanted. */
typedef struct kept_bytes {
    uint64_t address, bytes;
    char *into;
} kept_bytes;

/* Errors leave out the folder's name. Close *out even after a failure. */
riffle_status cache_folder_open(const char *path, uint64_t patience, cache_folder **out,
                                folder_space *space, riffle_error *err);
void cache_folder_close(cache_folder *self); /* accepts NULL */

void cache_folder_renew_patience(cache_folder *self);

/* On its disk, after the last write. Ask only once that has succeeded. */
uint64_t cache_folder_free_bytes(const cache_folder *self);

/* While this is true, make neither of the next two calls. */
bool cache_folder_is_busy(const cache_folder *self);

riffle_status cache_folder_write(cache_folder *self, uint64_t address, const char *data,
                                 uint64_t bytes, riffle_error *err);
riffle_status cache_folder_read(cache_folder *self, const kept_bytes *wanted, size_t count,
                                riffle_error *err);

#endif
