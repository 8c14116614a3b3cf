/* Expands compact rows (base/rows.h) into a batch on the CPU: it widens the ids, and writes labels,
 * masks and position ids.
 *
 * The trainer's thread uses it to deliver, and the read-ahead thread to find sequence bounds and to
 * feed a transform. An expander is never written after it is made, and owns nothing. */
#ifndef RUNTIME_OUTPUT_EXPAND_H
#define RUNTIME_OUTPUT_EXPAND_H

#include "base/rows.h"
#include "riffle.h"
#include "runtime/output/kernels.h"

typedef struct expander {
    const kernel_set *kernels;
    row_format format;
    row_part part;
    const uint64_t *eos; /* by source; a value too large for a token means that it has none */
} expander;

/* The column after the first `eos` among a row's inputs from `from` on, or 0. */
size_t expand_after_eos(const expander *self, const row_info *info, const char *tokens,
                        size_t from);

/* How many of this rank's inputs are padding, filler rows included. */
uint64_t expand_padding(const expander *self, const compact_rows *rows);

/* Sets only label_count and row_count, which need no tokens. */
void expand_count(const expander *self, const compact_rows *rows, riffle_batch *batch);

/* Writes every output that `batch` asks for, and all its counts. */
void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch);

#endif
