/* A round: one rank's rows for several coming calls, read at once. */
#ifndef RUNTIME_ENGINE_ROUND_H
#define RUNTIME_ENGINE_ROUND_H

#include "base/rows.h"
#include "io/gather.h"

/* The same on every rank, since it follows from the settings and the token width. */
typedef struct round_shape {
    uint32_t batch;
    uint32_t calls; /* the most in a round */
    uint32_t depth; /* rounds held at once */
    size_t row_bytes;
} round_shape;

/* What the host knows of a call's batch on the GPU, so that it never has to ask the GPU. */
typedef struct packet_note {
    uint64_t offset; /* in the round's slot */
    int32_t sequence_count, max_seqlen;
} packet_note;

typedef struct read_round {
    uint64_t number;
    uint64_t position; /* of its first call */
    uint32_t calls;
    row_info *rows;     /* calls * batch */
    char *tokens;       /* compact, a row every row_bytes */
    packet_note *notes; /* by call */
    gather_totals totals;
    riffle_error outcome;
} read_round;

static inline size_t round_rows_max(const round_shape *shape) {
    return (size_t)shape->calls * shape->batch;
}

static inline compact_rows round_rows_of(const read_round *round, const round_shape *shape,
                                         uint32_t call) {
    const size_t first = (size_t)call * shape->batch;
    return (compact_rows){.count = shape->batch,
                          .info = round->rows + first,
                          .tokens = round->tokens + first * shape->row_bytes,
                          .row_bytes = shape->row_bytes};
}

#endif
