#include "shuffle/deal.h"
#include "shuffle/decimal.h"
#include "shuffle/stream.h"
#include "tests/support/workspace.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static stream *stream_of(const stream_source *sources, uint32_t count, order_spec order) {
    const stream_spec spec = {
        .seq_len = 4, .order = order, .source_count = count, .sources = sources};
    stream *made;
    MUST(stream_create(&spec, &made, &problem));
    return made;
}

static stream_sample sample_at(stream *from, uint64_t position) {
    cr_assert_eq(stream_seek(from, position), position);
    return stream_peek(from);
}

/* If one of these changes, so has every user's stream. */
Test(stream, golden_vectors_of_version_1) {
    static const uint64_t positions[] = {0, 1, 2, 1000, 4999, 123456789012};
    static const uint64_t golden[3][6] = {
        {401000347118362, 7280, 764580967453882, 696614500293762, 252287644797042, 68626750126722},
        {543816421209642, 40040, 373132637323042, 472734704736962, 586495844787722,
         683816898417722},
        {2, 1000, 42, 23322, 124402, 3840877849242}};
    const stream_source sources[] = {{"code", {100, 4001}, 3, 1},
                                     {"math", {0, 999999}, 2, EPOCHS_ENDLESS},
                                     {"web", {0, 100000000000000}, 7, EPOCHS_ENDLESS}};
    for (int mode = SHUFFLE_GLOBAL; mode <= SHUFFLE_NONE; mode++) {
        stream *pinned = stream_of(sources, 3, (order_spec){mode, 1234, 128, 64});
        for (size_t i = 0; i < LENGTH_OF(positions); i++) {
            const stream_sample sample = sample_at(pinned, positions[i]);
            cr_expect_eq(sample.tokens.first * 10 + sample.source, golden[mode][i],
                         "mode %d, vector %zu: %lu", mode, i,
                         sample.tokens.first * 10 + sample.source);
        }
        stream_destroy(pinned);
    }
    cr_expect_eq(deal_turn(1234, 4096, 1000), 606);
}

Test(stream, each_epoch_gives_every_sample_once_in_a_new_order) {
    enum { SAMPLES = 1001 };
    const stream_source source = {"web", {0, 4 * SAMPLES + 1}, 1, EPOCHS_ENDLESS};
    for (int mode = SHUFFLE_GLOBAL; mode <= SHUFFLE_BLOCKS; mode++) {
        stream *endless = stream_of(&source, 1, (order_spec){mode, 5, 16, 8});
        uint64_t times_seen[SAMPLES] = {0}, before[SAMPLES] = {0}, same_place = 0;
        for (uint64_t position = 0; position < UINT64_C(4) * SAMPLES; position++) {
            const uint64_t sample = sample_at(endless, position).tokens.first / 4;
            cr_assert_eq(times_seen[sample]++, position / SAMPLES);
            same_place += before[position % SAMPLES] == sample;
            before[position % SAMPLES] = sample;
        }
        cr_assert_lt(same_place, 20);
        stream_destroy(endless);
    }
}

Test(stream, the_next_epoch_is_not_the_next_seed) {
    enum { SAMPLES = 1000 };
    const stream_source source = {"web", {0, 4 * SAMPLES + 1}, 1, EPOCHS_ENDLESS};
    for (uint64_t seed = 0; seed < 8; seed++) {
        stream *a = stream_of(&source, 1, (order_spec){.seed = seed});
        stream *b = stream_of(&source, 1, (order_spec){.seed = seed + 1});
        int same = 0;
        for (uint64_t i = SAMPLES; i < UINT64_C(3) * SAMPLES; i++)
            same += sample_at(a, i).tokens.first == sample_at(b, i - SAMPLES).tokens.first;
        cr_assert_lt(same, 12);
        stream_destroy(a);
        stream_destroy(b);
    }
}

Test(stream, four_sources_stay_within_3_samples_of_their_share_at_every_prefix) {
    for (int trial = 0; trial < 50; trial++) {
        stream_source sources[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}, {.name = "d"}};
        double total = 0, given[4] = {0}, worst = 0;
        for (int s = 0; s < 4; s++) {
            sources[s] =
                (stream_source){sources[s].name, {0, 999}, 1 + random_below(1000), EPOCHS_ENDLESS};
            total += (double)sources[s].weight;
        }
        stream *mixed = stream_of(sources, 4, (order_spec){0});
        for (uint64_t n = 1; n <= 3000; n++) {
            given[sample_at(mixed, n - 1).source]++;
            for (int s = 0; s < 4; s++)
                worst = fmax(worst, fabs(given[s] - (double)(n * sources[s].weight) / total));
        }
        cr_assert_leq(worst, 3);
        stream_destroy(mixed);
    }
}

Test(stream, tiny_weights_among_1000_sources_get_their_share) {
    enum { SOURCES = 1000 };
    static stream_source sources[SOURCES];
    static char names[SOURCES][16];
    decimal values[SOURCES];
    uint64_t weights[SOURCES], cursors[SOURCES];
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
        sources[s] = (stream_source){names[s], {0, 999}, weights[s], EPOCHS_ENDLESS};
    stream *mixed = stream_of(sources, SOURCES, (order_spec){0});
    stream_seek(mixed, 987654321987);
    stream_get_state(mixed, &(stream_state){.cursors = cursors});
    for (int s = 0; s < SOURCES; s++)
        cr_assert_lt(fabs((double)cursors[s] - 987654321987 * shares[s] / total), 3, "source %d",
                     s);
    stream_destroy(mixed);
}
