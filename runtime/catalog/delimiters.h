/* The ids that end and begin a source's documents: what its settings say, held against what its
 * files record. */
#ifndef RUNTIME_CATALOG_DELIMITERS_H
#define RUNTIME_CATALOG_DELIMITERS_H

#include "io/read/gather.h"
#include "runtime/catalog/catalog.h"

/* Once the corpus is measured: settles the source's `eos`, and which ids mark its sequences. */
riffle_status delimiters_resolve(catalog *self, uint32_t source, riffle_error *err);

/* Refuses an `eos` that a file of the source records otherwise. */
riffle_status delimiters_check_eos(const corpus *corpus, uint32_t source, uint64_t eos,
                                   riffle_error *err);

/* For an `eos` that a sample of the tokens lacks: refuses it if the stored documents all end in one
 * other id. */
riffle_status delimiters_check_ends(const corpus *corpus, uint32_t source, uint64_t eos,
                                    gather *reads, riffle_error *err);

#endif
