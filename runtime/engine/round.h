/* A round: one rank's rows for several coming calls, read at once. */
#ifndef RUNTIME_ENGINE_ROUND_H
#define RUNTIME_ENGINE_ROUND_H

#include "io/gather.h"
#include "runtime/expand/rows.h"

/* The same on every rank, since it follows from the settings and the token width. */
typedef struct round_shape {
    uint32_t batch;
    uint32_t calls; /* the most in a round */
    uint32_t depth; /* rounds held at once */
    size_t row_bytes;
} round_shape;

typedef struct read_round {
    uint64_t position; /* of its first call */
    uint32_t calls;
    row_info *rows; /* calls * batch */
    char *tokens;   /* compact, a row every row_bytes */
    gather_totals totals;
    riffle_error outcome;
} read_round;

static inline size_t round_rows_max(const round_shape *shape) {
    return (size_t)shape->calls * shape->batch;
}

#endif
