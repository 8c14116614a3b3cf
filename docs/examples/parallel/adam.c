#include "adam.h"

#include "job.h"

#include <math.h>
#include <stdlib.h>

static const double RATE = 0.01, MEAN_DECAY = 0.9, SQUARE_DECAY = 0.99, EPSILON = 1e-6;

adam adam_create(const layer *trained) {
    return (adam){allocate(trained->size, sizeof(double)), allocate(trained->size, sizeof(double))};
}

void adam_destroy(adam *self) {
    free(self->mean);
    free(self->mean_square);
}

void adam_update(adam *self, layer *trained, int step, double labels) {
    if (labels == 0) /* the step had only filler rows */
        return;
    const double mean_bias = 1 - pow(MEAN_DECAY, step), square_bias = 1 - pow(SQUARE_DECAY, step);
    for (int i = 0; i < trained->size; i++) {
        const double gradient = trained->gradients[i] / labels;
        self->mean[i] += (1 - MEAN_DECAY) * (gradient - self->mean[i]);
        self->mean_square[i] += (1 - SQUARE_DECAY) * (gradient * gradient - self->mean_square[i]);
        trained->weights[i] -=
            RATE * self->mean[i] / mean_bias / (sqrt(self->mean_square[i] / square_bias) + EPSILON);
        trained->gradients[i] = 0;
    }
}
