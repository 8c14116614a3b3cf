/* The shuffled order of one source's units, epoch after epoch. Units are samples, rows or
 * documents. An order owns no memory, but it keeps the permutations that it used last, so it is for
 * one thread at a time. */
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
    uint64_t units;
    uint64_t key;
    /* The permutations last used, kept because the next sample mostly needs them too. */
    uint64_t epoch, window;
    feistel outer;       /* of the epoch's units, or of its blocks */
    feistel inner;       /* of the units in a window */
    uint64_t short_slot; /* where `outer` puts the last block, which may be short */
} order;

typedef struct order_pick {
    uint64_t unit;   /* in stored order */
    uint64_t window; /* under SHUFFLE_BLOCKS, a number that only this unit's window has */
} order_pick;

/* The key of one part of a source. A source that has never grown is part 0. */
uint64_t order_key(uint64_t seed, const char *name, uint64_t part);

void order_init(order *self, const order_spec *spec, uint64_t key, uint64_t units);

/* Which unit comes as number `index` of an epoch, and the reverse. */
order_pick order_at(order *self, uint64_t epoch, uint64_t index);
uint64_t order_index_of(order *self, uint64_t epoch, uint64_t unit);

/* Under SHUFFLE_GLOBAL: the units of `count` indexes from `first` on, faster than one by one. */
void order_run(order *self, uint64_t epoch, uint64_t first, size_t count, uint64_t *units);

/* Under SHUFFLE_BLOCKS: the number of the window that has `index`, and the index at which a window
 * begins. Past the last window, that is the number of units. */
uint64_t order_window_of(order *self, uint64_t epoch, uint64_t index);
uint64_t order_window_start(order *self, uint64_t epoch, uint64_t window);

/* The keys that an order with `key` gives an epoch, a group's samples, and the samples that are
 * made when it is cut at a new length, after `earlier` such cuts. */
uint64_t order_epoch_key(uint64_t key, uint64_t epoch);
uint64_t order_group_key(uint64_t key, uint64_t epoch, uint64_t group);
uint64_t order_cut_key(uint64_t key, uint64_t epoch, uint64_t earlier);

#endif
