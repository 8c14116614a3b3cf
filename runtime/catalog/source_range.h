/* Works out which of a source's tokens, documents or rows a loader sees, from `range`, `holdout`
 * and `split`. A holdout counts tokens under every packing, so that two loaders agree on it.
 *
 * It reads document bounds on the caller's thread, and keeps nothing. */
#ifndef RUNTIME_CATALOG_SOURCE_RANGE_H
#define RUNTIME_CATALOG_SOURCE_RANGE_H

#include "io/read/bounds.h"
#include "runtime/catalog/catalog.h"

/* How much a source's files hold, or held before some were added. */
typedef struct source_size {
    uint64_t tokens, documents;
} source_size;

/* The `range` of a stream_source, for a source of that size. It refuses settings that leave too
 * little for a sample of any length. The error leaves out the source's name. */
riffle_status source_range_find(const catalog *catalog, uint32_t source, source_size size,
                                bounds *bounds, span *range, riffle_error *err);

/* Whether the source's `holdout` keeps the query's token, or some of its document, from training.
 */
riffle_status source_range_holds_out(const catalog *catalog, uint32_t source, bounds *bounds,
                                     const riffle_query *query, bool *is_held_out,
                                     riffle_error *err);

#endif
