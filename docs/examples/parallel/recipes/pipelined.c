/* Pipeline parallelism, as in GPipe: each stage has a range of the layers. All of a step's
 * micro-batches run forward, and then all run backward.
 *
 * Set `layout: {pp: N}`. The first stage uses the inputs and the last the labels of the same rows.
 * Each stage calls riffle_next at its own pace. A middle stage gets no tokens, but the call tells
 * it how many rows will arrive, and when the stream ends. */
#include "recipe.h"

static void receive_from(const trainer *self, int stage, double *vectors, int count) {
    MPI_Recv(vectors, count * WIDTH, MPI_DOUBLE, stage, 0, self->pipeline_comm, MPI_STATUS_IGNORE);
}

static void send_to(const trainer *self, int stage, const double *vectors, int count) {
    MPI_Send(vectors, count * WIDTH, MPI_DOUBLE, stage, 0, self->pipeline_comm);
}

void run_pipeline(trainer *self, layer_pass *forward, layer_pass *backward) {
    const int first = self->first_layer, last = self->last_layer, stage = self->info.stage;
    for (micro_batch *batch; (batch = trainer_next(self));) {
        if (first != EMBEDDING)
            receive_from(self, stage - 1, batch->outputs[first - 1], batch->tokens);
        for (int n = first; n <= last; n++)
            forward(self, n, batch);
        if (last != HEAD)
            send_to(self, stage + 1, batch->outputs[last], batch->tokens);
    }
    for (micro_batch *batch = self->batches; batch < self->batches + self->calls; batch++) {
        if (last != HEAD)
            receive_from(self, stage + 1, batch->errors, batch->tokens);
        for (int n = last; n >= first; n--)
            backward(self, n, batch);
        if (first != EMBEDDING)
            send_to(self, stage - 1, batch->errors, batch->tokens);
    }
}

static void accumulate(trainer *self) {
    run_pipeline(self, local_forward, local_backward);
}

const recipe pipelined = {.name = "pipelined",
                          .takes_pp = true,
                          .choose_part = whole_layer,
                          .accumulate = accumulate,
                          .update = sum_gradients_and_update};
