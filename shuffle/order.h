/* The order in which one source gives its samples, epoch after epoch. */
#ifndef SHUFFLE_ORDER_H
#define SHUFFLE_ORDER_H

#include "shuffle/feistel.h"

typedef enum shuffle_mode { SHUFFLE_GLOBAL, SHUFFLE_BLOCKS, SHUFFLE_NONE } shuffle_mode;

typedef struct order_spec {
    shuffle_mode mode;
    uint64_t seed;
    uint64_t block_samples, window_blocks; /* for SHUFFLE_BLOCKS */
} order_spec;

typedef struct order {
    order_spec spec;
    uint64_t samples; /* in an epoch */
    uint64_t key;
    /* The permutations last used, kept because the next sample mostly needs them too. */
    uint64_t epoch, window;
    feistel outer;       /* of the epoch's samples, or of its blocks */
    feistel inner;       /* of the samples in a window */
    uint64_t short_slot; /* where `outer` puts the last block, which may be short */
} order;

typedef struct order_pick {
    uint64_t sample; /* in stored order */
    uint64_t window; /* under SHUFFLE_BLOCKS, the cursor at which this sample's window begins */
} order_pick;

void order_init(order *self, const order_spec *spec, const char *name, uint64_t samples);

/* What the source gives after it has given `cursor` samples. */
order_pick order_at(order *self, uint64_t cursor);

#endif
