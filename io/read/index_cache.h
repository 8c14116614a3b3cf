/* Single entries of the files' indexes, through a bounded cache of their pages. */
#ifndef IO_READ_INDEX_CACHE_H
#define IO_READ_INDEX_CACHE_H

#include "io/read/corpus_reader.h"

enum { INDEX_LOOKUPS_MAX = 8192 };

typedef struct index_cache index_cache;

/* It reads through `reader`. Returns NULL when out of memory. Release it with free(). */
index_cache *index_cache_create(const corpus *corpus, corpus_reader *reader);

/* Wants an entry in *value, where it is at the latest after index_cache_finish. A negative one
 * comes out as more than COUNT_MAX. At most INDEX_LOOKUPS_MAX may wait. */
void index_cache_request(index_cache *self, size_t file, file_part part, uint64_t entry,
                         uint64_t *value);

/* Reads the pages that were missing: sorted, merged, and many at a time. */
riffle_status index_cache_finish(index_cache *self, riffle_error *err);

#endif
