/* The file at which a growing source ends for the present, because it is still being written or
 * copied, and the words that tell the user so. io/checks/unfinished_*.h find that file.
 *
 * Any thread may call these. An unfinished_file owns its path. */
#ifndef IO_UNFINISHED_H
#define IO_UNFINISHED_H

#include "base/error.h"

#include <stdbool.h>

typedef enum unfinished_reason {
    UNFINISHED_NONE,
    UNFINISHED_TEMPORARY,
    UNFINISHED_GAP,
    UNFINISHED_EMPTY_FOLDER,
    UNFINISHED_TOKENS,
    UNFINISHED_ORPHAN,
    UNFINISHED_COMPANION,
    UNFINISHED_UNSEEN,
    UNFINISHED_SHORT,
    UNFINISHED_CHANGING,
    UNFINISHED_PREALLOCATED,
    /* Finished files of some writers show these two signs as well. So they count only if the
     * source's first file lacks them. */
    UNFINISHED_ZEROS,
    UNFINISHED_OPEN
} unfinished_reason;

/* Zeroed is none. */
typedef struct unfinished_file {
    char *path;
    unfinished_reason reason;
} unfinished_file;

/* Replaces what `self` held with a copy. */
riffle_status unfinished_set(unfinished_file *self, const char *path, unfinished_reason reason,
                             riffle_error *err);

/* Appends `lead`, and words that name the file and say what becomes of it. False, with nothing
 * appended, if there is no such file. */
bool unfinished_describe(const unfinished_file *self, const char *lead, riffle_error *text);

/* The error for a source whose first file it is. */
riffle_status unfinished_refuse(const unfinished_file *self, riffle_error *err);

#endif
