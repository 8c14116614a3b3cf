/* What remains of an epoch under `concat` with `shuffle: blocks`, after a new `seq_len`.
 *
 * The unread tokens of the open window are joined into a tape, whose samples come first. The later
 * blocks keep their tokens and their order, and each is cut at the new length. A recut is made
 * once, in an arena, and then any thread may read it. */
#ifndef SHUFFLE_RECUT_BLOCKS_H
#define SHUFFLE_RECUT_BLOCKS_H

#include "base/arena.h"
#include "shuffle/order.h"
#include "shuffle/piece.h"

/* A window or a group that is packed anew needs tables, which grow with its unread samples. */
enum { REPACKED_SAMPLES_MAX = 1 << 24 };

typedef struct block_recut {
    span range; /* the tokens of the source's part */
    uint64_t epoch, seq_len, samples;

    uint64_t block_labels;
    order blocks;   /* of all samples of all blocks; each thread works on its own copy */
    uint64_t later; /* the index in that at which the later windows begin */

    size_t fragment_count;
    span *fragments;  /* of the tape, each with its lead */
    uint64_t *starts; /* the cell at which each begins, and then the tape's end */
    uint64_t tape_samples;
    feistel tape_order;
} block_recut;

/* An ordinary epoch, whose order is `blocks`. */
block_recut block_recut_ordinary(span range, uint64_t seq_len, const order *blocks, uint64_t epoch);

/* What follows the first `given` samples of `earlier`, of which some must be left. */
riffle_status block_recut_make(const block_recut *earlier, uint64_t given, uint64_t seq_len,
                               uint64_t key, arena *memory, block_recut *out, riffle_error *err);

/* In these two, `blocks` is the thread's copy. */

/* Appends the pieces of the sample at `index`. Sets its window; the tape counts as one. */
riffle_status block_recut_pieces(const block_recut *self, order *blocks, uint64_t index,
                                 piece_list *out, uint64_t *window, riffle_error *err);

/* Appends the runs of indexes whose samples hold any of `tokens`. */
riffle_status block_recut_find(const block_recut *self, order *blocks, span tokens, span_list *out,
                               riffle_error *err);

#endif
