/* Reading many byte ranges of one file. Errors leave out the path. */
#ifndef IO_READ_FLAT_H
#define IO_READ_FLAT_H

#include "io/read/read_queue.h"

enum { FLAT_READS_MAX = 128 };

/* Reads that wait to be made together. Begin with `file` set and `count` 0. */
typedef struct flat_reads {
    open_file *file;
    size_t count;
    queued_read reads[FLAT_READS_MAX];
} flat_reads;

/* The bytes are there only after flat_finish. */
riffle_status flat_add(flat_reads *self, uint64_t offset, uint64_t bytes, void *into,
                       riffle_error *err);
riffle_status flat_finish(flat_reads *self, riffle_error *err);

/* Ranges of an array whose storage is flat. */
riffle_status flat_read_array(open_file *file, const stored_array *array, const token_range *ranges,
                              size_t count, riffle_error *err);

#endif
