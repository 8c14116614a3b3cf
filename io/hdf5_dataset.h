/* Finding and opening the dataset that holds a file's tokens. All under the HDF5 lock. */
#ifndef IO_HDF5_DATASET_H
#define IO_HDF5_DATASET_H

#include "io/reader.h"

#include <hdf5.h>

typedef struct hdf5_dataset {
    hid_t file, data, space;
    hid_t type; /* to read as: the file's own, since any conversion ends collective I/O */
    uint64_t tokens;
    token_encoding encoding;
    bool converted; /* an unusual integer type, which HDF5 turns into int64 */
    char name[sizeof((file_details){0}.dataset)];
} hdf5_dataset;

/* File access properties for reading, for the caller to add to and close. */
hid_t hdf5_read_access(void);

/* Opens the dataset called `wanted`, or for NULL the one that leaves no doubt. Close `self` even
 * after a failure. Under the MPI-IO driver both calls are collective. */
riffle_status hdf5_dataset_open(hdf5_dataset *self, const char *path, const char *wanted,
                                hid_t file_access, size_t cache_bytes, riffle_error *err);
void hdf5_dataset_close(hdf5_dataset *self);

/* Refuses a dataset that is no longer the one that was probed. */
riffle_status hdf5_dataset_check(const hdf5_dataset *self, const file_layout *layout,
                                 riffle_error *err);

/* One H5Dread of sorted, disjoint ranges (or of none), packed into `stored`. */
riffle_status hdf5_dataset_read(hdf5_dataset *self, const token_range *ranges, size_t count,
                                hid_t transfer, void *stored, riffle_error *err);

#endif
