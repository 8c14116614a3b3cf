/* An exact interleaving of sources by weight.
 *
 * The sources are the leaves of a Huffman tree. Of the first n turns that reach a node,
 * round(n * left weight / node weight) go left. The sequence repeats after `period` turns. */
#ifndef SHUFFLE_MIXTURE_H
#define SHUFFLE_MIXTURE_H

#include "base/error.h"

#include <stdint.h>

typedef struct mixture_node mixture_node;

typedef struct mixture {
    uint32_t sources;
    uint32_t leaves, node_count; /* the leaves come first, and children before their parent */
    uint64_t period;             /* 0 when no source has weight */
    mixture_node *nodes;
} mixture;

typedef struct mixture_pick {
    uint32_t source;
    uint64_t earlier; /* how many turns before this one were that source's */
} mixture_pick;

/* Starts with no weights. The other calls allocate nothing. */
riffle_status mixture_init(mixture *self, uint32_t sources, riffle_error *err);
void mixture_free(mixture *self);

/* `lightest_first` lists all sources by rising weight, and its order breaks ties. Weights may be
 * 0; they sum to at most COUNT_MAX, and only their proportions matter. */
void mixture_set(mixture *self, const uint64_t *weights, const uint32_t *lightest_first);

/* Whose turn number `turn` is. Needs a source with weight, and turn < 2^63. */
mixture_pick mixture_at(const mixture *self, uint64_t turn);

/* How many of the first `turns` turns (at most 2^63) each source gets. */
void mixture_counts(mixture *self, uint64_t turns, uint64_t *counts);

/* The fewest turns after which some source with weight has had its quota, each at least 1.
 * UINT64_MAX stands for never, in both. */
uint64_t mixture_turns_until(mixture *self, const uint64_t *quotas);

#endif
