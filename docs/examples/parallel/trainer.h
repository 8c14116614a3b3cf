/* One rank of a training job: its loader, its communicators, its part of the model, and the current
 * step. All recipes share this code, which opens the loader and takes batches from it. */
#ifndef PARALLEL_TRAINER_H
#define PARALLEL_TRAINER_H

#include "adam.h"
#include "job.h"

#include <stdbool.h>

/* Samples in an optimizer step, under any layout. */
enum { GLOBAL_BATCH = 24 };

typedef struct trainer {
    riffle_loader *loader;
    riffle_info info;
    MPI_Comm data_comm;     /* ranks that differ only in replica or context rank */
    MPI_Comm tensor_comm;   /* ranks that differ only in tensor rank */
    MPI_Comm pipeline_comm; /* ranks that differ only in stage, ordered by stage */

    int first_layer, last_layer; /* of this stage */
    layer layers[LAYERS];
    adam optimizers[LAYERS];

    int step;           /* optimizer steps taken */
    int calls_per_step; /* calls of riffle_next that give GLOBAL_BATCH samples */
    int calls;          /* calls made so far in this step */
    micro_batch batches[GLOBAL_BATCH];
    double labels; /* label count of the latest step; 0 if another rank counts the same labels */
    double loss;   /* summed over those labels */
} trainer;

/* Collective. `choose_part` says how much of each of its stage's layers this rank holds. */
void trainer_open(trainer *self, const riffle_config *config,
                  layer (*choose_part)(const trainer *, int number));
void trainer_close(trainer *self);

/* Returns the step's next micro-batch, or NULL if the step is complete or the stream has ended. */
micro_batch *trainer_next(trainer *self);

/* Takes the optimizer step. The gradients are sums over `labels` labels. */
void trainer_update(trainer *self, double labels);

/* Collective. Replaces `values` with their sums over `ranks`. */
void sum_over(MPI_Comm ranks, double *values, int count);

/* Collective. The sum of `value` over all ranks. */
double job_total(double value);

#endif
