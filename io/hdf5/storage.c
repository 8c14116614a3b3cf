#include "io/hdf5/storage.h"

#include <inttypes.h>

#define CACHE_BYTES_MAX (256 * MIB)

hdf5_shape hdf5_shape_of(const file_layout *layout, file_part part) {
    const unsigned width = layout->kind.arrays[part].encoding.width;
    if (layout->kind.has_ragged_rows)
        return (hdf5_shape){1, 1, layout->documents, sizeof(row_descriptor)};
    if (layout->kind.dimensions == 1)
        return (hdf5_shape){1, 1, layout_length(layout, part), width};
    return (hdf5_shape){layout->kind.dimensions, layout->documents, layout->kind.row_tokens, width};
}

bool hdf5_reads_whole_chunks(const hdf5_storage *self, hdf5_shape shape) {
    const bool is_narrow = self->chunk[0] > 1 && self->chunk[2] < shape.columns &&
                           (uint64_t)self->chunk[2] * shape.width < KIB &&
                           chunk_values(self) * shape.width <= MIB;
    return self->is_compressed || self->route == ROUTE_RAW_CHUNKS ||
           (self->route == ROUTE_BTREE && is_narrow);
}

uint64_t hdf5_cache_bytes(const hdf5_storage *self, hdf5_shape shape) {
    const uint64_t bytes = chunk_values(self) * shape.width + KIB;
    const uint64_t across = self->chunk[0] > 1 ? ceil_div(shape.columns, self->chunk[2]) : 1;
    return max_u64(bytes, min_u64(saturate((uint128)2 * across * bytes), CACHE_BYTES_MAX));
}

riffle_status hdf5_check_chunk_size(const hdf5_storage *self, hdf5_shape shape, const char *name,
                                    riffle_error *err) {
    const uint64_t bytes =
        saturate((uint128)self->chunk[0] * self->chunk[1] * self->chunk[2] * shape.width);
    const bool is_ragged = shape.width == sizeof(row_descriptor);
    if (bytes == 0 || bytes > UINT32_MAX)
        return FAIL(err, RIFFLE_ERR_DATA, "%s has chunks of no possible size; the file is damaged",
                    name);
    if ((self->is_compressed || is_ragged) && bytes > CHUNK_BYTES_MAX)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s has compressed chunks of %" PRIu64 " MiB, and the limit is %" PRIu64
                    " MiB; write it with smaller ones",
                    name, ceil_div(bytes, MIB), CHUNK_BYTES_MAX / MIB);
    return RIFFLE_OK;
}
