/* Checks blocks of native files against their stored checksums. Finding those takes several
 * requests to storage, so they are read many at a time, and kept.
 *
 * It belongs to one cache, and runs on that one's thread. Zeroed is empty. */
#ifndef IO_CACHE_CHECKSUMS_H
#define IO_CACHE_CHECKSUMS_H

#include "io/cache/block_table.h"
#include "io/corpus.h"

typedef struct checksums {
    block_table pages; /* each address is an index into `values` */
    ARRAY_OF(uint64_t) values;
} checksums;

void checksums_clear(checksums *self);

/* Reads the checksums of a block, unless they are known. RIFFLE_END if its file has none. */
riffle_status checksums_load(checksums *self, const corpus *corpus, block_name block,
                             riffle_error *err);

/* For a block whose checksums were loaded. */
riffle_status checksums_check(const checksums *self, const corpus *corpus, block_name block,
                              void *values, riffle_error *err);

#endif
