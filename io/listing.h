/* From paths as the user typed them to the files that they mean. Only names are looked at. */
#ifndef IO_LISTING_H
#define IO_LISTING_H

#include "base/array.h"
#include "io/file_layout.h"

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
    uint32_t groups;
    bool ends_in_prefix;  /* the last pattern was the folder of a Megatron pair's caches */
    bool may_be_expanded; /* its patterns may be what a shell made of one glob */
    bool is_of_text;      /* then notes count too */
} listing;

/* Adds the files that `pattern` means, in natural order: a file, the files directly in a folder,
 * or the matches of a glob. A relative pattern starts at `base`, an absolute folder whose name is
 * taken literally. Finding nothing is an error. Hidden files and notes are left out. An index, or
 * Megatron's prefix, stands for its token file. */
riffle_status listing_add(listing *self, const char *base, const char *pattern, riffle_error *err);

/* Puts the files of all patterns in natural order, and refuses a path that is there twice. */
riffle_status listing_sort(listing *self, riffle_error *err);

/* Marks a file for listing_compact to remove. `reason` is static text, or NULL for a file that is
 * used in another way. */
riffle_status listing_drop(listing *self, listed_file *file, const char *reason, riffle_error *err);
void listing_compact(listing *self);

/* Leaves it empty. */
void listing_clear(listing *self);

#endif
