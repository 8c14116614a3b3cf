/* A trainer in the style of llm.c, on token_loader.h. Its model counts pairs of bytes.
 *
 *     mpirun -n 2 example_llmc TRAINING_FILES VALIDATION_FILES CHECKPOINT STEPS
 *
 * If the checkpoint exists, it goes on from there, on 1, 2 or 4 ranks. */
#include "token_loader.h"

#include <math.h>
#include <string.h>

enum { VOCABULARY = 256, ROWS = 2, ROW_LEN = 16, STEP_ROWS = 8, VALIDATE_EVERY = 5 };
enum { CELLS = VOCABULARY * (VOCABULARY + 1) };

static struct {
    int step;
    int counts[VOCABULARY][VOCABULARY + 1]; /* a row's last entry is its sum */
} model;

static int seen[VOCABULARY][VOCABULARY + 1];

/* Returns the mean loss of the job's next STEP_ROWS rows, and leaves this rank's pairs in `seen`.
 * Like llm.c, it uses every target as an index. */
static double score(token_loader *loader, int ranks) {
    double loss = 0;
    memset(seen, 0, sizeof seen);
    for (int rows = 0; rows < STEP_ROWS; rows += ranks * ROWS) {
        token_loader_next(loader);
        for (int i = 0; i < ROWS * ROW_LEN; i++) {
            const int32_t input = loader->inputs[i], target = loader->targets[i];
            const int *row = model.counts[input];
            loss -= log((row[target] + 1.0) / (row[VOCABULARY] + VOCABULARY));
            seen[input][target]++;
            seen[input][VOCABULARY]++;
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return loss / (STEP_ROWS * ROW_LEN);
}

static void update(void) {
    MPI_Allreduce(MPI_IN_PLACE, seen, CELLS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int input = 0; input < VOCABULARY; input++)
        for (int target = 0; target <= VOCABULARY; target++)
            model.counts[input][target] += seen[input][target];
    model.step++;
}

static void resume(token_loader *loader, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return;
    token_loader_require(fread(&model, sizeof model, 1, file) == 1, "cannot read the model");
    token_loader_restore(loader, file);
    fclose(file);
}

static void save(token_loader *loader, const char *path) {
    FILE *file = fopen(path, "wb");
    token_loader_require(file && fwrite(&model, sizeof model, 1, file) == 1, "cannot save");
    token_loader_save(loader, file);
    token_loader_require(fclose(file) == 0, "cannot save");
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    token_loader_require(argc == 5 && STEP_ROWS % (ranks * ROWS) == 0,
                         "usage, on 1, 2 or 4 ranks: example_llmc TRAINING_FILES VALIDATION_FILES "
                         "CHECKPOINT STEPS");
    token_loader training, validation;
    token_loader_open(&training, argv[1], ROWS, ROW_LEN, VOCABULARY, true);
    token_loader_open(&validation, argv[2], ROWS, ROW_LEN, VOCABULARY, false);
    resume(&training, argv[3]);
    for (const long steps = strtol(argv[4], NULL, 10); model.step < steps;) {
        const double loss = score(&training, ranks);
        update();
        if (rank == 0)
            printf("step %d training %.9f\n", model.step, loss);
        if (model.step % VALIDATE_EVERY != 0)
            continue;
        token_loader_rewind(&validation);
        const double validation_loss = score(&validation, ranks);
        if (rank == 0)
            printf("step %d validation %.9f\n", model.step, validation_loss);
    }
    if (rank == 0)
        save(&training, argv[3]);
    token_loader_close(&validation);
    token_loader_close(&training);
    MPI_Finalize();
    return 0;
}
