/* From a path as the user typed it to the files that it means. */
#ifndef IO_LISTING_H
#define IO_LISTING_H

#include "base/array.h"

#include <stdbool.h>

/* Adds the files that `pattern` means, in natural order: a file, the files directly in a folder,
 * or the matches of a glob. A relative pattern starts at `base`, an absolute folder whose name is
 * taken literally. Finding nothing is an error.
 *
 * A folder's hidden files are left out, and so are the notes and indexes that lie beside token
 * files, unless `text_wanted`. */
riffle_status listing_add(string_list *files, const char *base, const char *pattern,
                          bool text_wanted, riffle_error *err);

/* Natural order: part-9 comes before part-10. */
void listing_sort(char **paths, size_t count);

#endif
