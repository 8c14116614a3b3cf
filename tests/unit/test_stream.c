/* The arithmetic of shuffle/, with no loader and no files: golden vectors, and the mixture's
 * shares. */
#include "shuffle/decimal.h"
#include "shuffle/replica_slice.h"
#include "shuffle/sampler.h"
#include "shuffle/stream.h"
#include "tests/support/workspace.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SOURCES_MOST = 1000 };

typedef struct made_source {
    const char *name; /* in rising order */
    span range;
    uint64_t weight, epochs;
} made_source;

/* A stream with no loader around it. */
typedef struct bare {
    stream_spec spec;
    stream_source sources[SOURCES_MOST];
    share shares[SOURCES_MOST];
    source_plan plans[SOURCES_MOST];
    arena memory;
    cursor cursors[SOURCES_MOST];
    segment_settings settings;
    change segment;
    stream *stream;
    sampler *sampler;
} bare;

static int lightest_first(const void *a, const void *b) {
    const share *x = a, *y = b;
    return x->weight != y->weight ? compare_u64(x->weight, y->weight)
                                  : compare_u64(x->source, y->source);
}

static bare *stream_from(const made_source *sources, uint32_t count, order_spec order,
                         uint64_t phase) {
    bare *self = calloc(1, sizeof *self);
    for (uint32_t s = 0; s < count; s++) {
        self->sources[s] = (stream_source){.name = sources[s].name, .seq_len = 4, .order = order};
        self->shares[s] = (share){s, sources[s].weight};
        span range = sources[s].range;
        MUST(source_plan_init(&self->plans[s], &self->sources[s], &(source_past){1, &range},
                              sources[s].epochs, (decimal){.digits = 1}, &self->memory, &problem));
    }
    qsort(self->shares, count, sizeof(share), lightest_first);
    self->spec = (stream_spec){count, self->sources};
    self->settings = (segment_settings){.seed = order.seed, .seq_len = 4, .plans = self->plans};
    const stream_point start = {0, phase, &self->segment.weights, self->cursors};
    self->segment = (change){.settings = &self->settings,
                             .start = start,
                             .at_last_change = start,
                             .weights = {count, self->shares}};
    MUST(stream_create(&self->spec, 0, (group_counter){0}, &self->stream, &problem));
    MUST(sampler_create(&self->spec, (bounds_fetcher){0}, &self->sampler, &problem));
    stream_go_to_segment(self->stream, &(timeline){&self->segment}, 0, true);
    return self;
}

static bare *stream_of(const made_source *sources, uint32_t count, order_spec order) {
    return stream_from(sources, count, order, 0);
}

static void bare_destroy(bare *self) {
    stream_destroy(self->stream);
    sampler_destroy(self->sampler);
    arena_clear(&self->memory);
    free(self);
}

typedef struct stream_sample {
    uint32_t source;
    span tokens;
} stream_sample;

static stream_sample sample_at(bare *from, uint64_t position) {
    uint32_t source;
    sample_index at;
    sample_ranges sample;
    MUST(stream_advance(from->stream, position, &problem));
    cr_assert_eq(stream_position(from->stream), position);
    stream_peek(from->stream, &source, &at);
    MUST(sampler_ranges(from->sampler, source, &from->plans[source], &at, &sample, &problem));
    return (stream_sample){source, sample.pieces->tokens};
}

/* If one of these changes, so has every user's stream. */
Test(stream, golden_vectors_of_version_1) {
    static const uint64_t positions[] = {0, 1, 2, 1000, 4999, 123456789012};
    static const uint64_t golden[3][6] = {
        {401000347118362, 7280, 764580967453882, 696614500293762, 252287644797042, 68626750126722},
        {543816421209642, 40040, 373132637323042, 472734704736962, 586495844787722,
         683816898417722},
        {2, 1000, 42, 23322, 124402, 3840877849242}};
    const made_source sources[] = {{"code", {100, 4001}, 3, 1},
                                   {"math", {0, 999999}, 2, EPOCHS_ENDLESS},
                                   {"web", {0, 100000000000000}, 7, EPOCHS_ENDLESS}};
    for (int mode = SHUFFLE_GLOBAL; mode <= SHUFFLE_NONE; mode++) {
        bare *pinned = stream_of(sources, 3, (order_spec){mode, 1234, 128, 64});
        for (size_t i = 0; i < LENGTH_OF(positions); i++) {
            const stream_sample sample = sample_at(pinned, positions[i]);
            cr_expect_eq(sample.tokens.first * 10 + sample.source, golden[mode][i],
                         "mode %d, vector %zu: %lu", mode, i,
                         sample.tokens.first * 10 + sample.source);
        }
        bare_destroy(pinned);
    }
    cr_expect_eq(replica_slice_rotation(1234, 4096, 1000), 606);
}

Test(stream, each_epoch_gives_every_sample_once_in_a_new_order) {
    enum { SAMPLES = 1001 };
    const made_source source = {"web", {0, 4 * SAMPLES + 1}, 1, EPOCHS_ENDLESS};
    for (int mode = SHUFFLE_GLOBAL; mode <= SHUFFLE_BLOCKS; mode++) {
        bare *endless = stream_of(&source, 1, (order_spec){mode, 5, 16, 8});
        uint64_t times_seen[SAMPLES] = {0}, before[SAMPLES] = {0}, same_place = 0;
        for (uint64_t position = 0; position < UINT64_C(4) * SAMPLES; position++) {
            const uint64_t sample = sample_at(endless, position).tokens.first / 4;
            cr_assert_eq(times_seen[sample]++, position / SAMPLES);
            same_place += before[position % SAMPLES] == sample;
            before[position % SAMPLES] = sample;
        }
        cr_assert_lt(same_place, 20);
        bare_destroy(endless);
    }
}

Test(stream, the_next_epoch_is_not_the_next_seed) {
    enum { SAMPLES = 1000 };
    const made_source source = {"web", {0, 4 * SAMPLES + 1}, 1, EPOCHS_ENDLESS};
    for (uint64_t seed = 0; seed < 8; seed++) {
        bare *a = stream_of(&source, 1, (order_spec){.seed = seed});
        bare *b = stream_of(&source, 1, (order_spec){.seed = seed + 1});
        int same = 0;
        for (uint64_t i = SAMPLES; i < UINT64_C(3) * SAMPLES; i++)
            same += sample_at(a, i).tokens.first == sample_at(b, i - SAMPLES).tokens.first;
        cr_assert_lt(same, 12);
        bare_destroy(a);
        bare_destroy(b);
    }
}

/* The worst distance of any source from its share, over the prefixes of a period entered anywhere.
 */
static double worst_drift(uint32_t count, uint64_t weight_bits) {
    static char names[64][4];
    made_source sources[64];
    double total = 0, given[64] = {0}, worst = 0;
    for (uint32_t s = 0; s < count; s++) {
        snprintf(names[s], sizeof names[s], "%02u", s % 100);
        const uint64_t weight = 1 + random_below(UINT64_C(2) << random_below(weight_bits));
        sources[s] = (made_source){names[s], {0, 999}, weight, EPOCHS_ENDLESS};
        total += (double)weight;
    }
    bare *mixed = stream_from(sources, count, (order_spec){0}, random_below(2) * random_below(GIB));
    for (uint64_t n = 1; n <= 2000; n++) {
        given[sample_at(mixed, n - 1).source]++;
        for (uint32_t s = 0; s < count; s++)
            worst = fmax(worst, fabs(given[s] - (double)(n * sources[s].weight) / total));
    }
    bare_destroy(mixed);
    return worst;
}

Test(stream, sources_stay_within_the_stated_bounds_of_their_share_at_every_prefix) {
    for (int trial = 0; trial < 50; trial++) {
        cr_assert_leq(worst_drift(2 + (uint32_t)random_below(3), 10), 3);
        cr_assert_lt(worst_drift(5 + (uint32_t)random_below(60), 10), 3.36);
    }
}

Test(stream, tiny_weights_among_1000_sources_get_their_share) {
    enum { SOURCES = 1000 };
    static made_source sources[SOURCES];
    static char names[SOURCES][16];
    decimal values[SOURCES];
    uint64_t weights[SOURCES];
    double shares[SOURCES], total = 0;
    for (int s = 0; s < SOURCES; s++) {
        char text[16];
        snprintf(text, sizeof text, "%de-%d", 1 + s % 3, s % 8);
        cr_assert_not_null(decimal_parse(text, &values[s]));
        total += shares[s] = strtod(text, NULL);
        snprintf(names[s], sizeof names[s], "s%04d", s);
    }
    decimal_to_weights(values, SOURCES, weights);
    for (int s = 0; s < SOURCES; s++)
        sources[s] = (made_source){names[s], {0, 999}, weights[s], EPOCHS_ENDLESS};
    bare *mixed = stream_of(sources, SOURCES, (order_spec){0});
    MUST(stream_advance(mixed->stream, 987654321987, &problem));
    stream_state *state = malloc(stream_state_bytes(&mixed->spec));
    stream_get_state(mixed->stream, state);
    for (int s = 0; s < SOURCES; s++)
        cr_assert_lt(fabs((double)state->cursors[s].given - 987654321987 * shares[s] / total), 3,
                     "source %d", s);
    free(state);
    bare_destroy(mixed);
}

static void add_counts(void *totals, span positions, const weighting *weights,
                       const uint64_t *counts) {
    uint64_t sum = 0;
    for (size_t i = 0; i < weights->count; i++) {
        ((uint64_t *)totals)[weights->shares[i].source] += counts[i];
        sum += counts[i];
    }
    cr_assert_eq(sum, positions.count);
}

Test(stream, of_many_sources_that_run_out_each_gives_its_epochs_and_a_jump_counts_the_same) {
    enum { SOURCES = 300 };
    made_source sources[SOURCES];
    uint64_t stepped[SOURCES] = {0}, observed[SOURCES] = {0}, total = 0;
    for (uint64_t s = 0; s < SOURCES; s++) {
        sources[s] = (made_source){"s", {0, 4 * (1 + s % 23) + 1}, 1 + s * s % 101, 1 + s % 2};
        total += (1 + s % 23) * (1 + s % 2);
    }
    bare *stepping = stream_of(sources, SOURCES, (order_spec){SHUFFLE_NONE, 7}),
         *jumping = stream_of(sources, SOURCES, (order_spec){SHUFFLE_NONE, 7});
    for (uint64_t position = 0; position < total; position++) {
        const stream_sample sample = sample_at(stepping, position);
        cr_assert_eq(sample.tokens.first,
                     4 * (stepped[sample.source]++ % (1 + sample.source % 23)));
    }
    stream_observe(jumping->stream, (turn_observer){add_counts, observed});
    MUST(stream_advance(jumping->stream, UINT64_MAX, &problem));
    cr_assert_eq(stream_position(jumping->stream), total);
    for (uint64_t s = 0; s < SOURCES; s++)
        cr_assert(observed[s] == (1 + s % 23) * (1 + s % 2) && stepped[s] == observed[s]);
    bare_destroy(stepping);
    bare_destroy(jumping);
}
