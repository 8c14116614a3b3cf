/* Opening a token file, and telling whether it is still the one that was probed.
 * Errors leave out the path; the caller adds it. */
#ifndef IO_FILE_STAMP_H
#define IO_FILE_STAMP_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct file_stamp {
    uint64_t bytes;
    uint64_t
        stat_hash;     /* of inode, size and time of change; not the device, which varies by node */
    uint64_t modified; /* that time, as file_stamp_time gives it */
    uint64_t content_hash; /* of a few blocks of the content */
} file_stamp;

/* How this process last found a file. Zeroed before it has opened it. */
typedef struct file_stat {
    uint64_t stat_hash, modified;
    uint64_t first_modified;
} file_stat;

/* Opens a regular file for reading. After a failure *fd is -1. */
riffle_status file_stamp_open(const char *path, int *fd, file_stamp *out, riffle_error *err);

/* Opens a file that was probed as `probed`, and checks it. After a failure *fd is -1. */
riffle_status file_stamp_reopen(const char *path, const file_stamp *probed, int *fd,
                                file_stat *seen, riffle_error *err);

/* Fails unless an open file has the size and the sampled blocks of `probed`. These are read only
 * when its inode or time has changed, as on another node, on FUSE, or after a `touch`. */
riffle_status file_stamp_check(int fd, const file_stamp *probed, file_stat *seen,
                               riffle_error *err);

/* Whether its time has changed since the job listed its files at `began`. An older time is that of
 * a copy on this node. */
static inline bool file_stamp_was_touched(const file_stamp *probed, const file_stat *seen,
                                          uint64_t began) {
    return seen->modified != seen->first_modified ||
           (seen->modified != probed->modified && seen->modified >= began);
}

/* The time of day, in nanoseconds. */
uint64_t file_stamp_time(void);

#endif
