/* Datasets that look like a mask or labels, by name or by content, but have none of the known
 * names. Riffle cannot tell what they mean, and passing over one would train on what it masks.
 * Under the HDF5 lock. */
#ifndef IO_HDF5_LOOKALIKES_H
#define IO_HDF5_LOOKALIKES_H

#include "base/array.h"
#include "io/hdf5/dataset.h"

bool hdf5_same_shape(const hdf5_dataset *a, const hdf5_dataset *b);

/* Whether a dataset is so large that it has values for tokens, and not for whole documents. */
bool hdf5_is_per_token(const hdf5_dataset *tokens, const char *name, file_part part);

/* `names` are those beside the tokens. A part that the options settle is not looked for. */
riffle_status hdf5_refuse_lookalikes(hdf5_dataset *tokens, const string_list *names,
                                     const read_options *options, riffle_error *err);

/* The same for other groups, by names alone: /labels/train goes with /tokens/train. */
riffle_status hdf5_refuse_lookalikes_elsewhere(const hdf5_dataset *tokens,
                                               const read_options *options, riffle_error *err);

#endif
