/* Turns the small reads of a global shuffle into large ones. When a range is first wanted, the
 * cache reads the whole block around it, checks and inflates it, and keeps it. Nothing is evicted,
 * since all samples are equally likely. Once it is full, the rest is read range by range.
 *
 * It stands in front of a rank's corpus_readers, which must all be on one thread. It owns its store
 * and the table of its blocks. */
#ifndef IO_CACHE_CACHE_H
#define IO_CACHE_CACHE_H

#include "base/span.h"
#include "io/cache/store.h"
#include "io/corpus.h"
#include "io/read/request.h"

typedef struct cache cache;

/* Reads from the token files, as read_ranges does without a cache. */
typedef struct storage_reader {
    riffle_status (*read)(void *context, const range_request *requests, size_t count,
                          riffle_error *err);
    void *context;
} storage_reader;

riffle_status cache_create(const corpus *corpus, const store_spec *spec, cache **out,
                           riffle_error *err);
void cache_destroy(cache *self); /* accepts NULL */

const cache_store *cache_store_of(const cache *self);

/* Says whether this rank owns a file's token. A rank may read for an owner that has too much to
 * send, but must not then fetch whole blocks, or the group would read each of them many times. */
typedef bool (*ownership_test)(const void *context, const token_file *file, uint64_t token);

/* Without this call, it owns everything. */
void cache_set_ownership(cache *self, ownership_test owns, const void *context);

/* Lets it spend about this much time on reading new blocks, from now on. At first it has none. */
void cache_allow_filling(cache *self, uint64_t duration);

/* As read_ranges, but not for collective requests. It fails where `storage` fails for these very
 * ranges, and where a block does not match its file's checksum. */
riffle_status cache_read(cache *self, storage_reader storage, const range_request *requests,
                         size_t count, riffle_error *err);

/* Whether a file's tokens are all in one block in memory, and its tokens are compact and below
 * `limit`. If so, they stay at *address of the store until the cache is destroyed. */
bool cache_find_tokens(const cache *self, size_t file, span tokens, uint64_t limit,
                       uint64_t *address);

/* For any thread: the bytes of the blocks that it holds. */
uint64_t cache_held_bytes(const cache *self);

#endif
