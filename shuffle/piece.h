/* A sample is a list of pieces, each a run of tokens with the column at which it stands. These are
 * plain values, for any thread. */
#ifndef SHUFFLE_PIECE_H
#define SHUFFLE_PIECE_H

#include "base/array.h"
#include "base/span.h"

#include <stdbool.h>

/* The part of a sample that one document, one row, or `concat` gives. */
typedef struct piece {
    span tokens;     /* those read from the source; there may be none */
    uint32_t column; /* where it begins, with its bos if it has one */
    uint32_t masked; /* how many of its first columns hold no label */

    bool continues; /* the sequence of the piece before it */
    bool has_bos, has_eos;
    bool begins_document, is_of_empty_document;
} piece;

static inline uint32_t piece_end(const piece *self) {
    return self->column + self->has_bos + (uint32_t)self->tokens.count + self->has_eos;
}

typedef ARRAY_OF(piece) piece_list;
typedef ARRAY_OF(span) span_list;

/* Puts a piece after the last one of `list`. */
static inline riffle_status piece_append(piece_list *list, piece next, riffle_error *err) {
    next.column = list->count ? piece_end(&list->items[list->count - 1]) : 0;
    return ARRAY_PUSH(list, next, err);
}

#endif
