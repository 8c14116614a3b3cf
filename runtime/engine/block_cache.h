/* Under `shuffle: blocks`, holds the blocks of each source's current windows, so that storage sees
 * one large read for each. A source has one window at a time, or one for each part after it has
 * grown. What does not fit is read sample by sample.
 *
 * It runs on the read-ahead thread, and owns up to `block_cache` bytes. */
#ifndef RUNTIME_ENGINE_BLOCK_CACHE_H
#define RUNTIME_ENGINE_BLOCK_CACHE_H

#include "runtime/engine/domains.h"

typedef struct block_cache block_cache;

/* Makes room for `requests` in a round. A round with more of them allocates. Destroy *out even
 * after a failure. */
riffle_status block_cache_create(const domains *domains, size_t requests, block_cache **out,
                                 riffle_error *err);
void block_cache_destroy(block_cache *self);

/* Serves the requests whose blocks it holds, and adds to `reads` what the others need. They must be
 * in stream order. */
riffle_status block_cache_request(block_cache *self, const read_request *requests, size_t count,
                                  gather *reads, riffle_error *err);

/* Serves the rest, once those reads are done. */
void block_cache_deliver(block_cache *self);

#endif
