/* A batch as the engines leave it: compact tokens, before the CPU or the GPU expands them. */
#ifndef BASE_ROWS_H
#define BASE_ROWS_H

#include <stddef.h>
#include <stdint.h>

enum { PAD_ID = 0, MASKED_LABEL = -100 };

typedef struct row_info {
    int64_t sample;
    int32_t source;
    uint32_t tokens; /* seq_len + 1, unless the row is padded */
} row_info;

#define FILLER_ROW ((row_info){.sample = -1, .source = -1, .tokens = 0})

/* Rows begin at multiples of this, for vector loads. */
enum { ROW_ALIGNMENT = 64 };

typedef struct compact_rows {
    uint32_t count;
    const row_info *info;
    const char *tokens;
    size_t row_bytes;
} compact_rows;

/* The columns of each row that a rank gets: one or two chunks, joined. */
typedef struct row_part {
    uint32_t chunks, chunk_length;
    uint32_t starts[2];
} row_part;

#endif
