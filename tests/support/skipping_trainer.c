/* Passes over many samples, takes two batches, and syncs with the other ranks. Each rank then
 * prints its position and the seconds that all this took, or its error.
 *
 *   skipping_trainer CONFIG HOW SAMPLES [single|multiple]
 *
 * HOW is `skip`, `seek`, or `later` for a skip that begins after the first call. The last argument
 * starts MPI at that thread level. With STALL_TRANSFORM set, a transform creates the file of that
 * name, and never returns. */
#include "riffle_mpi.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static riffle_error err;

static void must(riffle_status status) {
    if (status == RIFFLE_OK)
        return;
    fprintf(stderr, "riffle: %s\n", err.message);
    sleep(1); /* for the other ranks to print theirs */
    _exit(1);
}

static int stall(riffle_row *row, void *context) {
    (void)row;
    mknod(context, S_IFREG | 0666, 0);
    return pause();
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    static int64_t inputs[1 << 16];
    const int has_mpi = argc > 4;
    int level;
    if (has_mpi)
        MPI_Init_thread(NULL, NULL,
                        strcmp(argv[4], "single") == 0 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                        &level);
    riffle_config *config;
    riffle_loader *loader;
    riffle_info info = RIFFLE_INFO_INIT;
    must(riffle_config_load(argv[1], &config, &err));
    if (getenv("STALL_TRANSFORM"))
        riffle_config_set_transform(config, stall, getenv("STALL_TRANSFORM"));
    must(has_mpi ? riffle_open_mpi(config, MPI_COMM_WORLD, &loader, &err)
                 : riffle_open(config, 0, 1, &loader, &err));
    must(riffle_get_info(loader, &info, &err));
    riffle_config_destroy(config);

    const double start = now();
    const uint64_t samples = strtoull(argv[3], NULL, 10);
    const uint64_t first = strcmp(argv[2], "later") == 0 ? (uint64_t)info.replicas : 0;
    must(strcmp(argv[2], "seek") == 0 ? riffle_seek(loader, samples, &err)
                                      : riffle_skip(loader, first, samples, &err));
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    for (int call = 0; call < 2; call++)
        must(riffle_next(loader, &batch, &err));
    must(riffle_sync(loader, NULL, &err));
    printf("%" PRIu64 " %f\n", riffle_position(loader), now() - start);
    const riffle_status closed = riffle_close(loader);
    if (has_mpi)
        MPI_Finalize();
    return closed != RIFFLE_OK;
}
