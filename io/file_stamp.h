/* Opens token files, and tells whether one is still the file that was probed. Otherwise a file that
 * was replaced in mid-run would change the stream without any error.
 *
 * Any thread may call these. The caller owns the descriptor and the file_stat, and adds the path to
 * errors. */
#ifndef IO_FILE_STAMP_H
#define IO_FILE_STAMP_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct file_stamp {
    uint64_t bytes;
    /* A hash of the inode, size and modification time. It leaves out the device, which varies by
     * node. */
    uint64_t stat_hash;
    uint64_t modified;     /* the modification time, on the clock of file_stamp_time */
    uint64_t content_hash; /* of a few blocks of the content */
} file_stamp;

/* What this process last saw of a file. It is zeroed before the file is first opened. */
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

/* Whether its time has changed since the job listed its files at `began`. A time that differs but
 * is older belongs to a copy of the file on this node. */
static inline bool file_stamp_was_touched(const file_stamp *probed, const file_stat *seen,
                                          uint64_t began) {
    return seen->modified != seen->first_modified ||
           (seen->modified != probed->modified && seen->modified >= began);
}

/* The time of day, in nanoseconds. */
uint64_t file_stamp_time(void);

#endif
