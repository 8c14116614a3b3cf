/* Fills in the layouts of a corpus's files, from their headers and a few samples of their values.
 *
 * Each rank probes its share of the files while a job opens, and the ranks then exchange the
 * layouts. It runs on the watchdog's thread, and keeps nothing open afterwards. */
#ifndef IO_PROBE_H
#define IO_PROBE_H

#include "io/corpus.h"

/* Probes every `step`th file from number `first`, but a companion is probed with its token file.
 * Unless `details` is NULL, it gets those of file number 0. */
riffle_status probe_files(corpus *corpus, size_t first, size_t step, file_details *details,
                          riffle_error *err);

#endif
