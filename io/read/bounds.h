/* Looks up where stored documents begin and end, in their source's token numbers, whatever kind of
 * index their files have. Documents are numbered through a source, and none spans two files.
 *
 * One thread at a time uses it. It owns a corpus_reader and a cache of index pages. */
#ifndef IO_READ_BOUNDS_H
#define IO_READ_BOUNDS_H

#include "base/span.h"
#include "io/read/corpus_reader.h"

typedef struct bounds bounds;

/* Reads nothing yet. */
riffle_status bounds_create(const corpus *corpus, bounds **out, riffle_error *err);
void bounds_destroy(bounds *self);

/* Finds the token ranges of `count` documents, given in any order. Many at once are much faster
 * than one by one. */
riffle_status bounds_read(bounds *self, uint32_t source, const uint64_t *documents, size_t count,
                          span *out, riffle_error *err);

/* Finds the document that holds a token. The token's file must have bounds. */
riffle_status bounds_find(bounds *self, uint32_t source, uint64_t token, uint64_t *document,
                          riffle_error *err);

/* The reader that it owns, for its current path and its retries. */
corpus_reader *bounds_reader(const bounds *self);

#endif
