/* Listings as one run of bytes, which a rank can send to the others. Of each path it has only what
 * differs from the one before, so a million files take some 20 MB.
 *
 * One thread at a time uses a packed_listing, which owns its bytes. */
#ifndef IO_PACKED_LISTING_H
#define IO_PACKED_LISTING_H

#include "io/corpus.h"

/* Zeroed is empty, and free(items) releases it. */
typedef ARRAY_OF(char) packed_listing;

/* Appends the files of one source, which have been paired with their companions. */
riffle_status packed_listing_add(packed_listing *self, const listing *files, riffle_error *err);

/* Adds the source that begins at byte *at to the corpus, and moves *at past it. See
 * corpus_add_source for `options`. */
riffle_status packed_listing_unpack(const packed_listing *self, size_t *at,
                                    const read_options *options, corpus *corpus, riffle_error *err);

#endif
