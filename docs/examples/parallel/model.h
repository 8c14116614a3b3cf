/* A next-byte model: an embedding, residual MLP blocks, and a softmax head. It makes no MPI call.
 * Each token is computed alone, so the context-parallel parts of a row need not meet. */
#ifndef PARALLEL_MODEL_H
#define PARALLEL_MODEL_H

#include <stdint.h>

enum { VOCABULARY = 256, WIDTH = 16, HIDDEN = 48, BLOCKS = 3 };
enum { EMBEDDING = 0, HEAD = BLOCKS + 1, LAYERS };

/* A run of a layer's units; a rank may hold all of them, some or none. A unit of the embedding or
 * the head is one byte's vector. That of a block is one hidden neuron: WIDTH weights in, and WIDTH
 * out. */
typedef struct layer {
    int number;
    int first_unit, units;
    int offset, size; /* the same run, in weights */
    double *weights, *gradients;
} layer;

/* One call's tokens on their way through the layers. */
typedef struct micro_batch {
    int tokens;
    int32_t *inputs, *labels;
    double *outputs[HEAD]; /* [tokens][WIDTH], of each layer before the head */
    double *errors;        /* [tokens][WIDTH]: the loss's gradient, as far back as it has come */
    double loss;           /* summed over the labels */
} micro_batch;

/* Part `part` of `parts`, with no memory yet. */
layer layer_part(int number, int part, int parts);

/* Gives it memory, and first weights that do not depend on how the layer is cut. */
void layer_create(layer *self);
void layer_destroy(layer *self);

/* Sets the layer's outputs, or the head's loss. What the parts of a block give adds up to what the
 * whole block would. The other layers must be whole. */
void layer_forward(const layer *self, micro_batch *batch);

/* Adds to the gradients, and turns the errors of the outputs into those of the inputs. These add up
 * over the parts of a block too. */
void layer_backward(const layer *self, micro_batch *batch);

#endif
