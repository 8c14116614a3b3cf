/* An `exclude` list as a file: JSON Lines of {"document": 17} or {"tokens": [100, 250]}. This reads
 * the user's, and writes the copy that a replay reads once the user's has changed.
 *
 * The calls block, so they run under a watchdog or on a thread that writes the journal. It keeps
 * nothing. */
#ifndef IO_EXCLUSION_FILE_H
#define IO_EXCLUSION_FILE_H

#include "io/corpus.h"
#include "io/exclusions.h"

#include <limits.h>

enum { EXCLUSION_ENTRIES_MAX = 10000000 };

/* Fills in the `ranges` of a zeroed `out`, for a source of a measured corpus. A failure leaves it
 * zeroed. */
riffle_status exclusion_file_read(const char *path, const corpus *corpus, uint32_t source,
                                  exclusions *out, riffle_error *err);

/* Where the copy of the list with that hash lies, beside a journal. */
riffle_status exclusion_file_copy_path(const char *journal, uint64_t hash, char path[PATH_MAX],
                                       riffle_error *err);

/* Writes that copy durably, unless it is there already or the list is empty. */
riffle_status exclusion_file_copy(const exclusions *list, const char *journal, riffle_error *err);

#endif
