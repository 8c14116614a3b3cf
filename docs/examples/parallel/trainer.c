#include "trainer.h"

#include <stdlib.h>

static MPI_Comm split_world(int color, int order) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, color, order, &comm);
    return comm;
}

static void create_communicators(trainer *self) {
    const riffle_info *info = &self->info;
    const int data_rank = info->cp_rank + info->cp_size * info->replica;
    self->data_comm = split_world(info->tp_rank + info->tp_size * info->stage, data_rank);
    self->tensor_comm = split_world(info->stage + info->stages * data_rank, info->tp_rank);
    self->pipeline_comm = split_world(info->tp_rank + info->tp_size * data_rank, info->stage);
}

static void make_batches(trainer *self) {
    const riffle_info *info = &self->info;
    if (GLOBAL_BATCH % (info->replicas * info->batch) != 0)
        die("%d replicas x `batch` %d does not divide the global batch of %d", info->replicas,
            (int)info->batch, GLOBAL_BATCH);
    self->calls_per_step = (int)(GLOBAL_BATCH / (info->replicas * info->batch));
    const size_t tokens = (size_t)(info->batch * info->row_len);
    for (int call = 0; call < self->calls_per_step; call++) {
        micro_batch *batch = &self->batches[call];
        if (info->loads) {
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
    *self = (trainer){.info = RIFFLE_INFO_INIT};
    check(riffle_open_mpi(config, MPI_COMM_WORLD, &self->loader, &err));
    check(riffle_get_info(self->loader, &self->info, &err));
    if (self->info.stages > LAYERS)
        die("the model has %d layers, too few for %d stages", LAYERS, self->info.stages);
    create_communicators(self);
    make_batches(self);
    self->first_layer = LAYERS * self->info.stage / self->info.stages;
    self->last_layer = LAYERS * (self->info.stage + 1) / self->info.stages - 1;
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
    MPI_Comm_free(&self->data_comm);
    MPI_Comm_free(&self->tensor_comm);
    MPI_Comm_free(&self->pipeline_comm);
}

/* All tensor-parallel ranks and all stages of a replica have the same rows. So that each label is
 * counted once, only the first tensor-parallel rank of the last stage counts. */
static bool counts_labels(const trainer *self) {
    return self->last_layer == HEAD && self->info.tp_rank == 0;
}

micro_batch *trainer_next(trainer *self) {
    if (self->calls == self->calls_per_step)
        return NULL;
    micro_batch *batch = &self->batches[self->calls];
    riffle_batch rows = RIFFLE_BATCH_INIT;
    rows.id_type = RIFFLE_INT32;
    rows.rows = self->info.batch;
    rows.row_len = self->info.row_len;
    rows.ids_bytes = (size_t)(rows.rows * rows.row_len) * sizeof *batch->inputs;
    rows.input_ids = batch->inputs; /* NULL on a middle stage, which gets only row_count */
    rows.labels = batch->labels;
    if (check(riffle_next(self->loader, &rows, &err)) == RIFFLE_END)
        return NULL;

    batch->tokens = (int)(rows.row_count * self->info.row_len); /* leaves out the filler rows */
    batch->loss = 0;
    for (int t = 0; self->info.loads && t < batch->tokens; t++)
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
