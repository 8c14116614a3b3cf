/* From compact rows to the trainer's buffers, on the CPU. */
#ifndef RUNTIME_EXPAND_EXPAND_H
#define RUNTIME_EXPAND_EXPAND_H

#include "base/rows.h"
#include "riffle.h"
#include "runtime/expand/kernels.h"

typedef struct expander {
    const kernel_set *kernels;
    size_t seq_len;
    row_part part;
    unsigned width;      /* of a compact token */
    const uint64_t *eos; /* by source; one that no token can equal means none */
} expander;

/* Sets only label_count and row_count, which need no tokens. */
void expand_count(const expander *self, const compact_rows *rows, riffle_batch *batch);

/* Writes every output that `batch` asks for, and all its counts. */
void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch);

#endif
