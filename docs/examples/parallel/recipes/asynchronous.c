/* Asynchronous replicas (local SGD): each trains a model of its own, at its own pace, and now and
 * then they meet and average.
 *
 * Set `engine: direct`, under which riffle_next waits for no other rank. The replicas still get
 * disjoint samples. They meet after equal numbers of calls, so that is where they can save. */
#include "recipe.h"

static void update_alone(trainer *self) {
    trainer_update(self, self->labels);
}

static void average(const trainer *self, double *values, int count) {
    int ranks;
    MPI_Comm_size(self->data_peers, &ranks);
    sum_over(self->data_peers, values, count);
    for (int i = 0; i < count; i++)
        values[i] /= ranks;
}

/* With the optimizer's state, so that one checkpoint serves all replicas. */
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
                             .meet = average_models};
