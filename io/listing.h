/* Turns paths, folders and globs, as the user typed them, into the token files that they mean. It
 * goes by names, and leaves the content to probing.
 *
 * It runs on one thread while a job opens. A listing owns its paths. */
#ifndef IO_LISTING_H
#define IO_LISTING_H

#include "base/array.h"
#include "io/file_layout.h"
#include "io/siblings.h"
#include "io/unfinished.h"

typedef struct listed_file {
    char *path;
    uint32_t group;               /* the folder or glob that gave it, from 1; 0 if it was named */
    uint32_t number;              /* in the order given */
    char *companions[PART_INDEX]; /* by file_part: files of its mask and the like; or NULL */
} listed_file;

typedef struct left_out_file {
    char *path;
    const char *reason;
} left_out_file;

/* Zeroed is empty. */
typedef struct listing {
    ARRAY_OF(listed_file) files;
    ARRAY_OF(left_out_file) left_out;
    folder_cache *folders; /* not owned; or NULL */
    uint32_t groups;
    bool ends_in_prefix;  /* the last pattern named the cache folder of a Megatron pair */
    bool may_be_expanded; /* a shell may have expanded one glob into its patterns */
    bool is_of_text;      /* it lists text, so files such as *.txt are not left out */
    bool grows;           /* its last files may be unfinished; it needs `folders` then */
    /* Under `grows`: a pattern for fnmatch for each folder and glob, and the first file that is
     * known to be unfinished. */
    string_list patterns;
    unfinished_file unfinished;
} listing;

/* Adds the files that `pattern` means, in natural order: a file, the files directly in a folder, or
 * the matches of a glob. A relative pattern starts at `base`, an absolute folder whose name is
 * taken literally.
 *
 * Finding nothing is an error. Hidden files and notes (see name_is_note) are left out. An index, or
 * Megatron's prefix, stands for its token file. */
riffle_status listing_add(listing *self, const char *base, const char *pattern, riffle_error *err);

/* The absolute path that listing_add makes of a pattern. *pattern becomes the end of it that may
 * have wildcards. */
riffle_status listing_resolve(const char *base, const char **pattern, char path[PATH_MAX],
                              riffle_error *err);

/* Puts the files of all patterns in natural order, and refuses a path that is there twice. */
riffle_status listing_sort(listing *self, riffle_error *err);

/* Marks a file for listing_compact to remove. `reason` is static text, or NULL for a file that is
 * used in another way. */
riffle_status listing_drop(listing *self, listed_file *file, const char *reason, riffle_error *err);
void listing_compact(listing *self);

/* Keeps at most the first `count` files. */
void listing_truncate(listing *self, size_t count);

/* Makes this the listing's unfinished file, unless it has one that sorts earlier. */
riffle_status listing_note_unfinished(listing *self, const char *path, unfinished_reason reason,
                                      riffle_error *err);

/* Leaves it empty. */
void listing_clear(listing *self);

#endif
