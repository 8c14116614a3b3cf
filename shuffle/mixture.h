/* Mixes sources by weight, exactly and without random draws. Each sample of the stream is one
 * source's turn. This tells whose turn number n is, and how many of n turns each source gets.
 *
 * The sources are the leaves of a Huffman tree. Of the first n turns that reach a node, round(n *
 * left weight / node weight) go left. The sequence repeats after `period` turns. A mixture owns its
 * tree, and belongs to one stream, and so to one thread. */
#ifndef SHUFFLE_MIXTURE_H
#define SHUFFLE_MIXTURE_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct share {
    uint32_t source;
    uint64_t weight;
} share;

/* The sources that have weight, lightest first, and then by name. The weights are in lowest terms,
 * and sum to at most COUNT_MAX. */
typedef struct weighting {
    size_t count;
    share *shares;
} weighting;

/* Brings the weights to lowest terms. */
void weighting_reduce(weighting *self);
bool weighting_equals(const weighting *self, const weighting *other);

typedef struct mixture_children {
    uint32_t left, right;
} mixture_children;

/* A turn that was looked up lately. Both counts are from the period's start. */
typedef struct mixture_recent {
    uint64_t turn_plus_one, earlier;
    size_t leaf;
} mixture_recent;

enum { MIXTURE_RECENT_TURNS = 8 };

/* The arrays are by node. Leaf i is share i of the weighting. The inner nodes follow, children
 * before their parent. */
typedef struct mixture {
    size_t leaves, root;
    uint64_t period; /* 0 when no source has weight */
    uint64_t *weights;
    mixture_children *children;
    uint64_t *at_phase; /* how many turns each node had had at the phase of mixture_enter */
    uint64_t *scratch;
    /* By turn, modulo their number. A caller that prefetches asks for each turn twice. */
    mixture_recent recent[MIXTURE_RECENT_TURNS];
} mixture;

typedef struct mixture_pick {
    size_t leaf;
    uint64_t earlier; /* how many turns before this one were that leaf's */
} mixture_pick;

/* Starts with no weights. The other calls allocate nothing. Free `self` even after a failure. */
riffle_status mixture_init(mixture *self, uint32_t sources, riffle_error *err);
void mixture_free(mixture *self);

/* Builds the tree. Call mixture_enter next. */
void mixture_set(mixture *self, const weighting *weights);

/* Makes the calls below count their turns from turn number `phase`, which is below the period.
 * They take at most COUNT_MAX turns. */
void mixture_enter(mixture *self, uint64_t phase);

/* Whose turn number `turn` is. Needs a source with weight. */
mixture_pick mixture_at(mixture *self, uint64_t turn);

/* By leaf, how many of the first `turns` turns it gets. Valid until the mixture's next call. */
const uint64_t *mixture_counts(mixture *self, uint64_t turns);

/* The fewest turns after which some leaf has had its quota, or at least COUNT_MAX if none ever
 * has. `quotas` is by leaf, and one of 0 is never met. */
uint64_t mixture_turns_until(mixture *self, const uint64_t *quotas);

#endif
