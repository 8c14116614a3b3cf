/* Chooses the dataset that holds a file's tokens, or a companion file's one array. If several
 * could, it fails and lists them, and never guesses.
 *
 * Call these under the HDF5 lock, from any thread. The caller owns what they open. */
#ifndef IO_HDF5_FIND_DATASET_H
#define IO_HDF5_FIND_DATASET_H

#include "io/hdf5/dataset.h"

/* Opens the file as hdf5_dataset_open_file does, and then the dataset that the options name, or
 * else the only one that fits. Close `self` even after a failure. */
riffle_status hdf5_find_dataset(hdf5_dataset *self, const char *path, int fd,
                                const read_options *options, hid_t file_access, size_t cache_bytes,
                                riffle_error *err);

typedef enum hdf5_object {
    HDF5_ABSENT,
    HDF5_NO_DATASET,
    HDF5_OTHER,
    HDF5_FLAGS,
    HDF5_INTEGERS
} hdf5_object;

/* Finds out what kind of object a name stands for. HDF5_FLAGS is an array of booleans or
 * floating-point numbers. An object that the file lists but that cannot be opened is an error. */
riffle_status hdf5_look_at(hid_t file, const char *name, hdf5_object *found, riffle_error *err);

#endif
