#include "checkpoint.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARRAYS = 3, FLAT_SIZE = 1 + ARRAYS * WIDTH * (2 * VOCABULARY + 2 * HIDDEN * BLOCKS) };
enum { PATH_SIZE = 4096 };

typedef enum direction { TO_FLAT, FROM_FLAT } direction;

/* Copies this rank's weights and optimizer state to or from the array that model.bin holds. */
static void copy_own_part(trainer *self, double *flat, direction copy) {
    double *whole = flat + 1;
    for (int n = 0; n < LAYERS; n++) {
        const layer *part = &self->layers[n];
        double *arrays[ARRAYS] = {part->weights, self->optimizers[n].mean,
                                  self->optimizers[n].mean_square};
        for (int a = 0; a < ARRAYS; a++, whole += layer_part(n, 0, 1).size)
            for (int i = 0; i < part->size; i++)
                if (copy == TO_FLAT)
                    whole[part->offset + i] = arrays[a][i];
                else
                    arrays[a][i] = whole[part->offset + i];
    }
}

static bool is_first_rank(void) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == 0;
}

static void write_model(const double *flat, const char *dir) {
    char path[PATH_SIZE], partial[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.bin", dir);
    snprintf(partial, sizeof partial, "%s/model.tmp", dir);
    FILE *file = fopen(partial, "wb");
    if (!file || fwrite(flat, sizeof *flat, FLAT_SIZE, file) != FLAT_SIZE || fclose(file) != 0 ||
        rename(partial, path) != 0)
        die("cannot write %s: %s", path, strerror(errno));
}

static bool read_model(double *flat, const char *dir) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.bin", dir);
    FILE *file = fopen(path, "rb");
    if (!file && errno == ENOENT)
        return false;
    if (!file || fread(flat, sizeof *flat, FLAT_SIZE, file) != FLAT_SIZE || fgetc(file) != EOF)
        die("%s is unreadable, or not a checkpoint of this model", path);
    fclose(file);
    return true;
}

void checkpoint_save(trainer *self, const char *dir) {
    /* Each rank fills in its own part, and leaves the rest at minus infinity. Ranks that hold the
     * same weight have equal copies of it, so the maximum over ranks assembles the whole model. */
    double *flat = allocate(FLAT_SIZE, sizeof *flat);
    flat[0] = self->step;
    for (int i = 1; i < FLAT_SIZE; i++)
        flat[i] = -INFINITY;
    copy_own_part(self, flat, TO_FLAT);
    MPI_Allreduce(MPI_IN_PLACE, flat, FLAT_SIZE, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    check(riffle_save(self->loader, dir, self->step, &err));
    if (is_first_rank()) {
        /* Wait for the loader's checkpoint, so that every saved model has one of its step. */
        check(riffle_save_wait(self->loader, &err));
        write_model(flat, dir);
    }
    free(flat);
}

void checkpoint_resume(trainer *self, const char *dir) {
    double *flat = allocate(FLAT_SIZE, sizeof *flat);
    int found = is_first_rank() && read_model(flat, dir);
    MPI_Bcast(&found, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (found) {
        MPI_Bcast(flat, FLAT_SIZE, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        self->step = (int)flat[0];
        copy_own_part(self, flat, FROM_FLAT);
        check(riffle_restore(self->loader, dir, self->step, &err));
    }
    free(flat);
}
