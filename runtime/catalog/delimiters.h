/* Decides which ids end and begin a source's sequences, from its settings and from what its files
 * record. Every rank runs it while the catalog opens, and the result is kept in the catalog. */
#ifndef RUNTIME_CATALOG_DELIMITERS_H
#define RUNTIME_CATALOG_DELIMITERS_H

#include "runtime/catalog/catalog.h"

/* Call this once the corpus is measured. It resolves the source's `eos`, and which ids mark its
 * sequences. */
riffle_status delimiters_resolve(catalog *self, uint32_t source, riffle_error *err);

#endif
