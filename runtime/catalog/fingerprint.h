/* Checks each source against its settings, and takes its fingerprint: a hash of sampled tokens,
 * by which a resume knows that the data is the same.
 *
 * It runs on the watchdog's thread while the catalog opens, and keeps its results in the
 * catalog. */
#ifndef RUNTIME_CATALOG_FINGERPRINT_H
#define RUNTIME_CATALOG_FINGERPRINT_H

#include "runtime/catalog/source_range.h"

/* Works out a source's planes, `eos` and `bos` from the probed layouts. It reads nothing. */
riffle_status fingerprint_measure(catalog *self, uint32_t source, riffle_error *err);

/* Reads samples of every `step`th source from number `first`, and fills in their ranges and
 * fingerprints. */
riffle_status fingerprint_read(catalog *catalog, uint32_t first, uint32_t step, riffle_error *err);

/* Has the open files and buffers for the calls below, which read on the caller's thread. */
typedef struct fingerprinter fingerprinter;

/* Destroy *out even after a failure. */
riffle_status fingerprinter_create(const catalog *catalog, fingerprinter **out, riffle_error *err);

void fingerprinter_destroy(fingerprinter *self);

/* The range and the fingerprint that a source had when its files held only `size`. It checks
 * nothing but the `range` and the `holdout`. */
riffle_status fingerprint_at_size(fingerprinter *self, uint32_t source, source_size size,
                                  source_fingerprint *found, riffle_error *err);

/* The `held_out` that a source would have with a holdout of `tokens`. */
riffle_status fingerprint_held_out(fingerprinter *self, uint32_t source, uint64_t tokens,
                                   uint64_t *hash, riffle_error *err);

#endif
