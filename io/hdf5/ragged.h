/* Reads HDF5 datasets whose rows have variable length, as if the rows were joined end to end. Such
 * a file has no index, so each corpus_reader sums the rows' lengths once, and keeps 8 bytes a row.
 *
 * It runs on the thread that owns the open file, and takes the HDF5 lock itself. */
#ifndef IO_HDF5_RAGGED_H
#define IO_HDF5_RAGGED_H

#include "io/format.h"

/* The last step of a probe: counts the tokens, for a layout that is otherwise complete. */
riffle_status hdf5_ragged_count(const probed_file *probed, file_layout *layout, riffle_error *err);

riffle_status hdf5_ragged_read(open_file *file, file_part part, const token_range *ranges,
                               size_t count, riffle_error *err);

#endif
