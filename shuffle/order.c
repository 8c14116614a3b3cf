#include "shuffle/order.h"

#include "base/arithmetic.h"
#include "shuffle/keys.h"

#include <string.h>
#include <xxhash.h>

#define NOT_YET UINT64_MAX

void order_init(order *self, const order_spec *spec, const char *name, uint64_t samples) {
    const uint64_t name_hash = XXH3_64bits(name, strlen(name));
    *self = (order){.spec = *spec,
                    .samples = samples,
                    .key = key_derive(key_derive(spec->seed, KEY_ORDER), name_hash),
                    .epoch = NOT_YET};
}

static void enter_epoch(order *self, uint64_t epoch) {
    const uint64_t key = key_derive(self->key, epoch);
    self->epoch = epoch;
    self->window = NOT_YET;
    if (self->spec.mode == SHUFFLE_GLOBAL) {
        feistel_init(&self->outer, self->samples, key);
        return;
    }
    const uint64_t blocks = ceil_div(self->samples, self->spec.block_samples);
    feistel_init(&self->outer, blocks, key);
    self->short_slot = feistel_inverse(&self->outer, blocks - 1);
}

/* Lay the permuted blocks end to end. This is where the one in `slot` begins. */
static uint64_t slot_start(const order *self, uint64_t slot) {
    const uint64_t missing = self->outer.size * self->spec.block_samples - self->samples;
    return slot * self->spec.block_samples - (slot > self->short_slot ? missing : 0);
}

static uint64_t slot_of(const order *self, uint64_t index) {
    const uint64_t slot = index / self->spec.block_samples;
    return index >= slot_start(self, slot + 1) ? slot + 1 : slot;
}

static order_pick pick_in_blocks(order *self, uint64_t index) {
    const uint64_t width = self->spec.window_blocks;
    const uint64_t window = slot_of(self, index) / width;
    const uint64_t start = slot_start(self, window * width);
    if (window != self->window) {
        const uint64_t end = slot_start(self, min_u64((window + 1) * width, self->outer.size));
        const uint64_t epoch_key = key_derive(self->key, self->epoch);
        feistel_init(&self->inner, end - start, key_derive(epoch_key, FEISTEL_ROUNDS + window));
        self->window = window;
    }
    const uint64_t place = start + feistel_forward(&self->inner, index - start);
    const uint64_t slot = slot_of(self, place);
    const uint64_t block = feistel_forward(&self->outer, slot);
    return (order_pick){.sample = block * self->spec.block_samples + place - slot_start(self, slot),
                        .window = self->epoch * self->samples + start};
}

order_pick order_at(order *self, uint64_t cursor) {
    const uint64_t epoch = cursor / self->samples, index = cursor % self->samples;
    if (self->spec.mode == SHUFFLE_NONE)
        return (order_pick){.sample = index};
    if (epoch != self->epoch)
        enter_epoch(self, epoch);
    if (self->spec.mode == SHUFFLE_BLOCKS)
        return pick_in_blocks(self, index);
    return (order_pick){.sample = feistel_forward(&self->outer, index)};
}
