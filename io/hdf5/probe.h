/* How an HDF5 dataset is stored, and so the fastest way to read it. */
#ifndef IO_HDF5_PROBE_H
#define IO_HDF5_PROBE_H

#include "base/arithmetic.h"
#include "io/hdf5/dataset.h"

/* What stored_array.route stands for. */
typedef enum hdf5_route {
    ROUTE_LIBRARY,    /* H5Dread */
    ROUTE_CONTIGUOUS, /* plain reads from `offset` */
    ROUTE_BTREE,      /* plain reads of the chunks that the B-tree at `offset` lists */
    ROUTE_RAW_CHUNKS  /* HDF5 fetches a chunk, and Riffle inflates it */
} hdf5_route;

/* Fills in all of `array` but its name, and notes holes in the layout. `details` may be NULL. Under
 * the HDF5 lock. */
riffle_status hdf5_storage_probe(const hdf5_dataset *dataset, file_layout *layout,
                                 stored_array *array, file_details *details, riffle_error *err);

/* Lets the library read a dataset that is not probed, or names the filter that is missing. */
riffle_status hdf5_storage_adopt_filters(const hdf5_dataset *dataset, riffle_error *err);

static inline uint64_t chunk_values(const stored_array *array) {
    return (uint64_t)array->chunk[0] * array->chunk[1] * array->chunk[2];
}

/* How a file stores a row of variable length. */
typedef struct row_descriptor {
    uint32_t length, place[3];
} row_descriptor;

/* The rest is about a probed layout, and needs no lock. */

typedef struct hdf5_shape {
    int dimensions;
    uint64_t rows, columns;
    unsigned width; /* of a value, or of a row's descriptor */
} hdf5_shape;

hdf5_shape hdf5_shape_of(const file_layout *layout, file_part part);

/* True for compressed chunks, and for those so narrow that a row's part is not worth a read. */
bool hdf5_reads_whole_chunks(const file_layout *layout, file_part part);

/* The cache that lets rows be read in turn, with each chunk inflated once. */
uint64_t hdf5_cache_bytes(const file_layout *layout, file_part part);

#endif
