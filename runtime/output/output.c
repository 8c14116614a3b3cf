#include "runtime/output/output.h"

riffle_status output_open(output *self, const output_spec *spec, riffle_error *err) {
    const catalog *catalog = spec->catalog;
    self->expander = (expander){.kernels = kernels_available()[0],
                                .format = catalog_row_format(catalog, catalog->job.seq_len),
                                .part = spec->place->part,
                                .eos = catalog->eos};
    self->gpu = -1;
    self->ops = catalog->job.device == DEVICE_CUDA ? &gpu_output : &cpu_output;
    return self->ops->open(self, spec, err);
}

riffle_status output_close(output *self, riffle_error *err) {
    const output_ops *ops = self->ops;
    self->ops = NULL;
    return ops && ops->close ? ops->close(self, err) : RIFFLE_OK;
}
