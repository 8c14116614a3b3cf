/* The reference's mixing of sources, and how weights, skips and resumes change it. */
#include "tests/support/reference.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { SOURCES = REFERENCE_SOURCES_MAX };

typedef struct source_state {
    uint64_t epoch;
    reference_sample *samples; /* of that epoch, once it has begun */
    size_t count, given;
} source_state;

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

typedef struct run {
    const reference_job *job;
    source_state states[SOURCES];
    uint64_t weights[SOURCES], in_force[SOURCES];
    tree mixture;
} run;

static void build_mixture(run *self, uint64_t position) {
    tree *mixture = &self->mixture;
    *mixture = (tree){0};
    for (int s = 0; s < SOURCES; s++)
        if (self->in_force[s] > 0)
            mixture->nodes[mixture->count++] = (node){.weight = self->in_force[s], .source = s};
    for (int joins = mixture->count - 1; joins > 0; joins--) {
        const int left = take_lightest(mixture), right = take_lightest(mixture);
        const uint64_t weight = mixture->nodes[left].weight + mixture->nodes[right].weight;
        mixture->nodes[mixture->count++] =
            (node){.weight = weight, .source = -1, .left = left, .right = right};
    }
    if (position == 0 || mixture->count == 0)
        return;
    const uint64_t phase =
        reference_derive(reference_derive(self->job->seed, 2), position) % (1ULL << 62);
    for (uint64_t turns = phase % mixture->nodes[mixture->count - 1].weight; turns > 0; turns--)
        next_source(mixture);
}

static uint64_t sum_of(const uint64_t *weights) {
    uint64_t sum = 0;
    for (int s = 0; s < SOURCES; s++)
        sum += weights[s];
    return sum;
}

static bool same_shares(const uint64_t *a, const uint64_t *b) {
    bool same = (sum_of(a) == 0) == (sum_of(b) == 0);
    for (int s = 0; s < SOURCES; s++)
        same &= a[s] * sum_of(b) == b[s] * sum_of(a);
    return same;
}

static void reweigh(run *self, uint64_t position) {
    uint64_t in_force[SOURCES];
    for (int s = 0; s < SOURCES; s++) {
        const uint64_t epochs = self->job->sources[s].epochs;
        in_force[s] = epochs != 0 && self->states[s].epoch >= epochs ? 0 : self->weights[s];
    }
    const bool is_real = !same_shares(in_force, self->in_force);
    memcpy(self->in_force, in_force, sizeof in_force);
    if (is_real)
        build_mixture(self, position);
}

static uint64_t tokens_in_range(const reference_source *source) {
    const uint64_t to_percent = source->to_percent ? source->to_percent : 100;
    if (!source->packing)
        return source->tokens * to_percent / 100 - source->tokens * source->from_percent / 100;
    uint64_t documents, *bounds = reference_bounds(source, &documents);
    const uint64_t tokens =
        bounds[documents * to_percent / 100] - bounds[documents * source->from_percent / 100];
    free(bounds);
    return tokens;
}

static void weights_by_settings(const reference_job *job, uint64_t position, uint64_t *weights) {
    memset(weights, 0, SOURCES * sizeof *weights);
    for (int s = 0; job->sources[s].name; s++)
        if (!job->sources[s].is_absent)
            weights[s] =
                job->sources[s].weight ? job->sources[s].weight : tokens_in_range(&job->sources[s]);
    for (const reference_entry *entry = job->schedule; entry->at_tokens; entry++)
        if (entry->at_tokens <= position * job->seq_len)
            memcpy(weights, entry->weights, sizeof entry->weights);
}

static void resume(run *self, const reference_job *job, uint64_t position, uint64_t *restarts) {
    uint64_t then[SOURCES], today[SOURCES];
    weights_by_settings(self->job, position, then);
    weights_by_settings(job, position, today);
    for (int s = 0; job->sources[s].name; s++) {
        const reference_source *source = &job->sources[s];
        if (source->is_absent) {
            self->weights[s] = 0;
            continue;
        }
        if (source->restart != 0 && source->restart != restarts[s]) {
            reference_free(self->states[s].samples, self->states[s].count);
            self->states[s] = (source_state){0};
        }
        restarts[s] = source->restart;
    }
    if (!same_shares(then, today) || sum_of(self->weights) == 0)
        memcpy(self->weights, today, sizeof today);
    self->job = job;
}

static reference_sample take(run *self, int s) {
    source_state *state = &self->states[s];
    if (!state->samples)
        state->samples = reference_epoch(self->job, s, state->epoch, &state->count);
    assert(state->count > 0);
    const reference_sample sample = state->samples[state->given];
    state->samples[state->given].cells = NULL;
    if (++state->given == state->count) {
        free(state->samples);
        *state = (source_state){.epoch = state->epoch + 1};
    }
    return sample;
}

static void pass_schedule(run *self, uint64_t position) {
    const uint64_t length = self->job->seq_len;
    for (const reference_entry *entry = self->job->schedule; entry->at_tokens; entry++)
        if ((entry->at_tokens + length - 1) / length == position)
            memcpy(self->weights, entry->weights, sizeof entry->weights);
    reweigh(self, position);
}

reference_sample *reference_stream(const reference_job *job, const reference_events *events,
                                   size_t limit, size_t *count, bool *is_error) {
    reference_sample *samples = calloc(limit + 1, sizeof *samples);
    run self = {.job = job};
    uint64_t restarts[SOURCES];
    for (int s = 0; s < SOURCES; s++)
        restarts[s] = job->sources[s].restart;
    weights_by_settings(job, 0, self.weights);
    size_t next_event = 0;
    for (*count = 0;; ++*count) {
        pass_schedule(&self, *count);
        for (; events && next_event < events->count && events->items[next_event].position == *count;
             next_event++) {
            const reference_event *event = &events->items[next_event];
            if (event->resumes)
                resume(&self, &event->job, *count, restarts);
            else if (event->skip_count == 0)
                memcpy(self.weights, event->weights, sizeof event->weights);
            reweigh(&self, *count);
        }
        *is_error = self.job->stops_when_exhausted &&
                    memcmp(self.weights, self.in_force, sizeof self.weights) != 0;
        if (*count == limit || *is_error || self.mixture.count == 0)
            break;
        samples[*count] = take(&self, next_source(&self.mixture));
    }
    for (int s = 0; s < SOURCES; s++)
        reference_free(self.states[s].samples, self.states[s].count);
    return samples;
}

uint64_t reference_offset(uint64_t seed, uint64_t position, int replica, int replicas, int batch) {
    const uint64_t turn =
        reference_derive(reference_derive(seed, 3), position) % (uint64_t)replicas;
    return ((uint64_t)replica + turn) % (uint64_t)replicas * (uint64_t)batch;
}
