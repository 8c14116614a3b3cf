/* A batch as the engines leave it: compact tokens, before they are expanded. */
#ifndef RUNTIME_EXPAND_ROWS_H
#define RUNTIME_EXPAND_ROWS_H

#include <stddef.h>
#include <stdint.h>

typedef struct row_info {
    int64_t sample;
    int32_t source;
    uint32_t tokens; /* seq_len + 1, unless the row is padded */
} row_info;

#define FILLER_ROW ((row_info){.sample = -1, .source = -1, .tokens = 0})

typedef struct compact_rows {
    uint32_t count;
    const row_info *info;
    const char *tokens;
    size_t row_bytes;
} compact_rows;

#endif
