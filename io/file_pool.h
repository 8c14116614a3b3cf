/* Independent reads of a corpus, with a bounded number of files open. For one thread at a time. */
#ifndef IO_FILE_POOL_H
#define IO_FILE_POOL_H

#include "io/corpus.h"

typedef struct file_pool file_pool;

/* `scattered` tells the system not to read past what is asked for. */
riffle_status file_pool_create(const corpus *corpus, bool scattered, file_pool **out,
                               riffle_error *err);
void file_pool_destroy(file_pool *self);

void file_pool_close_all(file_pool *self);

riffle_status file_pool_read(file_pool *self, size_t file, const token_range *ranges, size_t count,
                             riffle_error *err);

/* Fails unless the file can be opened and has the size it was probed with. HDF5 reads past the end
 * of a file as zeros, with success, so this must follow every read through it. */
riffle_status file_pool_check(file_pool *self, size_t file, riffle_error *err);

#endif
