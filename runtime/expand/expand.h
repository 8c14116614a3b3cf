/* From compact rows to the trainer's buffers, on the CPU. */
#ifndef RUNTIME_EXPAND_EXPAND_H
#define RUNTIME_EXPAND_EXPAND_H

#include "riffle.h"
#include "runtime/expand/kernels.h"
#include "runtime/expand/rows.h"

typedef struct expander {
    const kernel_set *kernels;
    size_t seq_len;
    unsigned width;      /* of a compact token */
    const uint64_t *eos; /* by source; one that no token can equal means none */
} expander;

/* Writes every output that `batch` asks for. */
void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch);

#endif
