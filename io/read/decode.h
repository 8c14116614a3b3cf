/* Converts the arrays that a file stores into the planes that the engine asks for, and checks that
 * every id is valid. It runs on the thread of the gather that calls it, and keeps nothing. */
#ifndef IO_READ_DECODE_H
#define IO_READ_DECODE_H

#include "io/read/corpus_reader.h"

/* How stored values contribute to a plane. The mask plane can take several, which must be applied
 * in this order. */
typedef enum value_use {
    USE_TOKENS,
    USE_LABELS,
    USE_ONES, /* every token counts; this reads nothing */
    USE_MASK,
    USE_LABELS_AS_MASK,
    USE_PADDING,
    USE_POSITIONS,
    USE_COUNT
} value_use;

enum { PLANE_USES_MAX = 4 };

/* Lists the uses that make up a plane, and returns how many there are. */
int decode_uses(const file_kind *kind, token_plane plane, value_use uses[PLANE_USES_MAX]);

static inline file_part decode_part(value_use use) {
    static const file_part parts[USE_COUNT] = {[USE_LABELS] = PART_LABELS,
                                               [USE_MASK] = PART_MASK,
                                               [USE_LABELS_AS_MASK] = PART_LABELS,
                                               [USE_PADDING] = PART_PADDING,
                                               [USE_POSITIONS] = PART_POSITIONS};
    return parts[use];
}

/* The width of a stored value, in bytes. */
static inline unsigned decode_width(const token_file *file, value_use use) {
    return file->kind->arrays[decode_part(use)].encoding.width;
}

/* A token of the file is out of range if it is this or more. */
uint64_t decode_id_limit(const corpus *corpus, const token_file *file);

/* Converts what was read, and refuses an id that is out of range. It uses `reader` to check an
 * ambiguous label against the tokens. */
riffle_status decode_values(const corpus *corpus, corpus_reader *reader, const token_file *file,
                            value_use use, const token_range *values, void *compact,
                            riffle_error *err);

#endif
