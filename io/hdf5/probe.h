/* Asks the HDF5 library how a dataset is stored, and chooses the fastest way to read it.
 *
 * Call these under the HDF5 lock, from any thread. They keep no state. */
#ifndef IO_HDF5_PROBE_H
#define IO_HDF5_PROBE_H

#include "io/hdf5/dataset.h"
#include "io/hdf5/storage.h"

/* Fills in `array`, which all ranks get, and notes chunks that were never written in the layout.
 * `*offset` becomes that of contiguous values, or of an object header that btree.h can read; it
 * stays 0 if the library is needed. `details` is for the tokens, and NULL for any other array. */
riffle_status hdf5_storage_probe(const hdf5_dataset *dataset, file_layout *layout,
                                 stored_array *array, uint64_t *offset, file_details *details,
                                 riffle_error *err);

/* Finds the storage of a dataset that the library is to read, with no access to the file. It also
 * gives the library the filters that it needs, or names the one that is missing. */
riffle_status hdf5_storage_describe(const hdf5_dataset *dataset, hdf5_storage *out,
                                    riffle_error *err);

#endif
