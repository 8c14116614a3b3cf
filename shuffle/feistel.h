/* A keyed permutation of [0, size), computed for one index at a time by a Feistel network. It is
 * why Riffle shuffles any corpus without a table. A feistel is a plain value that owns nothing, and
 * any thread may read it. */
#ifndef SHUFFLE_FEISTEL_H
#define SHUFFLE_FEISTEL_H

#include <stddef.h>
#include <stdint.h>

/* With 4 rounds, or halves under 4 bits, neighbouring outputs are measurably related. */
enum { FEISTEL_ROUNDS = 8, FEISTEL_MIN_BITS = 8 };

typedef struct feistel {
    uint64_t size;
    uint64_t low_mask, high_mask;
    unsigned low_bits;
    uint64_t keys[FEISTEL_ROUNDS];
} feistel;

/* `size` is from 1 to 2^62. */
void feistel_init(feistel *self, uint64_t size, uint64_t key);

uint64_t feistel_forward(const feistel *self, uint64_t index);
uint64_t feistel_inverse(const feistel *self, uint64_t value);

/* feistel_forward for `count` indexes from `first` on, at a third of the cost. */
void feistel_forward_run(const feistel *self, uint64_t first, size_t count, uint64_t *values);

#endif
