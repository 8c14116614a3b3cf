/* The Adam optimizer, for the part of a layer that one rank holds. */
#ifndef PARALLEL_ADAM_H
#define PARALLEL_ADAM_H

#include "model.h"

typedef struct adam {
    double *mean, *mean_square; /* of each weight's recent gradients */
} adam;

adam adam_create(const layer *trained);
void adam_destroy(adam *self);

/* Updates the weights and clears the gradients, which are sums over `labels` labels. `step` counts
 * from 1. */
void adam_update(adam *self, layer *trained, int step, double labels);

#endif
