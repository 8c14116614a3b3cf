/* The room in which a cache keeps its blocks: memory, or a folder. Room is handed out in order and
 * never taken back. A fault of the store is no error of the job: the store then holds less or
 * nothing, and keeps one sentence for a notice.
 *
 * One thread at a time uses a store, except where a function says otherwise. */
#ifndef IO_CACHE_STORE_H
#define IO_CACHE_STORE_H

#include "io/cache/folder.h"

typedef struct cache_store cache_store;

typedef struct store_spec {
    const char *folder; /* NULL for memory */
    uint64_t bytes;     /* 0 for a safe share of what is free */
    uint64_t sharers;   /* the ranks of this node that have a store */
    uint64_t timeout;   /* the job's */
} store_spec;

/* Fails if there can be no such store. Its capacity may be lower than `bytes`. */
riffle_status cache_store_open(const store_spec *spec, cache_store **out, riffle_error *err);
void cache_store_close(cache_store *self); /* accepts NULL */

uint64_t cache_store_capacity(const cache_store *self);

/* A folder may take only so long over all reads and writes from one call of this to the next. */
void cache_store_begin_call(cache_store *self);

/* For a fault of the token files, which the notice will quote. */
void cache_store_stop_growing(cache_store *self, const char *cause);

/* Whether it can be read and written now. */
bool cache_store_is_ready(const cache_store *self);

/* False if there is no room for so many more bytes. */
bool cache_store_reserve(cache_store *self, uint64_t bytes, uint64_t *address);

/* Where the bytes at `address` are in memory, or NULL for a folder. */
char *cache_store_memory(const cache_store *self, uint64_t address);

/* Both return whether they succeeded. Bytes that are in their place already are not copied. */
bool cache_store_write(cache_store *self, uint64_t address, const char *data, uint64_t bytes);
bool cache_store_read(cache_store *self, const kept_bytes *wanted, size_t count);

/* cache_store_read for a store in memory, where it cannot fail. */
void cache_store_copy(const cache_store *self, const kept_bytes *wanted, size_t count);

/* For any thread: the sentence on its first fault, or NULL. */
const char *cache_store_fault(const cache_store *self);

#endif
