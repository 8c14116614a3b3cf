/* The ids that end and begin a source's documents: what its settings say, held against what its
 * files record. */
#ifndef RUNTIME_CATALOG_DELIMITERS_H
#define RUNTIME_CATALOG_DELIMITERS_H

#include "runtime/catalog/catalog.h"

/* Once the corpus is measured: settles the source's `eos`, and which ids mark its sequences. */
riffle_status delimiters_resolve(catalog *self, uint32_t source, riffle_error *err);

#endif
