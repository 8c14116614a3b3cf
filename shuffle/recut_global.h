/* What remains of an epoch under `concat` with `shuffle: global`, after a new `seq_len`.
 *
 * The unread samples lie all over the source, and only the permutation knows where. So each new
 * length adds a layer, which is defined by the layer below it and by how much of that was given. No
 * layer has a table. A layer is made once, in an arena, and then any thread may read it. */
#ifndef SHUFFLE_RECUT_GLOBAL_H
#define SHUFFLE_RECUT_GLOBAL_H

#include "shuffle/feistel.h"
#include "shuffle/piece.h"

typedef struct global_recut {
    span range; /* the tokens of the source's part */
    uint64_t seq_len, samples;
    const struct global_recut *below; /* NULL for the epoch's own order */
    uint64_t given;                   /* of the samples below */

    /* A tape joins the unread samples below, which are never a tape's. It is cut from `cells.first`
     * on. One of those samples may lack some tokens, and `short_sample` counts from `given`. */
    bool is_tape;
    span cells;
    uint64_t short_sample, missing;

    /* Any other layer permutes whole windows of `range`, and masks what was given below. */
    feistel order;
} global_recut;

/* With no `below`, this is an ordinary epoch. */
global_recut global_recut_windows(span range, uint64_t seq_len, uint64_t key,
                                  const global_recut *below, uint64_t given);

global_recut global_recut_tape(uint64_t seq_len, const global_recut *below, uint64_t given);

/* Appends the pieces of the sample at `index` of the layer's order. */
riffle_status global_recut_pieces(const global_recut *self, uint64_t index, piece_list *out,
                                  riffle_error *err);

/* Appends the runs of indexes whose samples hold any of `tokens`. */
riffle_status global_recut_find(const global_recut *self, span tokens, span_list *out,
                                riffle_error *err);

#endif
