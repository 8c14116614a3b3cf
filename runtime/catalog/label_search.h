/* Finds out from a source's stored mask whether documents have any label left, so that a job does
 * not train on samples with no loss.
 *
 * One thread at a time uses a search: the one that opens the catalog, or the read-ahead thread. It
 * owns a gather and its buffers. */
#ifndef RUNTIME_CATALOG_LABEL_SEARCH_H
#define RUNTIME_CATALOG_LABEL_SEARCH_H

#include "io/read/bounds.h"
#include "runtime/catalog/catalog.h"

typedef struct label_search label_search;

riffle_status label_search_create(const catalog *catalog, label_search **out, riffle_error *err);
void label_search_destroy(label_search *self);

/* Sets DOCUMENT_DROPPED in those of up to FETCH_DOCUMENTS_MAX documents that are truncated, and so
 * keep no label. It reads the mask of the truncated ones alone. */
riffle_status label_search_drop(label_search *self, uint32_t s, const stream_source *source,
                                span *documents, size_t count, riffle_error *err);

/* Refuses a source in which it finds no label at all. It stops at the first that it finds. */
riffle_status label_search_any(label_search *self, bounds *bounds, uint32_t source,
                               riffle_error *err);

/* For `packing: rows`, which drops nothing: samples some rows, and counts those that truncation
 * leaves no label. */
riffle_status label_search_rows(label_search *self, bounds *bounds, uint32_t source,
                                source_fingerprint *found, riffle_error *err);

corpus_reader *label_search_reader(const label_search *self);

/* The file being read right now, or NULL. Any thread may ask. Accepts NULL. */
const char *label_search_current_path(const label_search *self);

#endif
