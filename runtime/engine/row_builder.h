/* Builds a round's rows around the tokens that are read into them: added tokens, marks, stored
 * masks and labels, and the user's transform. */
#ifndef RUNTIME_ENGINE_ROW_BUILDER_H
#define RUNTIME_ENGINE_ROW_BUILDER_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/round.h"
#include "runtime/output/expand.h"
#include "shuffle/sampler.h"

typedef struct row_builder {
    const catalog *catalog;
    expander whole;  /* of whole rows, with the next tokens as labels */
    char *masks;     /* stored ones, by the column of their label, a row every row_bytes */
    int32_t *ids[2]; /* a row's inputs and labels, for the transform */
    atomic_bool is_in_transform; /* any thread may look, to explain a timeout */
} row_builder;

/* Clear `self` even after a failure. */
riffle_status row_builder_init(row_builder *self, const catalog *catalog, const round_shape *shape,
                               riffle_error *err);
void row_builder_clear(row_builder *self);

/* Before the reads: all that the cut alone decides of the row with that number. */
void row_builder_lay_out(const row_builder *self, read_round *round, size_t number, uint64_t sample,
                         const sample_ranges *ranges);

/* Where one plane of a piece's stored tokens must be read to. */
char *row_builder_destination(const row_builder *self, const read_round *round, size_t number,
                              uint32_t source, const piece *piece, token_plane plane);

/* After the reads, for the first `rows`, filler included. */
riffle_status row_builder_finish(row_builder *self, read_round *round, size_t rows,
                                 riffle_error *err);

#endif
