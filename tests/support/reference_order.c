/* The reference's keys and orders. */
#include "tests/support/reference_tables.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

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

uint64_t reference_epoch_key(const reference_tables *self, size_t part) {
    const char *name = self->source->name;
    uint64_t key =
        reference_derive(reference_derive(self->job->seed, 1), XXH3_64bits(name, strlen(name)));
    if (part > 0)
        key = reference_derive(reference_derive(key, 1ULL << 63), part);
    return reference_derive(key, self->epoch);
}

void reference_shuffle(void *items, uint64_t count, size_t size, uint64_t key) {
    char *before = calloc(count + 1, size);
    for (uint64_t i = 0; i < count; i++)
        memcpy(before + i * size, (char *)items + i * size, size);
    for (uint64_t i = 0; i < count; i++)
        memcpy((char *)items + i * size, before + reference_permute(count, key, 8, i) * size, size);
    free(before);
}

static void order_in_blocks(const reference_job *job, interval units, uint64_t key,
                            uint64_t *order) {
    const uint64_t length = job->block_samples,
                   blocks = (units.to - units.from + length - 1) / length;
    uint64_t filled = 0, window_start = 0;
    for (uint64_t slot = 0; slot < blocks; slot++) {
        const uint64_t first = units.from + reference_permute(blocks, key, 8, slot) * length;
        for (uint64_t unit = first; unit < first + length && unit < units.to; unit++)
            order[filled++] = unit;
        if ((slot + 1) % job->window_blocks == 0 || slot + 1 == blocks) {
            reference_shuffle(order + window_start, filled - window_start, sizeof *order,
                              reference_derive(key, 8 + slot / job->window_blocks));
            window_start = filled;
        }
    }
}

uint64_t *reference_order_of_part(reference_tables *self, size_t part) {
    const interval units = self->parts[part];
    const uint64_t count = units.to - units.from, key = reference_epoch_key(self, part);
    uint64_t *order = reference_allocate(self, count, sizeof *order);
    for (uint64_t i = 0; i < count; i++)
        order[i] = units.from + i;
    if (is_word(self->job->shuffle, "blocks"))
        order_in_blocks(self->job, units, key, order);
    else if (!is_word(self->job->shuffle, "none"))
        reference_shuffle(order, count, sizeof *order, key);
    return order;
}

void reference_join(reference_tables *self, uint64_t c, const uint64_t *part, uint64_t m) {
    const uint64_t n = self->places, *earlier = self->order;
    c = is_word(self->job->shuffle, "none") ? n : c;
    self->places = n + m;
    self->order = reference_allocate(self, n + m, sizeof *self->order);
    for (uint64_t place = 0; place < c; place++)
        self->order[place] = earlier[place];
    for (uint64_t j = 0, T = n - c + m; j < T; j++) {
        const uint64_t a = j * m / T;
        self->order[c + j] = (j + 1) * m / T > a ? part[a] : earlier[c + j - a];
    }
}
