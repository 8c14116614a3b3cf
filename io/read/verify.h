/* The checks on what was fetched, before it is used. An interrupted copy can leave a file of the
 * right size with zeros in it, and 0 is a valid id. So this looks for long runs of zero bytes, at
 * the cost of a few loads a range. In a native file, it then compares the block with its checksum;
 * for any other file, it asks for a notice.
 *
 * A verifier belongs to one corpus_reader, and runs on that reader's thread. It owns a buffer for
 * one block, and remembers which blocks it has checked. */
#ifndef IO_READ_VERIFY_H
#define IO_READ_VERIFY_H

#include "io/read/file_pool.h"

typedef struct read_verifier read_verifier;

/* It makes its own reads through `pool`. Destroy *out even after a failure. */
riffle_status read_verifier_create(const corpus *corpus, file_pool *pool, read_verifier **out,
                                   riffle_error *err);
void read_verifier_destroy(read_verifier *self); /* accepts NULL */

/* Checks a request whose buffers were just filled. If a collective read came short, it reads the
 * rest. */
riffle_status verify_request(read_verifier *self, const range_request *request, riffle_error *err);

/* See corpus_reader_check_block. */
riffle_status verify_block(read_verifier *self, size_t file, file_part part, uint64_t block,
                           riffle_error *err);

#endif
