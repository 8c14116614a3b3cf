/* Looks up single entries of the files' document indexes, through a bounded cache of their pages.
 * An index can be far larger than memory, so none is ever loaded whole.
 *
 * It belongs to one `bounds`, and runs on that one's thread. It owns only the pages. */
#ifndef IO_READ_INDEX_CACHE_H
#define IO_READ_INDEX_CACHE_H

#include "io/read/corpus_reader.h"

enum { INDEX_LOOKUPS_MAX = 8192 };

typedef struct index_cache index_cache;

/* It reads through `reader`. Returns NULL when out of memory. Release it with free(). */
index_cache *index_cache_create(const corpus *corpus, corpus_reader *reader);

/* Asks for an entry, which is in *value once index_cache_finish has returned. A negative entry
 * comes out as more than COUNT_MAX. At most INDEX_LOOKUPS_MAX requests may wait. */
void index_cache_request(index_cache *self, size_t file, file_part part, uint64_t entry,
                         uint64_t *value);

/* Reads the pages that were missing: sorted, merged, and many at a time. */
riffle_status index_cache_finish(index_cache *self, riffle_error *err);

#endif
