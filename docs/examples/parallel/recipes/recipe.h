/* A recipe is one kind of parallel training. Each .c file in this folder defines one. */
#ifndef PARALLEL_RECIPE_H
#define PARALLEL_RECIPE_H

#include "../trainer.h"

typedef struct recipe {
    const char *name;
    bool takes_tp, takes_pp; /* every recipe supports data and context parallelism */
    const char *engine;      /* the engine that it needs, or NULL for either */

    /* Returns the part of a layer that this rank holds. */
    layer (*choose_part)(const trainer *self, int number);

    /* Runs a step's micro-batches forward and backward. At the stream's end there may be none. */
    void (*accumulate)(trainer *self);

    /* Takes the optimizer step, if there was at least one micro-batch. */
    void (*update)(trainer *self);

    /* Optional. Runs on all ranks every few steps, and before every save. */
    void (*synchronize)(trainer *self);
} recipe;

extern const recipe data_parallel, fully_sharded, tensor_parallel, pipelined, hybrid, asynchronous;

/* Functions that several recipes share, by the file that defines them. */

typedef void layer_pass(trainer *self, int number, micro_batch *batch);

/* data_parallel.c */
layer whole_layer(const trainer *self, int number);
layer_pass local_forward, local_backward;
void run_micro_batches(trainer *self, layer_pass *forward, layer_pass *backward);
void accumulate_locally(trainer *self);
void sum_gradients_and_update(trainer *self);

/* tensor_parallel.c */
layer split_if_block(const trainer *self, int number);
layer_pass split_forward, split_backward;

/* pipelined.c */
void run_pipeline(trainer *self, layer_pass *forward, layer_pass *backward);

#endif
