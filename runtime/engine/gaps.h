/* Finds the columns of a round's rows that the sources' `exclude` lists name. A long list does not
 * fit the CPU's cache, so this collects a whole round's pieces, and prefetches as it looks them up.
 *
 * It belongs to one row_builder, and runs on that one's thread. It owns the pieces that wait. */
#ifndef RUNTIME_ENGINE_GAPS_H
#define RUNTIME_ENGINE_GAPS_H

#include "io/exclusions.h"
#include "runtime/engine/round.h"
#include "shuffle/group.h"

/* A piece that waits to be looked up. */
typedef struct gap_query {
    const exclusions *list;
    span tokens;
    uint32_t row, column, first_stored, end;
} gap_query;

/* Zeroed is empty. The owner frees `items`. */
typedef ARRAY_OF(gap_query) gap_queries;

/* Add pieces in the order of their rows and columns. */
riffle_status gaps_add_piece(gap_queries *self, const exclusions *list, size_t row,
                             const piece *part, riffle_error *err);

/* Sets the round's `gaps`. */
riffle_status gaps_find(const gap_queries *self, read_round *round, riffle_error *err);

#endif
