#include "checkpoint.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARRAYS = 3, IMAGE_SIZE = 1 + ARRAYS * WIDTH * (2 * VOCABULARY + 2 * HIDDEN * BLOCKS) };
enum { PATH_SIZE = 4096 };

typedef enum direction { TO_IMAGE, FROM_IMAGE } direction;

static void copy_own_part(trainer *self, double *image, direction way) {
    double *whole = image + 1;
    for (int n = 0; n < LAYERS; n++) {
        const layer *part = &self->layers[n];
        double *arrays[ARRAYS] = {part->weights, self->optimizers[n].mean,
                                  self->optimizers[n].mean_square};
        for (int a = 0; a < ARRAYS; a++, whole += layer_part(n, 0, 1).size)
            for (int i = 0; i < part->size; i++)
                if (way == TO_IMAGE)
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

static void write_image(const double *image, const char *dir) {
    char path[PATH_SIZE], partial[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.bin", dir);
    snprintf(partial, sizeof partial, "%s/model.tmp", dir);
    FILE *file = fopen(partial, "wb");
    if (!file || fwrite(image, sizeof *image, IMAGE_SIZE, file) != IMAGE_SIZE ||
        fclose(file) != 0 || rename(partial, path) != 0)
        die("cannot write %s: %s", path, strerror(errno));
}

static bool read_image(double *image, const char *dir) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/model.bin", dir);
    FILE *file = fopen(path, "rb");
    if (!file && errno == ENOENT)
        return false;
    if (!file || fread(image, sizeof *image, IMAGE_SIZE, file) != IMAGE_SIZE || fgetc(file) != EOF)
        die("%s is unreadable, or not a checkpoint of this model", path);
    fclose(file);
    return true;
}

void checkpoint_save(trainer *self, const char *dir) {
    /* Ranks that hold the same number hold equal copies, so the maximum assembles the model. */
    double *image = allocate(IMAGE_SIZE, sizeof *image);
    image[0] = self->step;
    for (int i = 1; i < IMAGE_SIZE; i++)
        image[i] = -INFINITY;
    copy_own_part(self, image, TO_IMAGE);
    MPI_Allreduce(MPI_IN_PLACE, image, IMAGE_SIZE, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    check(riffle_save(self->loader, dir, self->step, &err));
    if (is_first_rank()) {
        /* The loader's checkpoint is durable first, so that a saved model always has its own. */
        check(riffle_save_wait(self->loader, &err));
        write_image(image, dir);
    }
    free(image);
}

void checkpoint_resume(trainer *self, const char *dir) {
    double *image = allocate(IMAGE_SIZE, sizeof *image);
    int found = is_first_rank() && read_image(image, dir);
    MPI_Bcast(&found, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (found) {
        MPI_Bcast(image, IMAGE_SIZE, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        self->step = (int)image[0];
        copy_own_part(self, image, FROM_IMAGE);
        check(riffle_restore(self->loader, dir, self->step, &err));
    }
    free(image);
}
