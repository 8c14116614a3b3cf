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

#define HDF5_SIGNATURE "\x89HDF\r\n\x1a\n"

typedef struct file_stamp {
    uint64_t bytes;
    /* A hash of the inode, size and modification time. It leaves out the device, which varies by
     * node. */
    uint64_t stat_hash;
    uint64_t modified;     /* the modification time, on the clock of file_stamp_time */
    uint64_t content_hash; /* of its stamp_blocks */
} file_stamp;

enum { STAMP_BLOCKS_MAX = 5, STAMP_BLOCK_BYTES = 8192, STAMP_BYTES = 3 * STAMP_BLOCK_BYTES };

/* A file's first, middle and last bytes, or all of a small file. A flat file's probe finds all that
 * it needs in them, and so makes no read of its own. */
typedef struct stamp_blocks {
    size_t count;
    struct stamp_block {
        uint64_t offset;
        size_t bytes;
    } blocks[STAMP_BLOCKS_MAX];
    unsigned char content[STAMP_BYTES]; /* the blocks, end to end */
} stamp_blocks;

/* The file's bytes from `offset` on, or NULL unless one block has them all. */
const unsigned char *stamp_blocks_find(const stamp_blocks *self, uint64_t offset, size_t bytes);

/* What this process has seen of a file. It is zeroed before the file is first opened. There is one
 * for each file of a corpus, so its hashes are short. */
typedef struct file_stat {
    uint32_t stat_hash; /* at the last look */
    uint32_t first_modified_hash;
    /* Its time has changed since the job listed its files. A time that differs from the probed one
     * but is older than that belongs to a copy of the file on this node. */
    bool was_touched;
} file_stat;

/* What a file is expected to be, and what was seen of it so far. */
typedef struct stamp_check {
    const file_stamp *probed;
    file_stat *seen;
    uint64_t listed_at; /* by file_stamp_time */
} stamp_check;

typedef struct opened_file {
    int fd; /* -1 after a failure */
    uint64_t inode;
} opened_file;

/* Opens a regular file for reading. `blocks` may be NULL. */
riffle_status file_stamp_open(const char *path, opened_file *opened, file_stamp *out,
                              stamp_blocks *blocks, riffle_error *err);

/* Opens a file that was probed, and checks it. */
riffle_status file_stamp_reopen(const char *path, stamp_check check, opened_file *opened,
                                riffle_error *err);

/* Fails unless an open file has the size and the blocks that it had when it was probed. These are
 * read only when its inode or time has changed, as on another node, on FUSE, or after a `touch`. */
riffle_status file_stamp_check(int fd, stamp_check check, riffle_error *err);

/* The time of day, in nanoseconds. */
uint64_t file_stamp_time(void);

#endif
