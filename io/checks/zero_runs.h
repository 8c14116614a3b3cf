/* An interrupted copy can leave a file of the right size with zeros in it, and 0 is a valid id.
 * This looks for long runs of zero bytes in what was read, at the cost of a few loads a range. A
 * native file's block is then checked. Any other file is noted in the corpus, for a notice.
 * For one thread at a time. */
#ifndef IO_CHECKS_ZERO_RUNS_H
#define IO_CHECKS_ZERO_RUNS_H

#include "io/read/file_pool.h"

typedef struct zero_runs zero_runs;

riffle_status zero_runs_create(const corpus *corpus, file_pool *pool, zero_runs **out,
                               riffle_error *err);
void zero_runs_destroy(zero_runs *self);

/* For ranges of one part, as they are stored. */
riffle_status zero_runs_check(zero_runs *self, size_t file, file_part part,
                              const token_range *ranges, size_t count, riffle_error *err);

#endif
