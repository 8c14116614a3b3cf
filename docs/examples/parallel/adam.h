/* The Adam optimizer, for as much of a layer as a rank holds. */
#ifndef PARALLEL_ADAM_H
#define PARALLEL_ADAM_H

#include "model.h"

typedef struct adam {
    double *mean, *mean_square; /* of each weight's recent gradients */
} adam;

adam adam_create(const layer *trained);
void adam_destroy(adam *self);

/* Takes step number `step`, counted from 1, with gradients that are sums over `labels` labels, and
 * clears them. */
void adam_update(adam *self, layer *trained, int step, double labels);

#endif
