/* Tensor parallelism, as in Megatron: a group divides each block's hidden neurons, which cuts its
 * first matrix by columns and its second by rows. An all-reduce in each pass joins the parts.
 *
 * Set `layout: {tp: N}`. The group's ranks then get the same rows, so they need no broadcast, and
 * their copies of the embedding and the head stay equal. */
#include "recipe.h"

static bool is_block(int number) {
    return number != EMBEDDING && number != HEAD;
}

layer split_if_block(const trainer *self, int number) {
    return is_block(number) ? layer_part(number, self->info.tp_rank, self->info.tp_size)
                            : whole_layer(self, number);
}

void split_forward(trainer *self, int number, micro_batch *batch) {
    layer_forward(&self->layers[number], batch);
    if (is_block(number))
        sum_over(self->tensor_comm, batch->outputs[number], batch->tokens * WIDTH);
}

void split_backward(trainer *self, int number, micro_batch *batch) {
    layer_backward(&self->layers[number], batch);
    if (is_block(number))
        sum_over(self->tensor_comm, batch->errors, batch->tokens * WIDTH);
}

static void accumulate(trainer *self) {
    run_micro_batches(self, split_forward, split_backward);
}

const recipe tensor_parallel = {.name = "tensor-parallel",
                                .takes_tp = true,
                                .choose_part = split_if_block,
                                .accumulate = accumulate,
                                .update = sum_gradients_and_update};
