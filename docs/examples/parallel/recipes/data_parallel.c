/* Data parallelism: every rank has the whole model, and rows of its own. This needs no setting.
 * Under `layout: {cp: N}` a rank has a part of each row instead, and nothing here changes. */
#include "recipe.h"

layer whole_layer(const trainer *self, int number) {
    (void)self;
    return layer_part(number, 0, 1);
}

void local_forward(trainer *self, int number, micro_batch *batch) {
    layer_forward(&self->layers[number], batch);
}

void local_backward(trainer *self, int number, micro_batch *batch) {
    layer_backward(&self->layers[number], batch);
}

void run_micro_batches(trainer *self, layer_pass *forward, layer_pass *backward) {
    for (micro_batch *batch; (batch = trainer_next(self));) {
        for (int n = 0; n < LAYERS; n++)
            forward(self, n, batch);
        for (int n = LAYERS - 1; n >= 0; n--)
            backward(self, n, batch);
    }
}

void accumulate_locally(trainer *self) {
    run_micro_batches(self, local_forward, local_backward);
}

/* Ranks have unequal numbers of labels, so a mean of their means would depend on the layout. */
void sum_gradients_and_update(trainer *self) {
    for (int n = self->first_layer; n <= self->last_layer; n++)
        sum_over(self->data_comm, self->layers[n].gradients, self->layers[n].size);
    trainer_update(self, job_total(self->labels));
}

const recipe data_parallel = {.name = "data-parallel",
                              .choose_part = whole_layer,
                              .accumulate = accumulate_locally,
                              .update = sum_gradients_and_update};
