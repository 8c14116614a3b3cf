/* Looks into a token file and its companions, and fills in their layouts in the corpus. */
#ifndef IO_PROBE_H
#define IO_PROBE_H

#include "io/read/file_pool.h"

/* Probes `file` with all that belongs to it, unless that has been done. So ranks can share the
 * files by number, whichever are companions. `pool` is left with no file open. `details` gets
 * those of the token file, if it was probed now. */
riffle_status probe_file(corpus *corpus, file_pool *pool, size_t file, file_details *details,
                         riffle_error *err);

#endif
