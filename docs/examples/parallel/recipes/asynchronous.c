/* Asynchronous replicas (local SGD): each trains its own copy of the model, at its own pace, and
 * every few steps they average their copies.
 *
 * Set `engine: direct`, under which riffle_next waits for no other rank. The replicas still get
 * disjoint samples. When they average, all have made the same number of calls, so they can save. */
#include "recipe.h"

static void update_alone(trainer *self) {
    trainer_update(self, self->labels);
}

static void average(const trainer *self, double *values, int count) {
    int ranks;
    MPI_Comm_size(self->data_comm, &ranks);
    sum_over(self->data_comm, values, count);
    for (int i = 0; i < count; i++)
        values[i] /= ranks;
}

/* Averages the optimizer's state too, so that one checkpoint serves all replicas. */
static void average_models(trainer *self) {
    for (int n = 0; n < LAYERS; n++) {
        average(self, self->layers[n].weights, self->layers[n].size);
        average(self, self->optimizers[n].mean, self->layers[n].size);
        average(self, self->optimizers[n].mean_square, self->layers[n].size);
    }
}

const recipe asynchronous = {.name = "asynchronous",
                             .engine = "direct",
                             .choose_part = whole_layer,
                             .accumulate = accumulate_locally,
                             .update = update_alone,
                             .synchronize = average_models};
