/* A round is the unit of reading: one rank's rows for several coming calls of riffle_next. Reading
 * them at once lets the engine sort and merge the reads, and exchange them in one message.
 *
 * The read-ahead thread fills a round, and the trainer's thread then reads it. A round owns its
 * buffers, which are allocated once and reused. */
#ifndef RUNTIME_ENGINE_ROUND_H
#define RUNTIME_ENGINE_ROUND_H

#include "io/read/gather.h"
#include "runtime/output/output.h"
#include "shuffle/source.h"

/* The same on every rank, since it follows from the settings and the data. */
typedef struct round_shape {
    uint32_t batch;
    uint32_t calls; /* the most in a round */
    uint32_t depth; /* rounds held at once */
    row_format format;
} round_shape;

/* How many samples a group of documents gives, as the read-ahead thread found. The trainer's stream
 * follows by these, so that it never reads a file. */
typedef struct group_count {
    uint64_t source;
    sample_index group;
    uint64_t unlabelled; /* of its documents, which were dropped for that */
} group_count;

/* Neighbouring columns of a row whose tokens are excluded. */
typedef struct row_gap {
    uint32_t row, column, end;
} row_gap;

/* A round of no calls holds no rows. It only moves the stream to `end`, and counts the groups on
 * the way. */
typedef struct read_round {
    uint64_t number;
    uint64_t position, end; /* before its first call, and after its last */
    uint32_t calls;
    uint64_t reached;     /* `end`, unless the stream stops first */
    row_info *rows;       /* calls * batch */
    char *tokens;         /* compact, a row every row_bytes */
    const char **places;  /* see compact_rows */
    bool has_places;      /* otherwise `places` is stale, and all rows are in `tokens` */
    uint64_t *marks;      /* see row_format */
    bool has_marks;       /* otherwise `marks` is stale */
    staged_batch *staged; /* by call */
    ARRAY_OF(group_count) group_counts;
    ARRAY_OF(row_gap) gaps; /* in rising order; none touch */
    read_totals totals;
    uint64_t filling_time;
    uint64_t own_time; /* of that, without the waits for other ranks and the GPU */
    riffle_error outcome;
} read_round;

/* Free `round` even after a failure. */
riffle_status round_allocate(read_round *round, const round_shape *shape, riffle_error *err);
void round_free(read_round *round);

/* How many inputs of one call's batch are excluded, in this rank's columns. */
uint64_t round_excluded_inputs(const read_round *round, const round_shape *shape, uint32_t call,
                               const expander *expander);

static inline size_t round_rows_max(const round_shape *shape) {
    return (size_t)shape->calls * shape->batch;
}

static inline compact_rows round_all_rows(const read_round *round, const round_shape *shape) {
    return (compact_rows){round->calls * shape->batch, round->rows, round->tokens,
                          round->has_marks ? round->marks : NULL,
                          round->has_places ? round->places : NULL};
}

static inline compact_rows round_rows_of(const read_round *round, const round_shape *shape,
                                         uint32_t call) {
    const compact_rows all = round_all_rows(round, shape);
    return compact_rows_slice(&all, &shape->format, (size_t)call * shape->batch, shape->batch);
}

#endif
