/* Fetches ranges of a corpus's files independently of other ranks. A corpus may have millions of
 * files, so the pool keeps a bounded number open, and closes the one that was used longest ago.
 *
 * It belongs to one corpus_reader, and runs on that reader's thread. It owns the descriptors, the
 * formats' handles and the cache of chunks. */
#ifndef IO_READ_FILE_POOL_H
#define IO_READ_FILE_POOL_H

#include "io/corpus.h"
#include "io/read/read_queue.h"
#include "io/read/request.h"

typedef struct file_pool file_pool;

/* It makes its reads in `queue`, and counts its retries there. */
riffle_status file_pool_create(const corpus *corpus, read_queue *queue, bool scattered,
                               file_pool **out, riffle_error *err);
void file_pool_destroy(file_pool *self); /* accepts NULL */

/* Also stops the queue's threads. */
void file_pool_close_all(file_pool *self);

/* After a transient fault, it opens the file anew and tries again. It fails if the file has
 * changed since it was probed. */
riffle_status file_pool_read(file_pool *self, const range_request *request, riffle_error *err);

/* The same for several requests. Files whose arrays are flat are opened and read in parallel. */
riffle_status file_pool_read_all(file_pool *self, const range_request *requests, size_t count,
                                 riffle_error *err);

/* Fails unless the file can be opened and is the one that was probed. */
static inline riffle_status file_pool_check(file_pool *self, size_t file, riffle_error *err) {
    return file_pool_read(self, &(range_request){.file = file}, err);
}

#endif
