#include "shuffle/feistel.h"

#include "base/arithmetic.h"
#include "shuffle/keys.h"

void feistel_init(feistel *self, uint64_t size, uint64_t key) {
    unsigned bits = FEISTEL_MIN_BITS;
    while ((UINT64_C(1) << bits) < size)
        bits++;
    self->size = size;
    self->low_bits = bits / 2;
    self->low_mask = (UINT64_C(1) << self->low_bits) - 1;
    self->high_mask = (UINT64_C(1) << (bits - self->low_bits)) - 1;
    for (unsigned round = 0; round < FEISTEL_ROUNDS; round++)
        self->keys[round] = key_derive(key, round);
}

/* The network permutes a power of two. Applying it until the result is back inside [0, size)
 * ("cycle walking") permutes that range. */
uint64_t feistel_forward(const feistel *self, uint64_t index) {
    uint64_t high = index >> self->low_bits, low = index & self->low_mask, value;
    do {
        for (unsigned round = 0; round < FEISTEL_ROUNDS; round += 2) {
            high ^= avalanche(low + self->keys[round]) & self->high_mask;
            low ^= avalanche(high + self->keys[round + 1]) & self->low_mask;
        }
        value = high << self->low_bits | low;
    } while (value >= self->size);
    return value;
}

enum { RUN_MAX = 256 };

/* Each round waits for the one before it, so the CPU can overlap only the rounds of different
 * indexes. Those that land outside the range stay for another pass. */
static void forward_short_run(const feistel *self, uint64_t first, size_t count, uint64_t *values) {
    uint64_t high[RUN_MAX], low[RUN_MAX];
    size_t places[RUN_MAX];
    for (size_t i = 0; i < count; i++) {
        high[i] = (first + i) >> self->low_bits;
        low[i] = (first + i) & self->low_mask;
        places[i] = i;
    }
    for (size_t left; count > 0; count = left) {
        for (unsigned round = 0; round < FEISTEL_ROUNDS; round += 2) {
            for (size_t i = 0; i < count; i++)
                high[i] ^= avalanche(low[i] + self->keys[round]) & self->high_mask;
            for (size_t i = 0; i < count; i++)
                low[i] ^= avalanche(high[i] + self->keys[round + 1]) & self->low_mask;
        }
        left = 0;
        for (size_t i = 0; i < count; i++) {
            const uint64_t value = values[places[i]] = high[i] << self->low_bits | low[i];
            high[left] = high[i];
            low[left] = low[i];
            places[left] = places[i];
            left += value >= self->size;
        }
    }
}

void feistel_forward_run(const feistel *self, uint64_t first, size_t count, uint64_t *values) {
    for (size_t at = 0; at < count; at += RUN_MAX)
        forward_short_run(self, first + at, min_u64(count - at, RUN_MAX), values + at);
}

uint64_t feistel_inverse(const feistel *self, uint64_t value) {
    uint64_t high = value >> self->low_bits, low = value & self->low_mask, index;
    do {
        for (unsigned round = FEISTEL_ROUNDS; round > 0; round -= 2) {
            low ^= avalanche(high + self->keys[round - 1]) & self->low_mask;
            high ^= avalanche(low + self->keys[round - 2]) & self->high_mask;
        }
        index = high << self->low_bits | low;
    } while (index >= self->size);
    return index;
}
