/* Replays a run through its changes of seq_len, and prints each sample's number and inputs.
 *
 * Usage: replay SETTINGS JOURNAL */
#include <inttypes.h>
#include <riffle.h>
#include <stdio.h>
#include <stdlib.h>

static riffle_error err;

static void check(riffle_status status) {
    if (status == RIFFLE_OK)
        return;
    fprintf(stderr, "%s\n", err.message);
    exit(EXIT_FAILURE);
}

/* Returns at the end of the stream, or at the first failure. */
static riffle_status print_samples(riffle_loader *loader, int64_t seq_len) {
    int64_t sample, *inputs = malloc((size_t)seq_len * sizeof *inputs);
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs, batch.samples = &sample;
    batch.rows = 1, batch.row_len = seq_len;
    riffle_status status;
    while ((status = riffle_next(loader, &batch, &err)) == RIFFLE_OK) {
        printf("%" PRId64, sample);
        for (int64_t column = 0; column < seq_len; column++)
            printf(" %" PRId64, inputs[column]);
        putchar('\n');
    }
    free(inputs);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: replay SETTINGS JOURNAL\n", stderr);
        return EXIT_FAILURE;
    }
    riffle_config *config;
    check(riffle_config_load(argv[1], &config, &err));
    check(riffle_config_set(config, "journal", argv[2], &err));
    check(riffle_config_set(config, "replay", "true", &err));
    check(riffle_config_set(config, "batch", "1", &err));
    uint64_t position = 0;
    for (riffle_status status = RIFFLE_OK; status != RIFFLE_END;) {
        riffle_loader *loader;
        riffle_info info = RIFFLE_INFO_INIT;
        check(riffle_open(config, 0, 1, &loader, &err));
        if (position > riffle_position(loader))
            check(riffle_seek(loader, position, &err));
        check(riffle_get_info(loader, &info, &err));
        status = print_samples(loader, info.seq_len);

        /* A failure where the stream has another length only calls for another loader. */
        check(riffle_get_info(loader, &info, &err));
        if (status != RIFFLE_END && info.stream_seq_len == info.seq_len)
            check(status);
        char length[24];
        snprintf(length, sizeof length, "%" PRId64, info.stream_seq_len);
        check(riffle_config_set(config, "seq_len", length, &err));
        position = riffle_position(loader);
        check(riffle_close_checked(loader, NULL, &err));
    }
    riffle_config_destroy(config);
    return EXIT_SUCCESS;
}
