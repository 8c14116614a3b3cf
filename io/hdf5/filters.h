/* Undoes the common HDF5 filters (gzip, shuffle, Fletcher32 and lzf) without the library, so that
 * inflating does not hold the HDF5 lock. Any thread may call it, with buffers that it owns. */
#ifndef IO_HDF5_FILTERS_H
#define IO_HDF5_FILTERS_H

#include "io/hdf5/storage.h"
#include "io/read/chunk_cache.h"

typedef enum chunk_filter {
    FILTER_NONE,
    FILTER_GZIP,
    FILTER_SHUFFLE,
    FILTER_FLETCHER32,
    FILTER_LZF
} chunk_filter;

/* Between two filters, a chunk may be this much larger than its values, because of checksums. */
enum { FILTER_SLACK_BYTES = 4 * ARRAY_FILTERS_MAX };

/* The HDF5 filter id of h5py's lzf. */
enum { LZF_ID = 32000 };

/* FILTER_NONE for an HDF5 filter id that only the library can undo. In a build without liblzf, lzf
 * is one of those. */
chunk_filter hdf5_filter_of(int id);

/* The same, and it gives the library a decoder for h5py's lzf if that has none. Call this one under
 * the HDF5 lock. */
chunk_filter hdf5_filter_adopt(int id);

typedef struct filtered_chunk {
    const uint8_t *filters; /* ARRAY_FILTERS_MAX of them */
    uint32_t skipped;       /* a bit for each filter that was not applied */
    size_t stored_bytes, bytes;
    unsigned width; /* of a value */
} filtered_chunk;

/* Turns the stored chunk in scratch[0] into its values. `out` must have FILTER_SLACK_BYTES to
 * spare. */
riffle_status hdf5_filters_undo(const filtered_chunk *chunk, byte_buffer scratch[2], void *out,
                                riffle_error *err);

#endif
