/* Which dataset of a file holds the tokens, or the one array of a companion. Under the HDF5 lock.
 */
#ifndef IO_HDF5_FIND_DATASET_H
#define IO_HDF5_FIND_DATASET_H

#include "io/hdf5/dataset.h"

/* Sets the name to that of the options, or else to the one that leaves no doubt. */
riffle_status hdf5_choose_name(hdf5_dataset *self, const read_options *options, riffle_error *err);

typedef enum hdf5_object {
    HDF5_ABSENT,
    HDF5_NO_DATASET,
    HDF5_OTHER,
    HDF5_FLAGS,
    HDF5_INTEGERS
} hdf5_object;

/* What a name stands for. The last two are arrays, the first of booleans or floating-point numbers.
 * Something that the file lists and that cannot be opened is an error. */
riffle_status hdf5_look_at(hid_t file, const char *name, hdf5_object *found, riffle_error *err);

#endif
