/* Finds chunks in the version 1 B-tree that most HDF5 files list them in. HDF5 1.10 needs time in
 * proportion to the number of chunks to tell where one is. With the address, Riffle reads a chunk
 * without the library, its lock, or the cost of opening the file with it.
 *
 * It handles files with 8-byte addresses and no user block, and runs on the thread that owns the
 * open file. Headers and nodes stay in that file's chunk cache. */
#ifndef IO_HDF5_BTREE_H
#define IO_HDF5_BTREE_H

#include "io/format.h"
#include "io/hdf5/storage.h"

/* Reads a dataset's storage from the object header at `address`. The route is ROUTE_BTREE only if
 * the header's first block names such a tree. */
riffle_status hdf5_btree_read_header(int fd, uint64_t file_bytes, uint64_t address, int dimensions,
                                     hdf5_storage *out, riffle_error *err);

/* The same for a header that the probe has accepted, through the file's cache. */
riffle_status hdf5_btree_open(open_file *file, uint64_t address, hdf5_shape shape,
                              hdf5_storage *out, riffle_error *err);

typedef struct chunk_location {
    uint64_t offset;
    uint32_t bytes; /* 0 if it was never written */
    uint32_t skipped_filters;
} chunk_location;

typedef struct hdf5_btree {
    open_file *file;
    uint64_t root;
    int dimensions;
    uint64_t leaf; /* where the last search ended, which is tried first; or 0 */
} hdf5_btree;

/* `corner` has the coordinates of the chunk's first value. Nodes go into the file's cache. */
riffle_status hdf5_btree_find(hdf5_btree *self, const uint64_t *corner, chunk_location *out,
                              riffle_error *err);

#endif
