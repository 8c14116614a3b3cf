/* Foresees whether a rank can keep open the files that it reads. Under a global shuffle, one that
 * cannot opens a file for nearly every sample.
 *
 * Any thread may call it. It keeps nothing. */
#ifndef IO_CHECKS_OPEN_FILES_H
#define IO_CHECKS_OPEN_FILES_H

#include "io/corpus.h"

/* For a rank that shares the first `sources` sources with `members` ranks, itself included, under
 * this process's limit. If the files do not fit, it returns true, and appends advice to `text`. */
bool open_files_fall_short(const corpus *corpus, size_t sources, uint64_t members,
                           riffle_error *text);

#endif
