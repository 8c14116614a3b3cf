/* The names under which writers store a mask, labels, position ids and document bounds beside the
 * tokens of an HDF5 file. Probing and reading both find those datasets here, so that they agree.
 *
 * Call these under the HDF5 lock, from any thread. They keep no state. */
#ifndef IO_HDF5_SIDE_NAMES_H
#define IO_HDF5_SIDE_NAMES_H

#include "base/array.h"
#include "io/hdf5/dataset.h"

/* The part that a dataset of this name is, in any letter case; PART_TOKENS for another name. A
 * native file's checksums count as an index. */
file_part hdf5_part_by_name(const char *name);

/* Whether the options give this dataset as a part. */
bool hdf5_is_named(const read_options *options, const char *name);

/* Adds the full names of the other members of the tokens' group to `names`. */
riffle_status hdf5_list_siblings(const hdf5_dataset *tokens, string_list *names, riffle_error *err);

/* Finds a part's dataset: the one that the options name, or else the one of `names` that has a
 * known name. Leaves `path` empty if there is none. */
riffle_status hdf5_find_side_name(const hdf5_dataset *tokens, const string_list *names,
                                  const read_options *options, file_part part,
                                  char path[HDF5_NAME_BYTES], riffle_error *err);

#endif
