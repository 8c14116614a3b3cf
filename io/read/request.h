/* A request for values of one array of one file, which every step of reading passes along. It is
 * plain data, and its maker owns the buffers. */
#ifndef IO_READ_REQUEST_H
#define IO_READ_REQUEST_H

#include "io/format.h"

/* The most ranges in one call of read_ranges, over all its requests. */
enum { REQUEST_RANGES_MAX = 1024 };

typedef struct range_request {
    size_t file; /* its number in the corpus; a part that a companion holds is read from there */
    file_part part;
    const token_range *ranges; /* sorted and disjoint */
    size_t count;
    /* Read through MPI-IO, with the exchange group. The ranges' buffers must lie end to end. */
    bool is_collective;
    /* Look for the zeros that an interrupted copy leaves. It is off for the samples that probing
     * takes, and for indexes, which bounds.c checks. */
    bool checks_zeros;
    /* NULL, or a value preset to UINT64_MAX. If the ranges are compact tokens that come from the
     * page cache, it becomes their largest id, which saves the caller a pass over them. */
    uint64_t *largest;
} range_request;

#endif
