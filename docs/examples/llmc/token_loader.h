/* A loader for a trainer in the style of llm.c: int32 ids, a target for every input, and plain
 * MPI_Init. Any failure ends the job. All ranks make each call, but for token_loader_save. */
#ifndef TOKEN_LOADER_H
#define TOKEN_LOADER_H

#include <riffle_mpi.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct token_loader {
    int32_t *inputs, *targets; /* [rows][row_len], overwritten by each token_loader_next */
    riffle_loader *riffle;
    riffle_batch batch;
    riffle_error err;
} token_loader;

static inline void token_loader_require(bool holds, const char *message) {
    if (holds)
        return;
    fprintf(stderr, "token_loader: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static inline void token_loader_check(token_loader *self, riffle_status status) {
    token_loader_require(status == RIFFLE_OK, self->err.message);
}

/* `files` is a file, a folder or a glob. The stream is endless. */
static inline void token_loader_open(token_loader *self, const char *files, int rows, int row_len,
                                     int vocab_size, bool shuffle) {
    char numbers[3][16];
    snprintf(numbers[0], sizeof numbers[0], "%d", rows);
    snprintf(numbers[1], sizeof numbers[1], "%d", row_len);
    snprintf(numbers[2], sizeof numbers[2], "%d", vocab_size);
    const char *const settings[][2] = {
        {"batch", numbers[0]},      {"seq_len", numbers[1]},
        {"vocab_size", numbers[2]}, {"shuffle", shuffle ? "global" : "none"},
        {"tail", "drop"},     /* Padding would have no targets. */
        {"engine", "direct"}, /* This engine reads ahead also after plain MPI_Init. */
    };
    riffle_config *config;
    token_loader_check(self, riffle_config_create(&config, &self->err));
    for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++)
        token_loader_check(self,
                           riffle_config_set(config, settings[i][0], settings[i][1], &self->err));
    token_loader_check(self, riffle_config_add_source(config, "default", files, &self->err));
    token_loader_check(self, riffle_open_mpi(config, MPI_COMM_WORLD, &self->riffle, &self->err));
    riffle_config_destroy(config);

    const riffle_batch empty = RIFFLE_BATCH_INIT;
    self->batch = empty;
    self->batch.id_type = RIFFLE_INT32;
    self->batch.rows = rows;
    self->batch.row_len = row_len;
    self->batch.ids_bytes = (size_t)rows * (size_t)row_len * sizeof(int32_t);
    self->batch.input_ids = self->inputs = (int32_t *)malloc(self->batch.ids_bytes);
    self->batch.labels = self->targets = (int32_t *)malloc(self->batch.ids_bytes);
    token_loader_require(self->inputs && self->targets, "out of memory");
}

static inline void token_loader_next(token_loader *self) {
    token_loader_check(self, riffle_next(self->riffle, &self->batch, &self->err));
    token_loader_require(self->batch.label_count == self->batch.rows * self->batch.row_len,
                         "the files mask some labels, which this trainer cannot ignore; use files "
                         "with no mask");
}

static inline void token_loader_rewind(token_loader *self) {
    token_loader_check(self, riffle_seek(self->riffle, 0, &self->err));
}

/* Appends the whole job's state to the trainer's checkpoint. Any one rank calls it. */
static inline void token_loader_save(token_loader *self, FILE *file) {
    void *state;
    size_t size;
    token_loader_check(self, riffle_state_get(self->riffle, &state, &size, &self->err));
    token_loader_require(fwrite(&size, sizeof size, 1, file) == 1 &&
                             fwrite(state, size, 1, file) == 1,
                         "cannot write the loader's state");
    riffle_state_free(state);
}

static inline void token_loader_restore(token_loader *self, FILE *file) {
    size_t size;
    void *state = fread(&size, sizeof size, 1, file) == 1 ? malloc(size) : NULL;
    token_loader_require(state && fread(state, size, 1, file) == 1,
                         "cannot read the loader's state");
    token_loader_check(self, riffle_state_set(self->riffle, state, size, &self->err));
    free(state);
}

static inline void token_loader_close(token_loader *self) {
    token_loader_check(self, riffle_close_checked(self->riffle, NULL, &self->err));
    free(self->inputs);
    free(self->targets);
}

#endif
