#include "shuffle/stream.h"

#include "shuffle/keys.h"
#include "shuffle/mixture.h"

#include <stdlib.h>
#include <string.h>

struct stream {
    stream_spec spec;
    uint64_t position, position_limit;
    stream_state origin;
    order *orders;
    uint32_t *lightest_first;
    uint64_t *limits; /* samples that each source gives in all */

    /* The current period. */
    mixture mixture;
    uint64_t start, end, start_phase;
    uint32_t exhausted;
    uint64_t *start_cursors;
    uint64_t *start_counts; /* the mixture's counts at start_phase */

    uint64_t *scratch;
};

uint64_t stream_position_limit(uint64_t seq_len) {
    return COUNT_MAX / seq_len;
}

uint64_t stream_source_limit(const stream_source *source, uint64_t seq_len) {
    return saturate((uint128)source->epochs * concat_samples(source->range.count, seq_len));
}

/* Always entering at turn 0 would starve light sources, whose first turn comes late. */
uint64_t stream_entry_phase(uint64_t seed, uint64_t position) {
    return position == 0 ? 0 : key_derive(key_derive(seed, KEY_MIXTURE), position) % COUNT_MAX;
}

bool stream_is_exhausted(const stream *self, uint32_t source) {
    return self->start_cursors[source] >= self->limits[source];
}

/* Begins a period at the current position, from start_cursors. */
static void begin_period(stream *self, uint64_t phase) {
    const uint32_t sources = self->spec.source_count;
    uint64_t *weights = self->scratch;
    self->exhausted = 0;
    for (uint32_t s = 0; s < sources; s++) {
        const bool exhausted = stream_is_exhausted(self, s);
        weights[s] = exhausted ? 0 : self->spec.sources[s].weight;
        self->exhausted += exhausted;
    }
    mixture_set(&self->mixture, weights, self->lightest_first);
    self->start = self->end = self->position;
    self->start_phase = self->mixture.period ? phase % self->mixture.period : 0;
    mixture_counts(&self->mixture, self->start_phase, self->start_counts);
    if (self->mixture.period == 0)
        return;

    uint64_t *quotas = self->scratch;
    for (uint32_t s = 0; s < sources; s++)
        quotas[s] = saturate((uint128)self->start_counts[s] + self->limits[s] -
                             min_u64(self->start_cursors[s], self->limits[s]));
    const uint64_t length = mixture_turns_until(&self->mixture, quotas) - self->start_phase;
    self->end = self->start + min_u64(length, self->position_limit - self->start);
}

static int by_weight_then_name(const void *a, const void *b, void *context) {
    const stream_source *sources = ((const stream *)context)->spec.sources;
    const uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    const int by_weight = compare_u64(sources[x].weight, sources[y].weight);
    return by_weight ? by_weight : compare_u64(x, y);
}

riffle_status stream_create(const stream_spec *spec, stream **out, riffle_error *err) {
    const uint32_t sources = spec->source_count;
    stream *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = *spec;
    self->position_limit = stream_position_limit(spec->seq_len);
    self->orders = calloc(sources, sizeof(order));
    self->lightest_first = calloc(sources, sizeof(uint32_t));
    self->limits = calloc(sources, sizeof(uint64_t));
    self->start_cursors = calloc(sources, sizeof(uint64_t));
    self->start_counts = calloc(sources, sizeof(uint64_t));
    self->scratch = calloc(sources, sizeof(uint64_t));
    self->origin.cursors = calloc(sources, sizeof(uint64_t));
    if (!self->origin.cursors || !self->orders || !self->lightest_first || !self->limits ||
        !self->start_cursors || !self->start_counts || !self->scratch ||
        mixture_init(&self->mixture, sources, err) != RIFFLE_OK) {
        stream_destroy(self);
        return FAIL_MEMORY(err);
    }
    for (uint32_t s = 0; s < sources; s++) {
        const stream_source *source = &spec->sources[s];
        const uint64_t samples = concat_samples(source->range.count, spec->seq_len);
        order_init(&self->orders[s], &spec->order, source->name, samples);
        self->limits[s] = stream_source_limit(source, spec->seq_len);
        self->lightest_first[s] = s;
    }
    qsort_r(self->lightest_first, sources, sizeof(uint32_t), by_weight_then_name, self);
    stream_set_state(self, &self->origin);
    *out = self;
    return RIFFLE_OK;
}

void stream_destroy(stream *self) {
    if (!self)
        return;
    mixture_free(&self->mixture);
    free(self->origin.cursors);
    free(self->orders);
    free(self->lightest_first);
    free(self->limits);
    free(self->start_cursors);
    free(self->start_counts);
    free(self->scratch);
    free(self);
}

uint64_t stream_position(const stream *self) {
    return self->position;
}

bool stream_has_ended(const stream *self) {
    return self->start == self->end;
}

uint32_t stream_exhausted_count(const stream *self) {
    return self->exhausted;
}

static uint64_t current_turn(const stream *self) {
    return self->start_phase + (self->position - self->start);
}

static void current_cursors(stream *self, uint64_t *cursors) {
    mixture_counts(&self->mixture, current_turn(self), self->scratch);
    for (uint32_t s = 0; s < self->spec.source_count; s++)
        cursors[s] = self->start_cursors[s] + (self->scratch[s] - self->start_counts[s]);
}

uint64_t stream_seek(stream *self, uint64_t position) {
    if (position < self->start)
        stream_set_state(self, &self->origin);
    while (position >= self->end && !stream_has_ended(self)) {
        self->position = self->end;
        current_cursors(self, self->start_cursors);
        begin_period(self, stream_entry_phase(self->spec.order.seed, self->position));
    }
    self->position = clamp_u64(position, self->start, self->end);
    return self->position;
}

stream_sample stream_peek(stream *self) {
    const mixture_pick turn = mixture_at(&self->mixture, current_turn(self));
    const uint32_t s = turn.source;
    const uint64_t cursor = self->start_cursors[s] + (turn.earlier - self->start_counts[s]);
    const order_pick pick = order_at(&self->orders[s], cursor);
    return (stream_sample){
        .source = s,
        .tokens = concat_span(self->spec.sources[s].range, self->spec.seq_len, pick.sample),
        .window = pick.window};
}

void stream_get_state(stream *self, stream_state *state) {
    state->position = self->position;
    state->phase = self->mixture.period ? current_turn(self) % self->mixture.period : 0;
    current_cursors(self, state->cursors);
}

void stream_set_state(stream *self, const stream_state *state) {
    self->position = state->position;
    memcpy(self->start_cursors, state->cursors, self->spec.source_count * sizeof(uint64_t));
    begin_period(self, state->phase);
}

const stream_state *stream_origin(const stream *self) {
    return &self->origin;
}

void stream_set_origin(stream *self, const stream_state *origin) {
    self->origin.position = origin->position;
    self->origin.phase = origin->phase;
    memcpy(self->origin.cursors, origin->cursors, self->spec.source_count * sizeof(uint64_t));
    stream_set_state(self, origin);
}
