/* Finds validation tokens that would reach training by another way: through a second source with
 * the same files, or through two loaders whose `range`s count different things.
 *
 * It compares file by file, and knows a file by its path or by its inode. It reads nothing and
 * keeps nothing, so any thread may call it. */
#ifndef RUNTIME_CATALOG_OVERLAP_H
#define RUNTIME_CATALOG_OVERLAP_H

#include "runtime/catalog/catalog.h"

/* Refuses a source that gives tokens which another source of the catalog holds out. */
riffle_status overlap_check_holdouts(const catalog *self, riffle_error *err);

/* Refuses a source whose `range` is apart from that of a source of `other` as fractions, but which
 * has some of the same tokens. */
riffle_status overlap_check_ranges(const catalog *self, const catalog *other, riffle_error *err);

#endif
