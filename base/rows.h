/* The compact form of a batch, in which the read-ahead thread hands it to the trainer's thread.
 * Tokens are still 2 or 4 bytes wide, and the CPU or the GPU then expands them into the trainer's
 * buffers.
 *
 * These are plain data, in base/ so that cuda/ sees them too. The engine owns the memory. */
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

/* A row's marks are these planes, in this order, each with a bit for each column. */
typedef enum mark_plane {
    MARKS_MASKED, /* the token is no label, as in padding */
    MARKS_STARTS, /* a sequence begins */
    /* The input is padding. Columns from row_info.tokens on are padding even without this mark. */
    MARKS_PADDING,
    MARK_PLANES
} mark_plane;

/* A row has seq_len + 1 columns, because the last token is only a label.
 *
 * If the tokens alone do not show which labels are masked, where sequences begin and what is
 * padding, each row also has marks. The rows of a round have marks if any one of them needs them.
 */
typedef struct row_format {
    uint32_t seq_len;
    uint32_t width; /* of a compact token */
    uint32_t row_bytes;
    /* Where a row's labels begin, in bytes, if they can differ from its tokens; otherwise 0. */
    uint32_t labels_offset;
    uint32_t mark_words;  /* in each plane; 0 in a GPU's packet without marks */
    uint32_t label_shift; /* 1 if a label is the next token, or 0 for aligned labels */
    int32_t pad_id;
} row_format;

typedef struct compact_rows {
    uint32_t count;
    const row_info *info;
    const char *tokens;
    const uint64_t *marks; /* or NULL */
    /* NULL, or where each row's tokens really are, since some may lie in a cache. It has one entry
     * more than there are rows, which is only prefetched. Such rows never go to a GPU. */
    const char *const *places;
} compact_rows;

static inline size_t row_marks_offset(const row_format *format, size_t row) {
    return MARK_PLANES * row * format->mark_words;
}

/* In words, from the start of a row's marks. */
static inline size_t mark_plane_offset(const row_format *format, mark_plane plane) {
    return (size_t)plane * format->mark_words;
}

static inline compact_rows compact_rows_slice(const compact_rows *all, const row_format *format,
                                              size_t first, uint32_t count) {
    return (compact_rows){.count = count,
                          .info = all->info + first,
                          .tokens = all->tokens + first * format->row_bytes,
                          .marks = all->marks ? all->marks + row_marks_offset(format, first) : NULL,
                          .places = all->places ? all->places + first : NULL};
}

/* The columns of each row that a rank gets: one or two chunks, joined. */
typedef struct row_part {
    uint32_t chunks, chunk_length;
    uint32_t starts[2];
    /* Unless `ranks` is 0, it is each sequence that is cut, into 2 * ranks chunks. This rank gets
     * number `rank` from either end. A row's part is as long as otherwise, but `starts` is unused.
     */
    uint32_t rank, ranks;
} row_part;

#endif
