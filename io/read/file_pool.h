/* Fetches ranges of a corpus's files independently of other ranks. A corpus may have millions of
 * files, so the pool keeps a bounded number open, and closes the one that was used longest ago.
 *
 * After each read it checks the file's stamp, which takes an fstat. A stream may read every sample
 * from another file, so its pools defer those checks, and make only a few.
 *
 * It belongs to one corpus_reader, and runs on that reader's thread. It owns the descriptors, the
 * formats' handles and the cache of chunks. */
#ifndef IO_READ_FILE_POOL_H
#define IO_READ_FILE_POOL_H

#include "base/arithmetic.h"
#include "io/corpus.h"
#include "io/read/read_queue.h"
#include "io/read/request.h"

/* The most that the handles of a pool's open files may keep: see file_format. */
#define HANDLE_MEMORY_MAX (48 * MIB)

typedef struct file_pool file_pool;

/* It makes its reads in `queue`, and counts its retries there. */
riffle_status file_pool_create(const corpus *corpus, read_queue *queue, bool scattered,
                               file_pool **out, riffle_error *err);
void file_pool_destroy(file_pool *self); /* accepts NULL */

/* Also stops the queue's threads. */
void file_pool_close_all(file_pool *self);

/* After a transient fault, it opens the file anew and tries again. It fails if the file has
 * changed since it was probed, but see corpus_reader_defer_checks. */
riffle_status file_pool_read(file_pool *self, const range_request *request, riffle_error *err);

/* The same for several requests. Files whose arrays are flat are opened and read in parallel. */
riffle_status file_pool_read_all(file_pool *self, const range_request *requests, size_t count,
                                 riffle_error *err);

/* See the functions of corpus_reader.h that have these names. */
riffle_status file_pool_adopt(file_pool *self, size_t file, probed_file *probed, riffle_error *err);
void file_pool_defer_checks(file_pool *self, uint64_t samples_per_check);
riffle_status file_pool_check_some(file_pool *self, uint64_t samples, riffle_error *err);
riffle_status file_pool_check_all(file_pool *self, riffle_error *err);

/* Opens the file, and checks it as after a read. */
static inline riffle_status file_pool_check(file_pool *self, size_t file, riffle_error *err) {
    return file_pool_read(self, &(range_request){.file = file}, err);
}

#endif
