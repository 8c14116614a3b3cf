#include "trainer.h"

#include <stdlib.h>

static MPI_Comm ranks_with_same(int color, int order) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, color, order, &comm);
    return comm;
}

static void find_peers(trainer *self) {
    const riffle_info *at = &self->at;
    const int data_rank = at->cp_rank + at->cp_size * at->replica;
    self->data_peers = ranks_with_same(at->tp_rank + at->tp_size * at->stage, data_rank);
    self->tensor_peers = ranks_with_same(at->stage + at->stages * data_rank, at->tp_rank);
    self->stage_peers = ranks_with_same(at->tp_rank + at->tp_size * data_rank, at->stage);
}

static void make_batches(trainer *self) {
    const riffle_info *at = &self->at;
    if (GLOBAL_BATCH % (at->replicas * at->batch) != 0)
        die("%d replicas x `batch` %d does not divide the global batch of %d", at->replicas,
            (int)at->batch, GLOBAL_BATCH);
    self->calls_per_step = (int)(GLOBAL_BATCH / (at->replicas * at->batch));
    const size_t tokens = (size_t)(at->batch * at->row_len);
    for (int call = 0; call < self->calls_per_step; call++) {
        micro_batch *batch = &self->batches[call];
        if (at->loads) {
            batch->inputs = allocate(tokens, sizeof(int32_t));
            batch->labels = allocate(tokens, sizeof(int32_t));
        }
        batch->errors = allocate(tokens * WIDTH, sizeof(double));
        for (int n = 0; n < HEAD; n++)
            batch->outputs[n] = allocate(tokens * WIDTH, sizeof(double));
    }
}

void trainer_open(trainer *self, const riffle_config *config,
                  layer (*choose_part)(const trainer *, int number)) {
    *self = (trainer){.at = RIFFLE_INFO_INIT};
    check(riffle_open_mpi(config, MPI_COMM_WORLD, &self->loader, &err));
    check(riffle_get_info(self->loader, &self->at, &err));
    if (self->at.stages > LAYERS)
        die("the model has %d layers, too few for %d stages", LAYERS, self->at.stages);
    find_peers(self);
    make_batches(self);
    self->first_layer = LAYERS * self->at.stage / self->at.stages;
    self->last_layer = LAYERS * (self->at.stage + 1) / self->at.stages - 1;
    for (int n = self->first_layer; n <= self->last_layer; n++) {
        self->layers[n] = choose_part(self, n);
        layer_create(&self->layers[n]);
        self->optimizers[n] = adam_create(&self->layers[n]);
    }
}

void trainer_close(trainer *self) {
    if (riffle_close(self->loader) != RIFFLE_OK)
        die("the loader did not close cleanly");
    for (int n = self->first_layer; n <= self->last_layer; n++) {
        layer_destroy(&self->layers[n]);
        adam_destroy(&self->optimizers[n]);
    }
    for (int call = 0; call < self->calls_per_step; call++) {
        micro_batch *batch = &self->batches[call];
        free(batch->inputs);
        free(batch->labels);
        free(batch->errors);
        for (int n = 0; n < HEAD; n++)
            free(batch->outputs[n]);
    }
    MPI_Comm_free(&self->data_peers);
    MPI_Comm_free(&self->tensor_peers);
    MPI_Comm_free(&self->stage_peers);
}

/* A tensor-parallel group shares its rows, and so do the stages: one rank of them counts. */
static bool counts_labels(const trainer *self) {
    return self->last_layer == HEAD && self->at.tp_rank == 0;
}

micro_batch *trainer_next(trainer *self) {
    if (self->calls == self->calls_per_step)
        return NULL;
    micro_batch *batch = &self->batches[self->calls];
    riffle_batch rows = RIFFLE_BATCH_INIT;
    rows.id_type = RIFFLE_INT32;
    rows.rows = self->at.batch;
    rows.row_len = self->at.row_len;
    rows.ids_bytes = (size_t)(rows.rows * rows.row_len) * sizeof *batch->inputs;
    rows.input_ids = batch->inputs; /* NULL on a middle stage, which gets only row_count */
    rows.labels = batch->labels;
    if (check(riffle_next(self->loader, &rows, &err)) == RIFFLE_END)
        return NULL;

    batch->tokens = (int)(rows.row_count * self->at.row_len); /* leaves out the filler rows */
    batch->loss = 0;
    for (int t = 0; self->at.loads && t < batch->tokens; t++)
        if ((uint32_t)batch->inputs[t] >= VOCABULARY || batch->labels[t] >= VOCABULARY)
            die("this model takes bytes; pack a text file for it");
    if (self->calls++ == 0)
        self->labels = self->loss = 0;
    if (counts_labels(self))
        self->labels += (double)rows.label_count;
    return batch;
}

void trainer_update(trainer *self, double labels) {
    self->step++;
    for (int n = self->first_layer; n <= self->last_layer; n++)
        adam_update(&self->optimizers[n], &self->layers[n], self->step, labels);
    for (int call = 0; call < self->calls && counts_labels(self); call++)
        self->loss += self->batches[call].loss;
    self->calls = 0;
}

void sum_over(MPI_Comm ranks, double *values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, ranks);
}

double job_total(double value) {
    sum_over(MPI_COMM_WORLD, &value, 1);
    return value;
}
