/* Reads what an HDF5 file records about itself, such as its tokenizer and `eos`. The thread that
 * probes the file calls this under the HDF5 lock. It keeps nothing. */
#ifndef IO_HDF5_ATTRIBUTES_H
#define IO_HDF5_ATTRIBUTES_H

#include "io/hdf5/dataset.h"

/* Reads the attributes of the file and of its tokens, and refuses a newer native format. */
riffle_status hdf5_attributes_read(const hdf5_dataset *tokens, file_details *details,
                                   riffle_error *err);

#endif
