/* The output for buffers in host memory. It expands each batch straight from its round, on the
 * trainer's thread, so it has nothing to allocate, stage or check. */
#include "runtime/output/output.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static riffle_status cpu_open(output *self, const output_spec *spec, riffle_error *err) {
    return RIFFLE_OK;
}

static riffle_status cpu_stage(output *self, uint64_t round, const compact_rows *rows,
                               staged_batch *staged, riffle_error *err) {
    return RIFFLE_OK;
}

static riffle_status cpu_check(output *self, const riffle_batch *batch, riffle_error *err) {
    return RIFFLE_OK;
}

static riffle_status cpu_deliver(output *self, uint64_t round, const compact_rows *rows,
                                 const staged_batch *staged, riffle_batch *batch,
                                 riffle_error *err) {
    expand_batch(&self->expander, rows, batch);
    return RIFFLE_OK;
}

const output_ops cpu_output = {.follows_places = true,
                               .open = cpu_open,
                               .stage = cpu_stage,
                               .check = cpu_check,
                               .deliver = cpu_deliver};
