/* A thin layer over the HDF5 library: opens a dataset, learns its type and shape, and reads it.
 *
 * Call these under the HDF5 lock, from any thread. An hdf5_dataset owns its HDF5 ids until it is
 * closed. */
#ifndef IO_HDF5_DATASET_H
#define IO_HDF5_DATASET_H

#include "io/format.h"

#include <hdf5.h>

enum { HDF5_NAME_BYTES = sizeof((file_details){0}.dataset) };

/* Every dataset is treated as [rows, planes, columns]. One with two dimensions has one plane, and
 * one with a single dimension also has one row. */
typedef struct hdf5_dataset {
    hid_t file, data, space;
    /* The type to read as. It is the file's own, since any conversion makes a collective read
     * independent. */
    hid_t type;
    int dimensions;
    uint64_t rows, planes, columns;
    uint64_t tokens; /* in one plane */
    token_encoding encoding;
    bool converted;     /* an unusual integer type, which HDF5 turns into int64 */
    bool is_ragged;     /* each column is a row of variable length, and `tokens` counts those */
    bool refuses_holes; /* see read_options; passed on to datasets opened beside it */
    char name[HDF5_NAME_BYTES];
} hdf5_dataset;

static inline void hdf5_coordinates(int dimensions, uint64_t row, uint64_t plane, uint64_t column,
                                    hsize_t out[3]) {
    out[0] = row;
    out[1] = plane;
    out[dimensions - 1] = column;
}

static inline void hdf5_release(hid_t id) {
    if (id > 0)
        H5Idec_ref(id);
}

/* File access properties for reading, for the caller to add to and close. */
hid_t hdf5_read_access(void);

/* Opens only the file, and for this process alone if `file_access` is H5P_DEFAULT. `fd` is a
 * descriptor of it, or -1. Close `self` even after a failure. Under the MPI-IO driver, opening and
 * closing are collective. */
riffle_status hdf5_dataset_open_file(hdf5_dataset *self, const char *path, int fd,
                                     hid_t file_access, riffle_error *err);

/* Then opens the dataset that `self->name` names. A mask may also be of booleans or floats. */
riffle_status hdf5_dataset_open(hdf5_dataset *self, bool is_mask, size_t cache_bytes,
                                riffle_error *err);

/* Opens another dataset of the file that `other` is in. */
riffle_status hdf5_dataset_open_beside(hdf5_dataset *self, const hdf5_dataset *other,
                                       const char *name, bool is_mask, size_t cache_bytes,
                                       riffle_error *err);
void hdf5_dataset_close(hdf5_dataset *self);

/* Call this right after HDF5 has failed to open something that the file lists. It sets an error
 * that says whether the file is damaged or needs a newer library. */
riffle_status hdf5_refuse_unopened(const char *name, riffle_error *err);

/* One H5Dread of sorted, disjoint ranges (or of none), packed into `stored`. For one dimension. */
riffle_status hdf5_dataset_read(hdf5_dataset *self, const token_range *ranges, size_t count,
                                hid_t transfer, void *stored, riffle_error *err);

/* Reads a range of one plane, whose rows count as joined end to end. */
riffle_status hdf5_dataset_read_run(hdf5_dataset *self, unsigned plane, const token_range *range,
                                    riffle_error *err);

/* Reads rows of variable length. The caller frees each with free(). */
riffle_status hdf5_dataset_read_rows(hdf5_dataset *self, uint64_t first, uint64_t count,
                                     hvl_t *rows, riffle_error *err);

#endif
