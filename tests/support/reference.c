#include "tests/support/reference.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

uint32_t reference_token(int source, uint64_t offset) {
    if (offset % 23 == 5 || offset % 101 < 2)
        return REFERENCE_EOS;
    return (uint32_t)(10 + (offset + 5000 * (uint64_t)source) % 32000);
}

static uint64_t scramble(uint64_t x) {
    x ^= x >> 30;
    x *= 0xbf58476d1ce4e5b9;
    x ^= x >> 27;
    x *= 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

uint64_t reference_derive(uint64_t parent, uint64_t value) {
    return scramble(scramble(parent + 0x9e3779b97f4a7c15) + value);
}

uint64_t reference_permute(uint64_t size, uint64_t key, int rounds, uint64_t index) {
    uint64_t lows = 16, highs = 16;
    while (lows * highs < size)
        *(highs == lows ? &highs : &lows) *= 2;
    uint64_t high = index / lows, low = index % lows;
    for (int round = 0; round < rounds; round++) {
        const uint64_t round_key = reference_derive(key, (uint64_t)round);
        if (round % 2 == 0)
            high ^= scramble(low + round_key) % highs;
        else
            low ^= scramble(high + round_key) % lows;
    }
    const uint64_t value = high * lows + low;
    return value < size ? value : reference_permute(size, key, rounds, value);
}

static void shuffle(uint64_t *items, uint64_t count, uint64_t key) {
    uint64_t *before = calloc(count + 1, sizeof *before);
    memcpy(before, items, count * sizeof *items);
    for (uint64_t i = 0; i < count; i++)
        items[i] = before[reference_permute(count, key, 8, i)];
    free(before);
}

static void order_in_blocks(const reference_job *job, uint64_t *order, uint64_t samples,
                            uint64_t key) {
    const uint64_t length = job->block_samples, blocks = (samples + length - 1) / length;
    uint64_t filled = 0, window_start = 0;
    for (uint64_t slot = 0; slot < blocks; slot++) {
        const uint64_t block = reference_permute(blocks, key, 8, slot);
        for (uint64_t s = block * length; s < (block + 1) * length && s < samples; s++)
            order[filled++] = s;
        if ((slot + 1) % job->window_blocks == 0 || slot + 1 == blocks) {
            shuffle(order + window_start, filled - window_start,
                    reference_derive(key, 8 + slot / job->window_blocks));
            window_start = filled;
        }
    }
}

typedef struct source_state {
    uint64_t from, to, samples, given;
    uint64_t *order; /* of the current epoch */
} source_state;

static void order_epoch(const reference_job *job, const char *name, source_state *state) {
    const uint64_t source_key =
        reference_derive(reference_derive(job->seed, 1), XXH3_64bits(name, strlen(name)));
    const uint64_t key = reference_derive(source_key, state->given / state->samples);
    for (uint64_t i = 0; i < state->samples; i++)
        state->order[i] = i;
    if (!job->shuffle || strcmp(job->shuffle, "global") == 0)
        shuffle(state->order, state->samples, key);
    else if (strcmp(job->shuffle, "blocks") == 0)
        order_in_blocks(job, state->order, state->samples, key);
}

typedef struct node {
    uint64_t weight, seen, sent_left;
    int source, left, right;
    bool has_parent;
} node;

typedef struct tree {
    node nodes[2 * REFERENCE_SOURCES_MAX];
    int count;
} tree;

static int take_lightest(tree *self) {
    int best = -1;
    for (int i = 0; i < self->count; i++)
        if (!self->nodes[i].has_parent &&
            (best < 0 || self->nodes[i].weight < self->nodes[best].weight))
            best = i;
    self->nodes[best].has_parent = true;
    return best;
}

static int next_source(tree *self) {
    node *at = &self->nodes[self->count - 1];
    while (at->source < 0) {
        at->seen++;
        const uint64_t due =
            (2 * at->seen * self->nodes[at->left].weight + at->weight) / (2 * at->weight);
        const bool goes_left = due > at->sent_left;
        at->sent_left = due;
        at = &self->nodes[goes_left ? at->left : at->right];
    }
    return at->source;
}

static bool has_run_out(const reference_source *source, const source_state *state) {
    return source->epochs != 0 && state->given == source->epochs * state->samples;
}

static void plant(tree *self, const reference_job *job, const source_state *states,
                  uint64_t position) {
    *self = (tree){0};
    for (int s = 0; job->sources[s].name; s++) {
        const uint64_t weight = job->sources[s].weight;
        if (!has_run_out(&job->sources[s], &states[s]))
            self->nodes[self->count++] =
                (node){.weight = weight ? weight : states[s].to - states[s].from, .source = s};
    }
    for (int joins = self->count - 1; joins > 0; joins--) {
        const int left = take_lightest(self), right = take_lightest(self);
        const uint64_t weight = self->nodes[left].weight + self->nodes[right].weight;
        self->nodes[self->count++] =
            (node){.weight = weight, .source = -1, .left = left, .right = right};
    }
    if (position == 0 || self->count == 0)
        return;
    const uint64_t phase =
        reference_derive(reference_derive(job->seed, 2), position) % (1ULL << 62);
    for (uint64_t turns = phase % self->nodes[self->count - 1].weight; turns > 0; turns--)
        next_source(self);
}

size_t reference_stream(const reference_job *job, reference_sample *samples, size_t limit) {
    source_state states[REFERENCE_SOURCES_MAX] = {0};
    for (int s = 0; job->sources[s].name; s++) {
        const reference_source *source = &job->sources[s];
        source_state *state = &states[s];
        state->from = source->tokens * source->from_percent / 100;
        state->to = source->tokens * (source->to_percent ? source->to_percent : 100) / 100;
        state->samples = 1;
        while (state->from + state->samples * job->seq_len + 1 < state->to)
            state->samples++;
        state->order = calloc(state->samples + 1, sizeof(uint64_t));
    }
    tree mixture;
    plant(&mixture, job, states, 0);
    size_t count = 0;
    while (count < limit && mixture.count > 0) {
        const int s = next_source(&mixture);
        source_state *state = &states[s];
        assert(state->samples > 0);
        if (state->given % state->samples == 0)
            order_epoch(job, job->sources[s].name, state);
        const uint64_t first =
            state->from + state->order[state->given++ % state->samples] * job->seq_len;
        const uint64_t end = first + job->seq_len + 1;
        samples[count++] =
            (reference_sample){s, first, (end < state->to ? end : state->to) - first};
        if (has_run_out(&job->sources[s], state))
            plant(&mixture, job, states, count);
    }
    for (int s = 0; s < REFERENCE_SOURCES_MAX; s++)
        free(states[s].order);
    return count;
}

uint64_t reference_first_sample(uint64_t seed, uint64_t position, int replica, int replicas,
                                int batch) {
    const uint64_t turn =
        reference_derive(reference_derive(seed, 3), position) % (uint64_t)replicas;
    return position + ((uint64_t)replica + turn) % (uint64_t)replicas * (uint64_t)batch;
}
