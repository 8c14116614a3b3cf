/* Expands compact rows (base/rows.h) into a batch on the CPU: it widens the ids, and writes labels,
 * masks and position ids.
 *
 * The trainer's thread uses it to deliver, and the read-ahead thread to find sequence bounds and to
 * feed a transform. An expander is never written after it is made, and owns nothing. */
#ifndef RUNTIME_OUTPUT_EXPAND_H
#define RUNTIME_OUTPUT_EXPAND_H

#include "base/rows.h"
#include "base/span.h"
#include "riffle.h"
#include "runtime/output/kernels.h"

#include <stdbool.h>

typedef struct expander {
    const kernel_set *kernels;
    row_format format;
    row_part part;
    const uint64_t *eos; /* by source; a value too large for a token means that it has none */
} expander;

/* The column after the first `eos` among a row's inputs from `from` on, or 0. */
size_t expand_after_eos(const expander *self, const row_info *info, const char *tokens,
                        size_t from);

/* Whether the ranks can share a row as `part` says. The calls below need such rows, except that
 * sequence bounds are right for any. */
bool expand_can_cut(const expander *self, const compact_rows *rows, size_t row);

/* How many of these columns of a row this rank gets. */
uint64_t expand_own_columns(const expander *self, const compact_rows *rows, size_t row,
                            span columns);

/* How many of this rank's inputs a `padding_mask` marks. */
uint64_t expand_padding(const expander *self, const compact_rows *rows);

/* Sets only label_count and row_count, which need no tokens. */
void expand_count(const expander *self, const compact_rows *rows, riffle_batch *batch);

/* Writes every output that `batch` asks for, and all its counts. */
void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch);

/* From the rows' `cu_seqlens_padded`, writes the `cu_seqlens` that go with them. */
void expand_real_bounds(const expander *self, const compact_rows *rows, const int32_t *padded,
                        int32_t *real);

#endif
