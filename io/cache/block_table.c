#include "io/cache/block_table.h"

#include "base/arithmetic.h"
#include "base/hash.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 256 };

static uint32_t array_of(block_name name) {
    return (uint32_t)(name.file * PART_COUNT + name.part + 1);
}

/* The block's entry, or the free one where it belongs. */
static block_entry *place_of(const block_table *self, uint32_t array, uint64_t number) {
    for (uint64_t at = avalanche(((uint64_t)array << 32) + number);; at++) {
        block_entry *entry = &self->entries[at & (self->capacity - 1)];
        if (entry->array == 0 || (entry->array == array && entry->number == number))
            return entry;
    }
}

block_entry *block_table_find(const block_table *self, block_name name) {
    block_entry *entry = self->count > 0 ? place_of(self, array_of(name), name.number) : NULL;
    return entry && entry->array != 0 ? entry : NULL;
}

static riffle_status grow(block_table *self, riffle_error *err) {
    block_table larger = {.count = self->count,
                          .capacity = max_u64(2 * self->capacity, FIRST_CAPACITY)};
    if (!(larger.entries = calloc(larger.capacity, sizeof *larger.entries)))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < self->capacity; i++)
        if (self->entries[i].array != 0)
            *place_of(&larger, self->entries[i].array, self->entries[i].number) = self->entries[i];
    free(self->entries);
    *self = larger;
    return RIFFLE_OK;
}

riffle_status block_table_add(block_table *self, block_name name, uint64_t address,
                              riffle_error *err) {
    if (2 * self->count >= self->capacity)
        TRY(grow(self, err));
    *place_of(self, array_of(name), name.number) =
        (block_entry){name.number, address, array_of(name), UINT32_MAX};
    self->count++;
    return RIFFLE_OK;
}
