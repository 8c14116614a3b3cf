/* The files of a folder whose names say that they hold something other than tokens. Each folder is
 * listed once, however many token files and sources ask. */
#ifndef IO_SIBLINGS_H
#define IO_SIBLINGS_H

#include "base/error.h"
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

/* `sibling` lasts as long as the cache. `is_exact` is false for a mask or labels that no token file
 * has the key of, and this one nearly. */
typedef riffle_status (*sibling_visitor)(void *context, const sibling *sibling, bool is_exact,
                                         riffle_error *err);

/* Visits those that go with a token file, whose path is absolute. */
riffle_status siblings_visit(folder_cache *self, const char *file, sibling_visitor visit,
                             void *context, riffle_error *err);

#endif
