#include "shuffle/order.h"

#include "base/arithmetic.h"
#include "shuffle/keys.h"

#include <string.h>
#include <xxhash.h>

#define NOT_YET UINT64_MAX

/* An epoch's key derives the keys of its Feistel rounds from 0 on, and those of its windows after
 * them. The keys of groups and cuts come from numbers that neither reaches. Likewise, those of
 * parts come from one that no epoch has. */
#define KEY_GROUPS (UINT64_C(1) << 63)
#define KEY_CUTS (KEY_GROUPS + 1)
#define KEY_PARTS (UINT64_C(1) << 63)

uint64_t order_key(uint64_t seed, const char *name, uint64_t part) {
    const uint64_t key = key_derive(key_derive(seed, KEY_ORDER), XXH3_64bits(name, strlen(name)));
    return part == 0 ? key : key_derive(key_derive(key, KEY_PARTS), part);
}

void order_init(order *self, const order_spec *spec, uint64_t key, uint64_t units) {
    *self = (order){.spec = *spec, .units = units, .key = key, .epoch = NOT_YET};
}

static void enter_epoch(order *self, uint64_t epoch) {
    if (epoch == self->epoch)
        return;
    const uint64_t key = order_epoch_key(self->key, epoch);
    self->epoch = epoch;
    self->window = NOT_YET;
    if (self->spec.mode == SHUFFLE_GLOBAL) {
        feistel_init(&self->outer, self->units, key);
        return;
    }
    const uint64_t blocks = ceil_div(self->units, self->spec.block_samples);
    feistel_init(&self->outer, blocks, key);
    self->short_slot = feistel_inverse(&self->outer, blocks - 1);
}

/* The permuted blocks lie end to end, each in a slot. Returns the index at which `slot` begins. */
static uint64_t slot_start(const order *self, uint64_t slot) {
    const uint64_t missing = self->outer.size * self->spec.block_samples - self->units;
    return slot * self->spec.block_samples - (slot > self->short_slot ? missing : 0);
}

static uint64_t slot_of(const order *self, uint64_t index) {
    const uint64_t slot = index / self->spec.block_samples;
    return index >= slot_start(self, slot + 1) ? slot + 1 : slot;
}

/* Sets up the permutation of the window that has `slot`, and returns the index at which it
 * begins. */
static uint64_t enter_window(order *self, uint64_t slot) {
    const uint64_t width = self->spec.window_blocks, window = slot / width;
    const uint64_t start = slot_start(self, window * width);
    if (window != self->window) {
        const uint64_t end = slot_start(self, min_u64((window + 1) * width, self->outer.size));
        const uint64_t epoch_key = order_epoch_key(self->key, self->epoch);
        feistel_init(&self->inner, end - start, key_derive(epoch_key, FEISTEL_ROUNDS + window));
        self->window = window;
    }
    return start;
}

static order_pick pick_in_blocks(order *self, uint64_t index) {
    const uint64_t start = enter_window(self, slot_of(self, index));
    const uint64_t offset = start + feistel_forward(&self->inner, index - start);
    const uint64_t slot = slot_of(self, offset);
    const uint64_t block = feistel_forward(&self->outer, slot);
    return (order_pick){.unit = block * self->spec.block_samples + offset - slot_start(self, slot),
                        .window = self->epoch * self->units + start};
}

order_pick order_at(order *self, uint64_t epoch, uint64_t index) {
    if (self->spec.mode == SHUFFLE_NONE)
        return (order_pick){.unit = index};
    enter_epoch(self, epoch);
    if (self->spec.mode == SHUFFLE_BLOCKS)
        return pick_in_blocks(self, index);
    return (order_pick){.unit = feistel_forward(&self->outer, index)};
}

void order_run(order *self, uint64_t epoch, uint64_t first, size_t count, uint64_t *units) {
    enter_epoch(self, epoch);
    feistel_forward_run(&self->outer, first, count, units);
}

uint64_t order_index_of(order *self, uint64_t epoch, uint64_t unit) {
    if (self->spec.mode == SHUFFLE_NONE)
        return unit;
    enter_epoch(self, epoch);
    if (self->spec.mode == SHUFFLE_GLOBAL)
        return feistel_inverse(&self->outer, unit);
    const uint64_t slot = feistel_inverse(&self->outer, unit / self->spec.block_samples);
    const uint64_t offset = slot_start(self, slot) + unit % self->spec.block_samples;
    const uint64_t start = enter_window(self, slot);
    return start + feistel_inverse(&self->inner, offset - start);
}

uint64_t order_window_of(order *self, uint64_t epoch, uint64_t index) {
    enter_epoch(self, epoch);
    return slot_of(self, index) / self->spec.window_blocks;
}

uint64_t order_window_start(order *self, uint64_t epoch, uint64_t window) {
    enter_epoch(self, epoch);
    return slot_start(self, min_u64(window * self->spec.window_blocks, self->outer.size));
}

uint64_t order_epoch_key(uint64_t key, uint64_t epoch) {
    return key_derive(key, epoch);
}

uint64_t order_group_key(uint64_t key, uint64_t epoch, uint64_t group) {
    return key_derive(key_derive(order_epoch_key(key, epoch), KEY_GROUPS), group);
}

uint64_t order_cut_key(uint64_t key, uint64_t epoch, uint64_t earlier) {
    return key_derive(key_derive(order_epoch_key(key, epoch), KEY_CUTS), earlier);
}
