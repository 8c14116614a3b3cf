/* Trains one small model, with any of the kinds of parallelism in recipes/.
 *
 *     mpirun -n 8 example_parallel hybrid train.yaml ckpt 200 layout.tp=2 layout.pp=2
 *
 * Run it again with more steps, with any recipe and layout, and it resumes where it stopped. */
#include "checkpoint.h"
#include "recipes/recipe.h"

#include <stdio.h>
#include <string.h>

enum { REPORT_EVERY = 10, SAVE_EVERY = 5 * REPORT_EVERY };

static const char usage[] =
    "usage: example_parallel RECIPE SETTINGS CHECKPOINT_FOLDER STEPS [KEY=VALUE...]\n"
    "RECIPE is data-parallel, fully-sharded, tensor-parallel, pipelined, hybrid or asynchronous";

static const recipe *find_recipe(const char *name) {
    static const recipe *const recipes[] = {
        &data_parallel, &fully_sharded, &tensor_parallel, &pipelined, &hybrid, &asynchronous, NULL};
    for (const recipe *const *each = recipes; *each; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    die("%s", usage);
}

/* Lets the recipe synchronize its replicas, and prints the latest step's mean loss. */
static void synchronize_and_report(trainer *self, const recipe *chosen) {
    if (chosen->synchronize)
        chosen->synchronize(self);
    const double loss = job_total(self->loss), labels = job_total(self->labels);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && labels > 0)
        printf("step %d loss %.9f\n", self->step, loss / labels);
}

static void train(trainer *self, const recipe *chosen, const char *dir, int last_step) {
    checkpoint_resume(self, dir);
    while (self->step < last_step) {
        chosen->accumulate(self);
        if (self->calls == 0) /* the stream has ended, on all ranks at once */
            break;
        chosen->update(self);
        if (self->step % REPORT_EVERY == 0)
            synchronize_and_report(self, chosen);
        if (self->step % SAVE_EVERY == 0)
            checkpoint_save(self, dir);
    }
    if (self->step % REPORT_EVERY != 0)
        synchronize_and_report(self, chosen);
    checkpoint_save(self, dir);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (argc < 5)
        die("%s", usage);
    const recipe *chosen = find_recipe(argv[1]);
    const int last_step = parse_count("STEPS", argv[4]);
    riffle_config *config = load_settings(argv[2], argv + 5);
    check(riffle_config_set(config, "device", "cpu", &err));
    if (chosen->engine)
        check(riffle_config_set(config, "engine", chosen->engine, &err));

    trainer self;
    trainer_open(&self, config, chosen->choose_part);
    riffle_config_destroy(config);
    if ((self.info.tp_size > 1 && !chosen->takes_tp) || (self.info.stages > 1 && !chosen->takes_pp))
        die("%s cannot train with tp %d and pp %d; hybrid can", chosen->name, self.info.tp_size,
            self.info.stages);
    train(&self, chosen, argv[3], last_step);
    trainer_close(&self);
    MPI_Finalize();
    return 0;
}
