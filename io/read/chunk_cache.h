/* Chunks and other pieces of files, kept in a bounded ring: the oldest are written over. It takes
 * memory at first use, and more only for larger pieces. Zeroed is empty. */
#ifndef IO_READ_CHUNK_CACHE_H
#define IO_READ_CHUNK_CACHE_H

#include "base/arithmetic.h"
#include "base/array.h"

#define CHUNK_CACHE_BYTES (48 * MIB)

typedef struct chunk_key {
    uint64_t array; /* any number that stands for a file and what it is of */
    uint64_t number;
} chunk_key;

typedef ARRAY_OF(unsigned char) byte_buffer;

typedef struct chunk_cache {
    unsigned char *ring;
    uint64_t capacity;
    uint64_t head, latest; /* bytes ever taken, and where the last piece began */
    struct chunk_slot *slots;
    byte_buffer scratch[2]; /* for a chunk on its way through the filters */
} chunk_cache;

void chunk_cache_clear(chunk_cache *self);

/* NULL if it is not there. It stays valid until the next chunk_cache_take. */
const void *chunk_cache_find(const chunk_cache *self, chunk_key key);

/* Room for a piece, in a ring of at least `capacity` bytes. */
riffle_status chunk_cache_take(chunk_cache *self, uint64_t bytes, uint64_t capacity, void **room,
                               riffle_error *err);

/* The room that was taken last now holds this piece. */
void chunk_cache_keep(chunk_cache *self, chunk_key key);

#endif
