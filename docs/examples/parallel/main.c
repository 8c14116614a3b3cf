/* Trains one small model, in any of the ways in recipes/.
 *
 *     mpirun -n 8 example_parallel hybrid train.yaml ckpt 200 layout.tp=2 layout.pp=2
 *
 * Start it again, in any way and with more steps, and it goes on where it stopped. */
#include "checkpoint.h"
#include "recipes/recipe.h"

#include <stdio.h>
#include <string.h>

enum { MEET_EVERY = 10, SAVE_EVERY = 5 * MEET_EVERY };

static const char usage[] =
    "usage: example_parallel WAY SETTINGS CHECKPOINT_FOLDER STEPS [KEY=VALUE...]\n"
    "WAY is data-parallel, fully-sharded, tensor-parallel, pipelined, hybrid or asynchronous";

static const recipe *find_recipe(const char *name) {
    static const recipe *const recipes[] = {
        &data_parallel, &fully_sharded, &tensor_parallel, &pipelined, &hybrid, &asynchronous, NULL};
    for (const recipe *const *way = recipes; *way; way++)
        if (strcmp((*way)->name, name) == 0)
            return *way;
    die("%s", usage);
}

/* Prints the latest step's loss per label, from before the model learned them. */
static void meet(trainer *self, const recipe *way) {
    if (way->meet)
        way->meet(self);
    const double loss = job_total(self->loss), labels = job_total(self->labels);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && labels > 0)
        printf("step %d loss %.9f\n", self->step, loss / labels);
}

static void train(trainer *self, const recipe *way, const char *dir, int last_step) {
    checkpoint_resume(self, dir);
    while (self->step < last_step) {
        way->accumulate(self);
        if (self->calls == 0) /* the stream has ended, on all ranks alike */
            break;
        way->update(self);
        if (self->step % MEET_EVERY == 0)
            meet(self, way);
        if (self->step % SAVE_EVERY == 0)
            checkpoint_save(self, dir);
    }
    if (self->step % MEET_EVERY != 0)
        meet(self, way);
    checkpoint_save(self, dir);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (argc < 5)
        die("%s", usage);
    const recipe *way = find_recipe(argv[1]);
    const int last_step = parse_count("STEPS", argv[4]);
    riffle_config *config = load_settings(argv[2], argv + 5);
    check(riffle_config_set(config, "device", "cpu", &err));
    if (way->engine)
        check(riffle_config_set(config, "engine", way->engine, &err));

    trainer self;
    trainer_open(&self, config, way->choose_part);
    riffle_config_destroy(config);
    if ((self.at.tp_size > 1 && !way->takes_tp) || (self.at.stages > 1 && !way->takes_pp))
        die("%s cannot train with tp %d and pp %d; hybrid can", way->name, self.at.tp_size,
            self.at.stages);
    train(&self, way, argv[3], last_step);
    trainer_close(&self);
    MPI_Finalize();
    return 0;
}
