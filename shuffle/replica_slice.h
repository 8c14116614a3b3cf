/* Which data-parallel replica gets which slice of a call's samples. These are pure functions, for
 * any thread. */
#ifndef SHUFFLE_REPLICA_SLICE_H
#define SHUFFLE_REPLICA_SLICE_H

#include "shuffle/keys.h"

/* In the call at `position`, replica d gets slice (d + rotation) mod replicas. Without the
 * rotation, an even mix of two sources at one sample a batch would show each replica one source
 * only. */
static inline uint64_t replica_slice_rotation(uint64_t seed, uint64_t position, uint64_t replicas) {
    return key_derive(key_derive(seed, KEY_ROTATION), position) % replicas;
}

/* How many of a call's samples come before the `batch` that `replica` gets. */
static inline uint64_t replica_slice_offset(uint64_t rotation, uint64_t replica, uint64_t replicas,
                                            uint64_t batch) {
    return (replica + rotation) % replicas * batch;
}

#endif
