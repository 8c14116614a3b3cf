/* Keeps inflated HDF5 chunks and B-tree nodes in a bounded ring, where new entries overwrite the
 * oldest. It allocates at first use, and again only if it must grow. A zeroed cache is empty.
 *
 * It belongs to one file_pool, and is used only on that pool's thread. */
#ifndef IO_READ_CHUNK_CACHE_H
#define IO_READ_CHUNK_CACHE_H

#include "base/arithmetic.h"
#include "base/array.h"

#define CHUNK_CACHE_BYTES (48 * MIB)

typedef struct chunk_key {
    uint64_t array; /* any number that identifies a file and one of its arrays */
    uint64_t number;
} chunk_key;

typedef ARRAY_OF(unsigned char) byte_buffer;

typedef struct chunk_cache {
    unsigned char *ring;
    uint64_t capacity;
    uint64_t head, latest; /* bytes ever taken, and where the last entry began */
    struct chunk_slot *slots;
    byte_buffer scratch[2]; /* for a chunk on its way through the filters */
} chunk_cache;

void chunk_cache_clear(chunk_cache *self);

/* NULL if it is not there. It stays valid until the next chunk_cache_take. */
const void *chunk_cache_find(const chunk_cache *self, chunk_key key);

/* Takes a buffer for an entry, and grows the ring to at least `capacity` bytes. */
riffle_status chunk_cache_take(chunk_cache *self, uint64_t bytes, uint64_t capacity, void **buffer,
                               riffle_error *err);

/* Files the buffer that was taken last under this key, once it is filled. */
void chunk_cache_keep(chunk_cache *self, chunk_key key);

#endif
