/* A batch as the engines leave it: compact tokens, before the CPU or the GPU expands them. */
#ifndef BASE_ROWS_H
#define BASE_ROWS_H

#include <stddef.h>
#include <stdint.h>

enum { MASKED_LABEL = -100 };

typedef struct row_info {
    int64_t sample;
    int32_t source;
    uint32_t tokens; /* seq_len + 1, unless the row is padded */
} row_info;

#define FILLER_ROW ((row_info){.sample = -1, .source = -1, .tokens = 0})

/* Rows begin at multiples of this, for vector loads. */
enum { ROW_ALIGNMENT = 64 };

/* A row has seq_len + 1 columns: the last token is only a label.
 *
 * Where tokens alone do not say where labels are masked and sequences begin, each row also has
 * marks, a bit for each column: first whether that token is no label, padding included, and then
 * whether a sequence begins there. */
typedef struct row_format {
    uint32_t seq_len;
    uint32_t width; /* of a compact token */
    uint32_t row_bytes;
    uint32_t labels_offset; /* in bytes, of the tokens as labels where those can differ; or 0 */
    uint32_t mark_words;    /* of each of the two kinds; 0 without marks */
    uint32_t label_shift;   /* a label's column less its input's: 1, or 0 for aligned labels */
    int32_t pad_id;
} row_format;

typedef struct compact_rows {
    uint32_t count;
    const row_info *info;
    const char *tokens;
    const uint64_t *marks;
} compact_rows;

static inline size_t row_marks_offset(const row_format *format, size_t row) {
    return 2 * row * format->mark_words;
}

static inline compact_rows compact_rows_slice(const compact_rows *all, const row_format *format,
                                              size_t first, uint32_t count) {
    return (compact_rows){.count = count,
                          .info = all->info + first,
                          .tokens = all->tokens + first * format->row_bytes,
                          .marks = all->marks + row_marks_offset(format, first)};
}

/* The columns of each row that a rank gets: one or two chunks, joined. */
typedef struct row_part {
    uint32_t chunks, chunk_length;
    uint32_t starts[2];
} row_part;

#endif
