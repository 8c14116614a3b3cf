/* The look that opening takes at each source: whether it fits its settings, and its fingerprint. */
#ifndef RUNTIME_CATALOG_FINGERPRINT_H
#define RUNTIME_CATALOG_FINGERPRINT_H

#include "runtime/catalog/catalog.h"

/* Finds a source's range and planes from what probing told. */
riffle_status fingerprint_measure(catalog *self, uint32_t source, riffle_error *err);

/* Fills in the findings of every `step`th source, from number `first`. */
riffle_status fingerprint_read(catalog *catalog, uint32_t first, uint32_t step, riffle_error *err);

#endif
