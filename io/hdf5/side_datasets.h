/* Probes and opens the datasets beside a file's tokens: its masks, labels, position ids and
 * document bounds.
 *
 * Call these under the HDF5 lock, from any thread. The caller owns what they open. */
#ifndef IO_HDF5_SIDE_DATASETS_H
#define IO_HDF5_SIDE_DATASETS_H

#include "io/hdf5/dataset.h"

/* Adds the side datasets to a layout that already has the tokens. */
riffle_status hdf5_side_datasets_probe(hdf5_dataset *tokens, const read_options *options,
                                       file_layout *layout, file_details *details,
                                       riffle_error *err);

/* Opens a side dataset that was probed. Close `out` even after a failure. */
riffle_status hdf5_side_dataset_open(const hdf5_dataset *tokens, const read_options *options,
                                     file_part part, size_t cache_bytes, hdf5_dataset *out,
                                     riffle_error *err);

#endif
