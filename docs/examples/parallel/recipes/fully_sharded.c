/* Fully sharded data parallelism: a rank keeps one shard of each layer's weights, gradients and
 * optimizer state. A layer is gathered only while in use. To Riffle this is data parallelism. */
#include "recipe.h"

#include <stdlib.h>

typedef struct gathered {
    layer whole;
    int *sizes, *offsets; /* of each rank's shard, in weights */
} gathered;

static layer own_shard(const trainer *self, int number) {
    int rank, ranks;
    MPI_Comm_rank(self->data_comm, &rank);
    MPI_Comm_size(self->data_comm, &ranks);
    return layer_part(number, rank, ranks);
}

static gathered gather(const trainer *self, const layer *shard) {
    int ranks;
    MPI_Comm_size(self->data_comm, &ranks);
    gathered all = {layer_part(shard->number, 0, 1), allocate(ranks, sizeof(int)),
                    allocate(ranks, sizeof(int))};
    for (int rank = 0; rank < ranks; rank++) {
        const layer theirs = layer_part(shard->number, rank, ranks);
        all.sizes[rank] = theirs.size;
        all.offsets[rank] = theirs.offset;
    }
    all.whole.weights = allocate(all.whole.size, sizeof(double));
    all.whole.gradients = allocate(all.whole.size, sizeof(double));
    MPI_Allgatherv(shard->weights, shard->size, MPI_DOUBLE, all.whole.weights, all.sizes,
                   all.offsets, MPI_DOUBLE, self->data_comm);
    return all;
}

static void release(gathered *all) {
    layer_destroy(&all->whole);
    free(all->sizes);
    free(all->offsets);
}

static void forward(trainer *self, int number, micro_batch *batch) {
    gathered all = gather(self, &self->layers[number]);
    layer_forward(&all.whole, batch);
    release(&all);
}

/* A rank that has only filler rows still takes part: the others need its shard. */
static void backward(trainer *self, int number, micro_batch *batch) {
    const layer *shard = &self->layers[number];
    gathered all = gather(self, shard);
    layer_backward(&all.whole, batch);
    MPI_Reduce_scatter(MPI_IN_PLACE, all.whole.gradients, all.sizes, MPI_DOUBLE, MPI_SUM,
                       self->data_comm);
    for (int i = 0; i < shard->size; i++)
        shard->gradients[i] += all.whole.gradients[i];
    release(&all);
}

static void accumulate(trainer *self) {
    run_micro_batches(self, forward, backward);
}

static void update(trainer *self) {
    trainer_update(self, job_total(self->labels));
}

const recipe fully_sharded = {
    .name = "fully-sharded", .choose_part = own_shard, .accumulate = accumulate, .update = update};
