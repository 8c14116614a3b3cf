/* Takes some batches and leaves without riffle_close. With a second argument it uses MPI, and
 * closes only after MPI_Finalize, as a C++ destructor may. */
#include "riffle_mpi.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static int64_t inputs[1 << 16];
    int level;
    if (argc > 2)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    riffle_config *config;
    riffle_loader *loader;
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    if (riffle_config_load(argv[1], &config, NULL) != RIFFLE_OK ||
        (argc > 2 ? riffle_open_mpi(config, MPI_COMM_WORLD, &loader, NULL)
                  : riffle_open(config, 0, 1, &loader, NULL)) != RIFFLE_OK)
        return 1;
    for (int i = 0; i < 64; i++)
        if (riffle_next(loader, &batch, NULL) != RIFFLE_OK)
            return 1;
    riffle_save(loader, "ckpt", 64, NULL);
    if (argc == 2)
        return 0;
    MPI_Finalize();
    return riffle_close(loader) != RIFFLE_ERR_USAGE;
}
