/* Reads ranges of an HDF5 dataset that is not flat, by the fastest route that its storage allows.
 *
 * It runs on the thread that owns the open file, and takes the HDF5 lock only on the routes that
 * need the library. Inflated chunks stay in the file's chunk cache. */
#ifndef IO_HDF5_ARRAY_H
#define IO_HDF5_ARRAY_H

#include "io/format.h"

/* The ranges count through the rows of the part's plane, joined end to end. For rows of variable
 * length, the values are their row_descriptors. */
riffle_status hdf5_array_read(open_file *file, file_part part, const token_range *ranges,
                              size_t count, riffle_error *err);

#endif
