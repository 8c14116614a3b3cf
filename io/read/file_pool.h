/* Independent reads of a corpus, with a bounded number of files open. For one thread at a time. */
#ifndef IO_READ_FILE_POOL_H
#define IO_READ_FILE_POOL_H

#include "io/corpus.h"
#include "io/read/read_queue.h"

typedef struct file_pool file_pool;

/* `scattered` tells the system not to read past what is asked for. */
riffle_status file_pool_create(const corpus *corpus, bool scattered, file_pool **out,
                               riffle_error *err);
void file_pool_destroy(file_pool *self);

void file_pool_close_all(file_pool *self);

/* Reads sorted, disjoint ranges of one array, from a companion file if it lies there. A fault that
 * may pass is tried again, with the file opened anew. Nothing is returned from a file that has
 * changed. */
riffle_status file_pool_read(file_pool *self, size_t file, file_part part,
                             const token_range *ranges, size_t count, riffle_error *err);

enum { POOL_RANGES_MAX = 1024 };

typedef struct pool_request {
    size_t file;
    file_part part;
    const token_range *ranges;
    size_t count;
    /* NULL; or for compact tokens, a value that is UINT64_MAX and may become their largest. */
    uint64_t *largest;
} pool_request;

/* The same for several requests, of at most POOL_RANGES_MAX ranges in all and at least one each.
 * They name their parts as corpus_locate does. Flat arrays are opened and read side by side. */
riffle_status file_pool_read_all(file_pool *self, const pool_request *requests, size_t count,
                                 riffle_error *err);

/* For other threads to watch, and to help. */
read_queue *file_pool_queue(file_pool *self);

/* Fails unless the file can be opened and is the one that was probed. This must follow every read
 * that goes around the pool. */
riffle_status file_pool_check(file_pool *self, size_t file, riffle_error *err);

/* Calls that were made again, since the pool was created. */
uint64_t file_pool_retries(const file_pool *self);

#endif
