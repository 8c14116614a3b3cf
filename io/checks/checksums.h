/* Checks a block of a native file against its stored checksum. */
#ifndef IO_CHECKS_CHECKSUMS_H
#define IO_CHECKS_CHECKSUMS_H

#include "io/read/file_pool.h"

/* Whether this part is one of a native file's own, which may have checksums. */
bool checksums_cover(const token_file *file, file_part part);

/* `room` takes the block's values as they are stored. RIFFLE_END if the part has no checksums. */
riffle_status checksums_check(const corpus *corpus, file_pool *pool, size_t file, file_part part,
                              uint64_t block, void *room, riffle_error *err);

#endif
