/* Refuses datasets that look like a mask or labels, by name or by content, but have none of the
 * known names. Riffle cannot tell what they mean, and ignoring one would train on what it masks.
 *
 * The thread that probes the file calls these under the HDF5 lock. They keep nothing. */
#ifndef IO_HDF5_LOOKALIKES_H
#define IO_HDF5_LOOKALIKES_H

#include "base/array.h"
#include "io/hdf5/dataset.h"

bool hdf5_same_shape(const hdf5_dataset *a, const hdf5_dataset *b);

/* Whether a dataset is large enough to have a value for each token, and not just for each
 * document. */
bool hdf5_is_per_token(const hdf5_dataset *tokens, const char *name, file_part part);

/* Checks `names`, the datasets beside the tokens. It skips a part that the options name or turn
 * off. */
riffle_status hdf5_refuse_lookalikes(hdf5_dataset *tokens, const string_list *names,
                                     const read_options *options, riffle_error *err);

/* Checks the other groups, by names alone: /labels/train goes with /tokens/train. */
riffle_status hdf5_refuse_lookalikes_elsewhere(const hdf5_dataset *tokens,
                                               const read_options *options, riffle_error *err);

#endif
