/* The layout of a packet, which is one batch as it is copied to the GPU: row infos, compact tokens,
 * the marks of masked labels if rows have marks, then the bounds of its sequences. The read-ahead
 * thread writes it, and the expand kernel reads it.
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

ON_BOTH size_t packet_marks_offset(const packet_shape *shape, uint32_t row) {
    return packet_row_offset(shape, shape->rows) +
           sizeof(uint64_t) * row * shape->format.mark_words;
}

ON_BOTH size_t packet_bounds_offset(const packet_shape *shape) {
    return packet_align(packet_marks_offset(shape, shape->rows));
}

ON_BOTH size_t packet_bytes(const packet_shape *shape, uint32_t sequences) {
    return packet_bounds_offset(shape) + packet_align((sequences + (size_t)1) * sizeof(int32_t));
}

/* Returns where the bounds go: what cu_seqlens is to hold. */
static inline int32_t *packet_write_rows(const packet_shape *shape, const compact_rows *rows,
                                         char *packet) {
    memcpy(packet, rows->info, shape->rows * sizeof(row_info));
    memcpy(packet + packet_row_offset(shape, 0), rows->tokens,
           (size_t)shape->rows * shape->format.row_bytes);
    for (uint32_t row = 0; row < shape->rows && shape->format.mark_words > 0; row++)
        memcpy(packet + packet_marks_offset(shape, row),
               rows->marks + row_marks_offset(&shape->format, row),
               shape->format.mark_words * sizeof(uint64_t));
    return (int32_t *)(packet + packet_bounds_offset(shape));
}

#endif
