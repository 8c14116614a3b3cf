/* The reference's mixing of sources, and how weights, skips and resumes change it. */
#include "tests/support/reference_cursor.h"

#include <stdlib.h>
#include <string.h>

enum { SOURCES = REFERENCE_SOURCES_MAX };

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
    reference_tables tables[SOURCES]; /* zeroed for a source that has never been listed */
    uint64_t tokens;                  /* in the samples so far */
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
    for (int s = 0; s < SOURCES; s++)
        in_force[s] =
            self->weights[s] == 0 || reference_has_run_out(&self->tables[s]) ? 0 : self->weights[s];
    const bool is_real = !same_shares(in_force, self->in_force);
    memcpy(self->in_force, in_force, sizeof in_force);
    if (is_real)
        build_mixture(self, position);
}

static void weights_by_settings(const run *self, uint64_t *weights) {
    memset(weights, 0, SOURCES * sizeof *weights);
    for (int s = 0; self->job->sources[s].name; s++) {
        const reference_source *source = &self->job->sources[s];
        const uint64_t percent = source->repeat_percent ? source->repeat_percent : 100;
        if (!source->is_absent)
            weights[s] = source->weight
                             ? source->weight
                             : reference_tokens_in_parts(&self->tables[s]) * percent / 100;
    }
    for (const reference_entry *entry = self->job->schedule; entry->at_tokens; entry++)
        if (entry->at_tokens <= self->tokens)
            memcpy(weights, entry->weights, sizeof entry->weights);
}

static void adopt_settings(run *self, const reference_job *job) {
    self->job = job;
    for (int s = 0; job->sources[s].name; s++) {
        const reference_source *source = &job->sources[s], *before = self->tables[s].source;
        if (source->is_absent)
            self->weights[s] = 0;
        else if (!before || (source->restart != 0 && source->restart != before->restart))
            reference_start(&self->tables[s], job, s, 0);
        else
            reference_adopt(&self->tables[s], job);
    }
}

static void resume(run *self, const reference_job *job) {
    uint64_t then[SOURCES], without_growth[SOURCES];
    weights_by_settings(self, then);
    const bool were_set = !same_shares(self->weights, then);
    adopt_settings(self, job);
    weights_by_settings(self, without_growth);
    for (int s = 0; job->sources[s].name; s++)
        if (!job->sources[s].is_absent)
            reference_grow(&self->tables[s]);
    if (!were_set || !same_shares(then, without_growth) || sum_of(self->weights) == 0)
        weights_by_settings(self, self->weights);
}

static void count_tokens(run *self, uint64_t tokens) {
    for (const reference_entry *entry = self->job->schedule; entry->at_tokens; entry++)
        if (entry->at_tokens > self->tokens && entry->at_tokens <= self->tokens + tokens)
            memcpy(self->weights, entry->weights, sizeof entry->weights);
    self->tokens += tokens;
}

static void apply(run *self, const reference_event *event) {
    if (event->resumes)
        resume(self, &event->job);
    else if (event->skip_count == 0)
        memcpy(self->weights, event->weights, sizeof event->weights);
    reweigh(self, event->position);
}

/* Returns NULL if the stream stops here. */
static reference_tables *whose_turn(run *self, uint64_t position, bool *is_error) {
    for (;;) {
        *is_error = self->job->stops_when_exhausted &&
                    memcmp(self->weights, self->in_force, sizeof self->weights) != 0;
        if (*is_error || self->mixture.count == 0)
            return NULL;
        reference_tables *source = &self->tables[next_source(&self->mixture)];
        reference_prepare(source);
        if (!reference_has_run_out(source))
            return source;
        reweigh(self, position);
    }
}

reference_sample *reference_stream(const reference_job *job, const reference_events *events,
                                   size_t limit, size_t *count, bool *is_error) {
    reference_sample *samples = calloc(limit + 1, sizeof *samples);
    run self = {0};
    adopt_settings(&self, job);
    weights_by_settings(&self, self.weights);
    size_t next = 0;
    for (*count = 0;; ++*count) {
        reweigh(&self, *count);
        while (events && next < events->count && events->items[next].position == *count)
            apply(&self, &events->items[next++]);
        reference_tables *source = whose_turn(&self, *count, is_error);
        samples[*count].seq_len = self.job->seq_len;
        if (!source || *count == limit)
            break;
        samples[*count] = reference_take(source);
        count_tokens(&self, self.job->seq_len);
    }
    for (int s = 0; s < SOURCES; s++)
        reference_finish(&self.tables[s]);
    return samples;
}

reference_sample *reference_epoch(const reference_job *job, int number, uint64_t epoch,
                                  size_t *count) {
    reference_tables tables = {0};
    reference_sample *samples = NULL;
    reference_job endless = *job;
    endless.sources[number].epochs = 0;
    reference_start(&tables, &endless, number, epoch);
    reference_prepare(&tables);
    for (*count = 0; tables.epoch == epoch; ++*count) {
        if ((*count & (*count - 1)) == 0)
            samples = realloc(samples, (2 * *count + 1) * sizeof *samples);
        samples[*count] = reference_take(&tables);
    }
    reference_finish(&tables);
    return samples;
}

void reference_free(reference_sample *samples, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(samples[i].cells);
    free(samples);
}

uint64_t reference_offset(uint64_t seed, uint64_t position, int replica, int replicas, int batch) {
    const uint64_t turn =
        reference_derive(reference_derive(seed, 3), position) % (uint64_t)replicas;
    return ((uint64_t)replica + turn) % (uint64_t)replicas * (uint64_t)batch;
}
