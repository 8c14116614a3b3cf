#include "shuffle/mixture.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

/* A count of turns that no phase and no stream, added together, reach. */
#define NEVER (2 * COUNT_MAX)

void weighting_reduce(weighting *self) {
    uint64_t divisor = 0;
    for (size_t i = 0; i < self->count && divisor != 1; i++)
        divisor = common_divisor(self->shares[i].weight, divisor);
    for (size_t i = 0; i < self->count && divisor > 1; i++)
        self->shares[i].weight /= divisor;
}

bool weighting_equals(const weighting *self, const weighting *other) {
    for (size_t i = 0; i < self->count && self->count == other->count; i++)
        if (self->shares[i].source != other->shares[i].source ||
            self->shares[i].weight != other->shares[i].weight)
            return false;
    return self->count == other->count;
}

riffle_status mixture_init(mixture *self, uint32_t sources, riffle_error *err) {
    *self = (mixture){.weights = calloc(sources, 2 * sizeof *self->weights),
                      .children = calloc(sources, 2 * sizeof *self->children),
                      .at_phase = calloc(sources, 2 * sizeof *self->at_phase),
                      .scratch = calloc(sources, 2 * sizeof *self->scratch)};
    const bool is_whole = self->weights && self->children && self->at_phase && self->scratch;
    return is_whole ? RIFFLE_OK : FAIL_MEMORY(err);
}

void mixture_free(mixture *self) {
    free(self->weights);
    free(self->children);
    free(self->at_phase);
    free(self->scratch);
}

/* The leaves, and the inner nodes before `end`, each stand in rising order. So the lightest node
 * that has no parent yet is the next of one kind or the other. A leaf wins a tie. */
static uint32_t take_lightest(const mixture *self, uint32_t *leaf, uint32_t *inner, uint32_t end) {
    const bool takes_leaf =
        *leaf < self->leaves && (*inner == end || self->weights[*leaf] <= self->weights[*inner]);
    return takes_leaf ? (*leaf)++ : (*inner)++;
}

void mixture_set(mixture *self, const weighting *weights) {
    memset(self->recent, 0, sizeof self->recent);
    self->leaves = weights->count;
    self->root = self->leaves ? 2 * self->leaves - 2 : 0;
    for (size_t i = 0; i < weights->count; i++)
        self->weights[i] = weights->shares[i].weight;
    uint32_t leaf = 0, inner = (uint32_t)self->leaves;
    for (uint32_t node = inner; self->leaves && node <= self->root; node++) {
        const uint32_t left = take_lightest(self, &leaf, &inner, node);
        const uint32_t right = take_lightest(self, &leaf, &inner, node);
        self->children[node] = (mixture_children){left, right};
        self->weights[node] = self->weights[left] + self->weights[right];
    }
    self->period = self->leaves ? self->weights[self->root] : 0;
}

/* Most dividends fit 64 bits, and then take one instruction in place of a library call. */
static uint64_t divide(uint128 dividend, uint64_t divisor) {
    return dividend >> 64 ? saturate(dividend / divisor) : (uint64_t)dividend / divisor;
}

/* How many of a node's first `turns` go left (a half rounds up), and whether the next one does. */
static uint64_t split(const mixture *self, size_t node, uint64_t turns, bool *next_goes_left) {
    const uint64_t step = 2 * self->weights[self->children[node].left];
    const uint64_t whole = 2 * self->weights[node];
    const uint128 scaled = (uint128)turns * step + self->weights[node];
    const uint64_t left = divide(scaled, whole);
    *next_goes_left = (uint64_t)scaled - left * whole >= whole - step;
    return left;
}

void mixture_enter(mixture *self, uint64_t phase) {
    self->at_phase[self->root] = phase;
    for (size_t node = self->root; self->leaves && node >= self->leaves; node--) {
        const uint64_t turns = self->at_phase[node], left = split(self, node, turns, &(bool){0});
        self->at_phase[self->children[node].left] = left;
        self->at_phase[self->children[node].right] = turns - left;
    }
}

static mixture_recent descend(const mixture *self, uint64_t turn) {
    size_t node = self->root;
    uint64_t own = turn;
    while (node >= self->leaves) {
        bool goes_left;
        const uint64_t left = split(self, node, own, &goes_left);
        own = goes_left ? left : own - left;
        node = goes_left ? self->children[node].left : self->children[node].right;
    }
    return (mixture_recent){.turn_plus_one = turn + 1, .earlier = own, .leaf = node};
}

mixture_pick mixture_at(mixture *self, uint64_t turn) {
    turn += self->at_phase[self->root];
    mixture_recent *found = &self->recent[turn % MIXTURE_RECENT_TURNS];
    if (found->turn_plus_one != turn + 1)
        *found = descend(self, turn);
    return (mixture_pick){.leaf = found->leaf,
                          .earlier = found->earlier - self->at_phase[found->leaf]};
}

const uint64_t *mixture_counts(mixture *self, uint64_t turns) {
    uint64_t *counts = self->scratch;
    counts[self->root] = turns;
    for (size_t node = self->root; self->leaves && node >= self->leaves; node--) {
        const mixture_children children = self->children[node];
        const uint64_t count = counts[node];
        const uint64_t left = count == 0
                                  ? 0
                                  : split(self, node, self->at_phase[node] + count, &(bool){0}) -
                                        self->at_phase[children.left];
        counts[children.left] = left;
        counts[children.right] = count - left;
    }
    return counts;
}

/* The inverse of `split`: the fewest turns of `parent` in which `child` gets so many `turns`. */
static uint64_t turns_to_fill(const mixture *self, size_t parent, size_t child, uint64_t turns,
                              bool is_left) {
    if (turns == NEVER)
        return NEVER;
    const uint128 scaled = (uint128)(2 * turns - 1) * self->weights[parent] - is_left;
    return min_u64(divide(scaled, 2 * self->weights[child]), NEVER - 1) + 1;
}

uint64_t mixture_turns_until(mixture *self, const uint64_t *quotas) {
    if (self->leaves == 0)
        return NEVER;
    uint64_t *needed = self->scratch;
    for (size_t leaf = 0; leaf < self->leaves; leaf++)
        needed[leaf] = quotas[leaf] - 1 < COUNT_MAX ? self->at_phase[leaf] + quotas[leaf] : NEVER;
    for (size_t node = self->leaves; node <= self->root; node++) {
        const uint32_t left = self->children[node].left, right = self->children[node].right;
        needed[node] = min_u64(turns_to_fill(self, node, left, needed[left], true),
                               turns_to_fill(self, node, right, needed[right], false));
    }
    return needed[self->root] - self->at_phase[self->root];
}
