/* Tells whether a source has only grown since a state was saved: whether its files still begin with
 * what they held then. That takes a fingerprint of just that beginning, which the catalog keeps.
 *
 * The trainer's thread calls these. */
#ifndef RUNTIME_CATALOG_PREFIX_H
#define RUNTIME_CATALOG_PREFIX_H

#include "runtime/catalog/source_identity.h"

/* Adds to `wanted` what must be read to compare source `s` with `saved`, if anything must. */
riffle_status prefix_want(const catalog *catalog, uint32_t s, const source_identity *saved,
                          prefix_list *wanted, riffle_error *err);

/* Adds the first `tokens` of source `s`, if it has so many, to compare them with a saved holdout.
 */
riffle_status prefix_want_as_holdout(const catalog *catalog, uint32_t s, uint64_t tokens,
                                     prefix_list *wanted, riffle_error *err);

/* Reads them into the catalog. The ranks of `comm` share the work, and must want the same. With no
 * `comm`, it is local. */
riffle_status prefixes_read(catalog *catalog, const prefix_list *wanted, communicator *comm,
                            riffle_error *err);

/* NULL unless source `s` has the settings of `saved`, and its tokens and then more. */
const source_prefix *prefix_find(const catalog *catalog, uint32_t s, const source_identity *saved);

#endif
