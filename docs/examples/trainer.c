/* A complete MPI trainer. Its model is a table of byte bigrams, which it learns by counting.
 *
 *     mpirun -n 4 example_trainer train.yaml ckpt 200
 *
 * Run it again with more steps, on any number of ranks, and it resumes where it stopped.
 * On SIGUSR1 or SIGTERM it saves and exits with 75, for the job script to requeue it. */
#define _POSIX_C_SOURCE 200809L /* NOLINT: for sigaction and fsync */

#include <riffle_mpi.h>

#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { VOCABULARY = 256, SAVE_EVERY = 50, STOPPED_EARLY = 75 };

static struct {
    uint64_t step;
    double counts[VOCABULARY][VOCABULARY + 1]; /* a row's last entry is its sum */
} model;

static riffle_error err;
static volatile sig_atomic_t signal_seen;

_Noreturn static void die(const char *message) {
    fprintf(stderr, "trainer: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static riffle_status check(riffle_status status) {
    if (status != RIFFLE_OK && status != RIFFLE_END)
        die(err.message);
    return status;
}

static void note_signal(int number) {
    signal_seen = number;
}

/* Ranks see a signal at different steps, so they must agree where to stop. */
static bool should_stop(riffle_loader *loader) {
    riffle_decision decision = RIFFLE_DECISION_INIT;
    decision.stop = signal_seen != 0;
    check(riffle_sync(loader, &decision, &err));
    return decision.stop;
}

/* Adds all ranks' batches to the model. Returns their mean loss from before that update. */
static double train_step(const riffle_batch *batch, size_t tokens) {
    static double seen[VOCABULARY][VOCABULARY + 1];
    const int32_t *inputs = batch->input_ids, *labels = batch->labels;
    double totals[2] = {0, (double)batch->label_count};
    for (size_t i = 0; i < tokens; i++) {
        if (labels[i] == RIFFLE_IGNORE_LABEL)
            continue;
        if (inputs[i] >= VOCABULARY || labels[i] >= VOCABULARY)
            die("this model takes bytes; pack a text file for it");
        const double *row = model.counts[inputs[i]];
        totals[0] -= log((row[labels[i]] + 1) / (row[VOCABULARY] + VOCABULARY));
        seen[inputs[i]][labels[i]]++;
        seen[inputs[i]][VOCABULARY]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, VOCABULARY * (VOCABULARY + 1), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int from = 0; from < VOCABULARY; from++)
        for (int to = 0; to <= VOCABULARY; to++) {
            model.counts[from][to] += seen[from][to];
            seen[from][to] = 0;
        }
    return totals[0] / totals[1];
}

/* Waits for the loader's checkpoint before it writes the model, so that every saved model has a
 * loader checkpoint of its step. A kill between the two leaves the model one save behind, so the
 * `keep` setting must be 2 or more. */
static void save_model(riffle_loader *loader, const char *path) {
    char partial[4200];
    snprintf(partial, sizeof partial, "%s.tmp", path);
    check(riffle_save_wait(loader, &err));
    FILE *file = fopen(partial, "wb");
    if (!file || fwrite(&model, sizeof model, 1, file) != 1 || fflush(file) != 0 ||
        fsync(fileno(file)) != 0 || fclose(file) != 0 || rename(partial, path) != 0)
        die("cannot save the model");
}

static void resume(riffle_loader *loader, const char *dir, const char *model_path) {
    FILE *file = fopen(model_path, "rb");
    if (!file)
        return;
    if (fread(&model, sizeof model, 1, file) != 1)
        die("cannot read the model");
    fclose(file);
    check(riffle_restore(loader, dir, model.step, &err));
}

/* Returns true if a signal stopped the training. */
static bool train(riffle_loader *loader, const char *dir, uint64_t last_step) {
    char model_path[4096];
    snprintf(model_path, sizeof model_path, "%s/model.bin", dir);
    resume(loader, dir, model_path);

    riffle_info info = RIFFLE_INFO_INIT;
    check(riffle_get_info(loader, &info, &err));
    const size_t tokens = (size_t)(info.batch * info.row_len);
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.id_type = RIFFLE_INT32;
    batch.rows = info.batch;
    batch.row_len = info.row_len;
    batch.ids_bytes = tokens * sizeof(int32_t);
    batch.input_ids = malloc(batch.ids_bytes);
    batch.labels = malloc(batch.ids_bytes);
    if (!batch.input_ids || !batch.labels)
        die("out of memory");

    bool stop = false;
    while (!stop && model.step < last_step &&
           check(riffle_next(loader, &batch, &err)) == RIFFLE_OK) {
        const double loss = train_step(&batch, tokens);
        stop = should_stop(loader);
        if (++model.step % SAVE_EVERY != 0 && !stop)
            continue;
        check(riffle_save(loader, dir, model.step, &err));
        if (info.replica == 0) {
            save_model(loader, model_path);
            printf("step %llu loss %.4f\n", (unsigned long long)model.step, loss);
        }
    }
    free(batch.input_ids);
    free(batch.labels);
    return stop;
}

int main(int argc, char **argv) {
    const struct sigaction on_signal = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &on_signal, NULL);
    sigaction(SIGTERM, &on_signal, NULL);
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (argc != 4)
        die("usage: example_trainer SETTINGS CHECKPOINT_FOLDER STEPS");
    riffle_config *config;
    riffle_loader *loader;
    check(riffle_config_load(argv[1], &config, &err));
    check(riffle_open_mpi(config, MPI_COMM_WORLD, &loader, &err));
    riffle_config_destroy(config);
    const bool stopped = train(loader, argv[2], strtoull(argv[3], NULL, 10));
    if (riffle_close(loader) != RIFFLE_OK)
        die("the loader did not close cleanly");
    MPI_Finalize();
    return stopped ? STOPPED_EARLY : 0;
}
