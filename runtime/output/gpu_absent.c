/* Takes the place of gpu.c in a build without CUDA. Opening fails, so nothing else is called. */
#include "runtime/output/output.h"

static riffle_status refuse(output *self, const output_spec *spec, riffle_error *err) {
    (void)self, (void)spec;
    return FAIL(err, RIFFLE_ERR_CUDA,
                "`device: cuda`: this Riffle was built without CUDA; build it again with nvcc "
                "(CUDA 12 or newer) on the PATH, or use `device: cpu`");
}

const output_ops gpu_output = {.open = refuse};
