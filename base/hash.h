/* Hashing of 64-bit numbers, for the stream's keys and for digests. Changing anything here changes
 * the stream. These are pure functions, for any thread. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stdint.h>

/* The SplitMix64 finalizer: a bijection in which each input bit reaches every output bit. */
static inline uint64_t avalanche(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* The parent is scrambled first, so that (seed, epoch + 1) is unrelated to (seed + 1, epoch). */
static inline uint64_t key_derive(uint64_t parent, uint64_t value) {
    return avalanche(avalanche(parent + UINT64_C(0x9e3779b97f4a7c15)) + value);
}

#endif
