/* Buffers on the GPU for one batch, and what they must hold, worked out the slow way. */
#ifndef CUDA_TESTS_OUTPUTS_H
#define CUDA_TESTS_OUTPUTS_H

#include "cuda/tests/harness.h"

/* The bounds vary in length, so an earlier batch would show behind them in a buffer used twice. */
enum { ALL_OUTPUTS = 511, REUSABLE_OUTPUTS = ALL_OUTPUTS - 16 - 256 };

typedef struct outputs {
    char *memory; /* all buffers, with gaps that nothing may write to */
    size_t stride;
    expand_outputs out;
} outputs;

/* `wanted` has a bit for each buffer. A `shifted` one is aligned for its elements only. */
outputs outputs_create(const harness *harness, uint32_t id_bytes, unsigned wanted, bool shifted);

/* Once the GPU has written batch `number`. Frees the buffers. */
void outputs_check(outputs *self, const harness *harness, uint64_t number);

#endif
