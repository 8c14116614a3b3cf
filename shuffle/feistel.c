#include "shuffle/feistel.h"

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
