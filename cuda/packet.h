/* The layout of a packet, which is one batch as it is copied to the GPU: row infos, compact tokens,
 * the marks of masked labels and of padding if rows have marks, then the bounds of its sequences,
 * with their padding and without. The read-ahead thread writes it, and the expand kernel reads it.
 *
 * The host finds the bounds, since it must report their count without asking the GPU. That also
 * leaves the kernel's threads with nothing to tell each other. */
#ifndef CUDA_PACKET_H
#define CUDA_PACKET_H

#include "base/rows.h"

#include <string.h>

#ifdef __CUDACC__
#define ON_BOTH static inline __host__ __device__
#else
#define ON_BOTH static inline
#endif

typedef struct packet_shape {
    uint32_t rows;
    row_format format;
} packet_shape;

ON_BOTH size_t packet_align(size_t bytes) {
    return (bytes + ROW_ALIGNMENT - 1) / ROW_ALIGNMENT * ROW_ALIGNMENT;
}

ON_BOTH size_t packet_row_offset(const packet_shape *shape, uint32_t row) {
    return packet_align(shape->rows * sizeof(row_info)) + (size_t)row * shape->format.row_bytes;
}

/* A row's marks of masked labels, which those of its padding follow. */
ON_BOTH size_t packet_marks_offset(const packet_shape *shape, uint32_t row) {
    return packet_row_offset(shape, shape->rows) +
           2 * sizeof(uint64_t) * row * shape->format.mark_words;
}

ON_BOTH size_t packet_bounds_offset(const packet_shape *shape) {
    return packet_align(packet_marks_offset(shape, shape->rows));
}

ON_BOTH size_t packet_bytes(const packet_shape *shape, uint32_t sequences) {
    return packet_bounds_offset(shape) +
           packet_align(2 * (sequences + (size_t)1) * sizeof(int32_t));
}

/* Returns where the bounds go: what cu_seqlens_padded is to hold, and then cu_seqlens. */
static inline int32_t *packet_write_rows(const packet_shape *shape, const compact_rows *rows,
                                         char *packet) {
    memcpy(packet, rows->info, shape->rows * sizeof(row_info));
    memcpy(packet + packet_row_offset(shape, 0), rows->tokens,
           (size_t)shape->rows * shape->format.row_bytes);
    const row_format *format = &shape->format;
    const size_t plane_bytes = format->mark_words * sizeof(uint64_t);
    for (uint32_t row = 0; row < shape->rows && plane_bytes > 0; row++) {
        const uint64_t *marks = rows->marks + row_marks_offset(format, row);
        char *to = packet + packet_marks_offset(shape, row);
        memcpy(to, marks + mark_plane_offset(format, MARKS_MASKED), plane_bytes);
        memcpy(to + plane_bytes, marks + mark_plane_offset(format, MARKS_PADDING), plane_bytes);
    }
    return (int32_t *)(packet + packet_bounds_offset(shape));
}

#endif
