/* One rank of a training job: its loader, its peers, its part of the model, and the current step.
 */
#ifndef PARALLEL_TRAINER_H
#define PARALLEL_TRAINER_H

#include "adam.h"
#include "job.h"

#include <stdbool.h>

/* Samples in an optimizer step, under any layout. */
enum { GLOBAL_BATCH = 24 };

typedef struct trainer {
    riffle_loader *loader;
    riffle_info at;
    MPI_Comm data_peers;   /* differ in replica or context rank only */
    MPI_Comm tensor_peers; /* differ in tensor rank only */
    MPI_Comm stage_peers;  /* differ in stage only, and are ranked by it */

    int first_layer, last_layer; /* of this stage */
    layer layers[LAYERS];
    adam optimizers[LAYERS];

    int step;           /* optimizer steps taken */
    int calls_per_step; /* of riffle_next, for GLOBAL_BATCH samples */
    int calls;          /* made in this step */
    micro_batch batches[GLOBAL_BATCH];
    double labels; /* in the latest step's batches; 0 where another rank counts the same ones */
    double loss;   /* summed over those labels */
} trainer;

/* Collective. `choose_part` says how much of each of its stage's layers this rank holds. */
void trainer_open(trainer *self, const riffle_config *config,
                  layer (*choose_part)(const trainer *, int number));
void trainer_close(trainer *self);

/* The step's next micro-batch, or NULL once it has had all, or the stream has ended. */
micro_batch *trainer_next(trainer *self);

/* Ends the step. The gradients are sums over `labels` labels. */
void trainer_update(trainer *self, double labels);

/* Collective, in place. */
void sum_over(MPI_Comm ranks, double *values, int count);

/* Collective. The sum of `value` over all ranks. */
double job_total(double value);

#endif
