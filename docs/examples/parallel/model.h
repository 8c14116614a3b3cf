/* A next-byte model: an embedding, residual MLP blocks, and a softmax head. It makes no MPI call.
 * Each token is computed alone, so context-parallel ranks need not exchange activations. */
#ifndef PARALLEL_MODEL_H
#define PARALLEL_MODEL_H

#include <stdint.h>

enum { VOCABULARY = 256, WIDTH = 16, HIDDEN = 48, BLOCKS = 3 };
enum { EMBEDDING = 0, HEAD = BLOCKS + 1, LAYERS };

/* The part of a layer that one rank holds: a range of its units, which may be all of them or none.
 * In the embedding and the head, a unit is the vector of one byte value. In a block, a unit is one
 * hidden neuron, with WIDTH input weights and WIDTH output weights. */
typedef struct layer {
    int number;
    int first_unit, units;
    int offset, size; /* the same range, counted in weights */
    double *weights, *gradients;
} layer;

/* The tokens from one call of riffle_next, with their activations. */
typedef struct micro_batch {
    int tokens;
    int32_t *inputs, *labels;
    double *outputs[HEAD]; /* [tokens][WIDTH], of each layer before the head */
    double *errors;        /* [tokens][WIDTH]: the gradient that is being backpropagated */
    double loss;           /* summed over the labels */
} micro_batch;

/* Describes part `part` of a layer that is split into `parts`. It allocates nothing. */
layer layer_part(int number, int part, int parts);

/* Allocates the part. Its initial weights do not depend on how the layer is split. */
void layer_create(layer *self);
void layer_destroy(layer *self);

/* Computes the layer's outputs, or for the head the loss. A block may be split: the outputs of its
 * parts add up to those of the whole block. The other layers must be whole. */
void layer_forward(const layer *self, micro_batch *batch);

/* Adds to the weights' gradients, and replaces `errors`, the gradient of the layer's outputs, with
 * that of its inputs. For a split block, the parts' results add up to the whole block's. */
void layer_backward(const layer *self, micro_batch *batch);

#endif
