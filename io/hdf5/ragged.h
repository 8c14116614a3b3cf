/* HDF5 datasets whose rows have variable length, read as those rows joined. Such a file has no
 * index, so each reader of it sums the rows' lengths once, and keeps 8 bytes a row. */
#ifndef IO_HDF5_RAGGED_H
#define IO_HDF5_RAGGED_H

#include "io/format.h"

/* For the probe: sets the token count of a layout that has all else. Not under the HDF5 lock. */
riffle_status hdf5_ragged_count(const probed_file *probed, file_layout *layout, riffle_error *err);

riffle_status hdf5_ragged_read(open_file *file, file_part part, const token_range *ranges,
                               size_t count, riffle_error *err);

#endif
