/* Ranges of an HDF5 dataset, by the route that its probe chose. */
#ifndef IO_HDF5_ARRAY_H
#define IO_HDF5_ARRAY_H

#include "io/format.h"

/* The values are one plane's rows, joined. For rows of variable length they are descriptors. */
riffle_status hdf5_array_read(open_file *file, file_part part, const token_range *ranges,
                              size_t count, riffle_error *err);

#endif
