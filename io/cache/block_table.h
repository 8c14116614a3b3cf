/* A hash table from a block's name to where it is kept. Entries are never removed. A zeroed table
 * is empty. It is for one thread at a time, and free(table.entries) releases it. */
#ifndef IO_CACHE_BLOCK_TABLE_H
#define IO_CACHE_BLOCK_TABLE_H

#include "base/error.h"
#include "io/file_layout.h"

typedef struct block_name {
    size_t file;
    file_part part;
    uint64_t number;
} block_name;

/* In place of an address: the block is not kept, and is not to be read whole again. */
#define BLOCK_NOT_KEPT UINT64_MAX

typedef struct block_entry {
    uint64_t number, address;
    uint32_t array;   /* from the file and the part; 0 in a free entry */
    uint32_t largest; /* of its values if they are compact tokens; else UINT32_MAX */
} block_entry;

typedef struct block_table {
    block_entry *entries;
    size_t count, capacity; /* the second is a power of two, or 0 */
} block_table;

/* NULL if it is not there. An entry stays valid until the next block_table_add. */
block_entry *block_table_find(const block_table *self, block_name name);

/* The name must be new. */
riffle_status block_table_add(block_table *self, block_name name, uint64_t address,
                              riffle_error *err);

#endif
