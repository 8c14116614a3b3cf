/* The FUSE operations of riffle-slowfs: a read-only view of a folder, whose opens and reads are
 * answered late, as a parallel file system's are.
 *
 * The one thread of main.c calls them. The server owns the open files, the paths of the inodes
 * and the requests that wait. */
#ifndef SLURM_SLOWFS_SERVER_H
#define SLURM_SLOWFS_SERVER_H

#include "slurm/slowfs/delays.h"

typedef struct server {
    int folder; /* opened before the mount covers it */
    uint64_t read_latency, open_latency;
    bool page_cache;
    delays waiting;
    void *paths; /* a tsearch tree; an inode's number is the address of its path */
    uint64_t opens, reads, bytes;
} server;

/* FUSE's user data for these must be a `server`. */
extern const struct fuse_lowlevel_ops server_operations;

#endif
