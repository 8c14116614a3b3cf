/* The details of how one HDF5 dataset is stored: its chunks, its filters, and so the fastest way to
 * read it. Ranks do not exchange these. A reader learns them when it first reads the dataset, from
 * its object header (btree.h) or from the library (handle.h).
 *
 * Plain data and arithmetic, for any thread, with no need of the HDF5 lock. */
#ifndef IO_HDF5_STORAGE_H
#define IO_HDF5_STORAGE_H

#include "base/arithmetic.h"
#include "io/file_layout.h"

/* A compressed chunk is inflated whole, so this bounds the memory that a file can demand. */
#define CHUNK_BYTES_MAX GIB

enum { ARRAY_FILTERS_MAX = 4 };

typedef enum hdf5_route {
    ROUTE_LIBRARY,    /* H5Dread */
    ROUTE_CONTIGUOUS, /* plain reads from the array's `offset` */
    ROUTE_BTREE,      /* plain reads of the chunks that the B-tree lists */
    ROUTE_RAW_CHUNKS  /* HDF5 fetches a chunk, and Riffle inflates it */
} hdf5_route;

typedef struct hdf5_storage {
    hdf5_route route;
    uint64_t btree_root;
    /* A chunk's rows, planes and columns. Each is 1 if the dataset lacks that dimension, and all
     * are 0 if it has no chunks. */
    uint32_t chunk[3];
    uint8_t filters[ARRAY_FILTERS_MAX]; /* each a chunk_filter, in the order of writing */
    bool is_compressed;
} hdf5_storage;

/* How a file stores a row of variable length. */
typedef struct row_descriptor {
    uint32_t length, heap_address[3];
} row_descriptor;

typedef struct hdf5_shape {
    int dimensions;
    uint64_t rows, columns;
    unsigned width; /* of a value, or of a row's descriptor */
} hdf5_shape;

hdf5_shape hdf5_shape_of(const file_layout *layout, file_part part);

/* Which plane of each row holds a part. Only Cerebras's samples have more than one. */
static inline unsigned hdf5_plane_of(const file_layout *layout, file_part part) {
    return layout->kind.planes <= 1 ? 0
           : part == PART_POSITIONS ? 4
           : part <= PART_LABELS    ? part
                                    : 0;
}

/* Where a chunk's length in dimension number `d` belongs in `chunk`. */
static inline int chunk_axis(int dimensions, int d) {
    return d == dimensions - 1 ? 2 : d;
}

static inline uint64_t chunk_values(const hdf5_storage *self) {
    return (uint64_t)self->chunk[0] * self->chunk[1] * self->chunk[2];
}

/* Refuses chunks that are empty, or too large to hold in memory. */
riffle_status hdf5_check_chunk_size(const hdf5_storage *self, hdf5_shape shape, const char *name,
                                    riffle_error *err);

/* True for compressed chunks, and for those so narrow that a row's part is not worth a read. */
bool hdf5_reads_whole_chunks(const hdf5_storage *self, hdf5_shape shape);

/* The size of a cache that lets rows be read in order, with each chunk inflated only once. */
uint64_t hdf5_cache_bytes(const hdf5_storage *self, hdf5_shape shape);

#endif
