/* Finds the files beside a token file whose names say that they hold something else, such as its
 * mask.
 *
 * It runs on the thread that lists the files. A folder_cache owns what it found, so that each
 * folder is listed once, however many token files and sources are in it. */
#ifndef IO_SIBLINGS_H
#define IO_SIBLINGS_H

#include "base/array.h"
#include "io/names.h"

typedef struct sibling {
    name_meaning meaning;
    char *path;
} sibling;

/* Zeroed is empty. */
typedef struct folder_cache {
    void *tree;
} folder_cache;

void folder_cache_clear(folder_cache *self);

/* Adds the paths that match the last part of `path`, a pattern for fnmatch, in the folder that the
 * rest names literally. Hidden files never match, and a folder gets a slash at its end. */
riffle_status folder_cache_match(folder_cache *self, const char *path, string_list *matches,
                                 riffle_error *err);

/* The paths beside `file`, hidden ones too, that have a copying tool's temporary name. They last as
 * long as the cache. */
riffle_status folder_cache_temporary(folder_cache *self, const char *file, const string_list **out,
                                     riffle_error *err);

/* `sibling` lasts as long as the cache. `is_exact` is false for a mask or labels whose name matches
 * no token file, but differs from this one's by a single word. */
typedef riffle_status (*sibling_visitor)(void *context, const sibling *sibling, bool is_exact,
                                         riffle_error *err);

/* Visits the siblings that go with a token file, whose path is absolute. */
riffle_status siblings_visit(folder_cache *self, const char *file, sibling_visitor visit,
                             void *context, riffle_error *err);

#endif
