/* A way to train the model on many ranks. Each file of this folder is one. */
#ifndef PARALLEL_RECIPE_H
#define PARALLEL_RECIPE_H

#include "../trainer.h"

typedef struct recipe {
    const char *name;
    bool takes_tp, takes_pp; /* every recipe takes replicas and cp */
    const char *engine;      /* or NULL, if either will do */

    /* How much of a layer this rank holds. */
    layer (*choose_part)(const trainer *self, int number);

    /* Runs a step's micro-batches forward and back. At the stream's end there may be none. */
    void (*accumulate)(trainer *self);

    /* Ends a step that had some. */
    void (*update)(trainer *self);

    /* Optional. Runs on all ranks every few steps, and before every save. */
    void (*meet)(trainer *self);
} recipe;

extern const recipe data_parallel, fully_sharded, tensor_parallel, pipelined, hybrid, asynchronous;

/* The ingredients that one recipe lends to the others. */

typedef void layer_pass(trainer *self, int number, micro_batch *batch);

/* data_parallel.c */
layer whole_layer(const trainer *self, int number);
layer_pass local_forward, local_backward;
void run_in_turn(trainer *self, layer_pass *forward, layer_pass *backward);
void accumulate_locally(trainer *self);
void sum_gradients_and_update(trainer *self);

/* tensor_parallel.c */
layer split_if_block(const trainer *self, int number);
layer_pass split_forward, split_backward;

/* pipelined.c */
void run_pipeline(trainer *self, layer_pass *forward, layer_pass *backward);

#endif
