/* Finds validation tokens that would reach training by another way: through a second source with
 * the same files, or through two loaders that split those files differently.
 *
 * It compares file by file, and knows a file by its path or by its inode. It reads nothing and
 * keeps nothing, so any thread may call it. */
#ifndef RUNTIME_CATALOG_OVERLAP_H
#define RUNTIME_CATALOG_OVERLAP_H

#include "runtime/catalog/catalog.h"

/* Refuses a source that gives tokens which another source of the catalog holds out. */
riffle_status overlap_check_holdouts(const catalog *self, riffle_error *err);

/* Refuses two loaders if one trains on what the other gives as `split: validation`, or if they have
 * `range`s that are apart as fractions but share tokens, now or after a growth. */
riffle_status overlap_check_loaders(const catalog *self, const catalog *other, riffle_error *err);

#endif
