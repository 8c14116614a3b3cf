#include "io/read/chunk_cache.h"

#include <stdbool.h>
#include <stdlib.h>

enum { SLOTS = 1 << 16, ALIGNMENT = 64 };

typedef struct chunk_slot {
    chunk_key key;
    uint64_t position; /* as `head` counts; 0 in a slot that was never used */
} chunk_slot;

void chunk_cache_clear(chunk_cache *self) {
    free(self->ring);
    free(self->slots);
    free(self->scratch[0].items);
    free(self->scratch[1].items);
    *self = (chunk_cache){0};
}

/* An array's neighbouring chunks never compete for a slot. */
static chunk_slot *slot_of(const chunk_cache *self, chunk_key key) {
    const uint64_t start = (key.array + key.number / SLOTS * 8191) * UINT64_C(0x9e3779b97f4a7c15);
    return &self->slots[((start >> 40) + key.number) % SLOTS];
}

const void *chunk_cache_find(const chunk_cache *self, chunk_key key) {
    if (!self->ring)
        return NULL;
    const chunk_slot *slot = slot_of(self, key);
    const bool is_there = slot->key.array == key.array && slot->key.number == key.number &&
                          self->head - slot->position <= self->capacity;
    return is_there ? self->ring + slot->position % self->capacity : NULL;
}

static riffle_status grow(chunk_cache *self, uint64_t capacity, riffle_error *err) {
    free(self->ring);
    free(self->slots);
    self->slots = calloc(SLOTS, sizeof *self->slots);
    self->ring = self->slots ? malloc(capacity) : NULL;
    self->capacity = self->ring ? capacity : 0;
    self->head = 2 * capacity;
    if (!self->ring)
        return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory for %zu MiB of chunks",
                    (size_t)(capacity / MIB));
    return RIFFLE_OK;
}

riffle_status chunk_cache_take(chunk_cache *self, uint64_t bytes, uint64_t capacity, void **buffer,
                               riffle_error *err) {
    bytes = ceil_div(bytes, ALIGNMENT) * ALIGNMENT;
    capacity = max_u64(max_u64(capacity, bytes), CHUNK_CACHE_BYTES);
    if (capacity > self->capacity)
        TRY(grow(self, ceil_div(capacity, MIB) * MIB, err));
    const uint64_t left = self->capacity - self->head % self->capacity;
    self->latest = self->head + (bytes > left ? left : 0);
    self->head = self->latest + bytes;
    *buffer = self->ring + self->latest % self->capacity;
    return RIFFLE_OK;
}

void chunk_cache_keep(chunk_cache *self, chunk_key key) {
    *slot_of(self, key) = (chunk_slot){key, self->latest};
}
