/* Parses the NAME.csv.gz that dolma and OLMo's tools write beside headerless tokens. Each record
 * begins with a document's first token and its end. There is no way to seek in it, so it is always
 * read whole.
 *
 * Any thread may call this. It keeps nothing. */
#ifndef IO_FORMATS_CSV_BOUNDS_H
#define IO_FORMATS_CSV_BOUNDS_H

#include "io/format.h"

typedef struct csv_bounds {
    uint64_t documents, tokens;
    bool is_of_other_kind; /* its very first record holds no bounds */
} csv_bounds;

/* Counts the documents and tokens. If `ends` is not NULL, it gets the ends of the first `capacity`
 * documents. Errors leave out the path. */
riffle_status csv_bounds_read(int fd, uint64_t bytes, uint64_t *ends, uint64_t capacity,
                              csv_bounds *found, riffle_error *err);

#endif
