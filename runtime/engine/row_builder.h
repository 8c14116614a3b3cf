/* A row is more than the tokens that are read into it. This adds the rest: `bos` and `eos`, the
 * bits that mask labels and begin sequences (see row_format), the padding between documents,
 * stored masks and labels, exclusions, and the user's transform.
 *
 * The engine's builder runs on the read-ahead thread, and riffle_show has one of its own. It owns
 * only scratch space. */
#ifndef RUNTIME_ENGINE_ROW_BUILDER_H
#define RUNTIME_ENGINE_ROW_BUILDER_H

#include "runtime/catalog/catalog.h"
#include "runtime/engine/gaps.h"
#include "runtime/engine/round.h"
#include "runtime/output/expand.h"
#include "shuffle/sampler.h"

typedef struct row_builder {
    const catalog *catalog;
    uint32_t batch;
    expander whole; /* expands whole rows, with the next tokens as labels */
    bool always_has_marks;
    bool *is_marked;            /* by row: whether laying it out wrote its marks */
    uint32_t *pad_documents_to; /* by row, since a replay's round may reach across a resume */
    gap_queries queries;
    char *masks;                 /* stored masks, each value at the column of its label */
    int32_t *ids[2];             /* a row's inputs and labels, for the transform */
    atomic_bool is_in_transform; /* any thread may look, to explain a timeout */
} row_builder;

/* Clear `self` even after a failure. */
riffle_status row_builder_init(row_builder *self, const catalog *catalog, const round_shape *shape,
                               riffle_error *err);
void row_builder_clear(row_builder *self);

/* Makes the first `rows` rows of a round filler rows. */
void row_builder_begin(row_builder *self, read_round *round, size_t rows);

/* Before the reads: writes all of row `number` that follows from its sample's ranges alone. Lay
 * rows out in rising order. */
riffle_status row_builder_lay_out(row_builder *self, read_round *round, size_t number,
                                  uint64_t sample, const sample_ranges *ranges, riffle_error *err);

/* Where one plane of a piece's stored tokens must be read to. */
char *row_builder_destination(const row_builder *self, const read_round *round, size_t number,
                              uint32_t source, const piece *piece, token_plane plane);

/* In place of reading row `number`, which was laid out without marks: its `tokens` are in memory
 * that will not change. */
void row_builder_borrow(const row_builder *self, read_round *round, size_t number,
                        const char *tokens);

/* After the reads: completes the first `rows` rows, filler rows included, and settles whether the
 * round has marks. */
riffle_status row_builder_finish(row_builder *self, read_round *round, size_t rows,
                                 riffle_error *err);

#endif
