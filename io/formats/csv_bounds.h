/* The NAME.csv.gz that dolma and OLMo's tools write beside bare tokens. Each of its records begins
 * with a document's first token and its end. It has no index, so it is only ever read whole. */
#ifndef IO_FORMATS_CSV_BOUNDS_H
#define IO_FORMATS_CSV_BOUNDS_H

#include "io/format.h"

typedef struct csv_bounds {
    uint64_t documents, tokens;
    bool is_of_other_kind; /* it failed at its first record */
} csv_bounds;

/* Counts them. If `ends` is not NULL, it gets the ends of the first `room` documents. Errors leave
 * out the path. */
riffle_status csv_bounds_read(int fd, uint64_t bytes, uint64_t *ends, uint64_t room,
                              csv_bounds *found, riffle_error *err);

#endif
