/* A per-sample transform: masked language modelling. It hides 15% of the inputs, and makes those
 * the labels. The sample's seed chooses them, so they are the same at any rank count.
 *
 *     example_transform CONFIG RANK SIZE
 *
 * It prints a line for each of that rank's samples: its number, its inputs and its labels. */
#include <riffle.h>

#include <stdio.h>
#include <stdlib.h>

enum { MASK_ID = 4, HIDDEN_PERCENT = 15 };

static int hide_tokens(riffle_row *row, void *context) {
    (void)context;
    uint64_t random = row->seed;
    for (int32_t i = 0; i < row->seq_len; i++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        const int hides = i < row->length && (random >> 33) % 100 < HIDDEN_PERCENT;
        row->labels[i] = hides ? row->input_ids[i] : RIFFLE_IGNORE_LABEL;
        if (hides)
            row->input_ids[i] = MASK_ID;
    }
    return 0;
}

static riffle_status print_samples(riffle_loader *loader, riffle_error *err) {
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_get_info(loader, &info, err);
    int64_t sample, *ids = calloc(2 * (size_t)info.row_len, sizeof *ids);
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.rows = 1;
    batch.row_len = info.row_len;
    batch.ids_bytes = (size_t)info.row_len * sizeof *ids;
    batch.input_ids = ids;
    batch.labels = ids ? ids + info.row_len : NULL;
    batch.samples = &sample;
    riffle_status status;
    while ((status = riffle_next(loader, &batch, err)) == RIFFLE_OK && ids && batch.row_count > 0) {
        printf("%lld", (long long)sample);
        for (int64_t i = 0; i < 2 * info.row_len; i++)
            printf(" %lld", (long long)ids[i]);
        putchar('\n');
    }
    free(ids);
    return status == RIFFLE_END ? RIFFLE_OK : status;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: example_transform CONFIG RANK SIZE\n", stderr);
        return 2;
    }
    riffle_config *config = NULL;
    riffle_loader *loader = NULL;
    riffle_error err;
    riffle_status status = riffle_config_load(argv[1], &config, &err);
    if (status == RIFFLE_OK)
        status = riffle_config_set(config, "batch", "1", &err);
    riffle_config_set_transform(config, hide_tokens, NULL);
    if (status == RIFFLE_OK)
        status = riffle_open(config, (int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10),
                             &loader, &err);
    if (status == RIFFLE_OK)
        status = print_samples(loader, &err);
    if (status != RIFFLE_OK)
        fprintf(stderr, "%s\n", err.message);
    riffle_close(loader);
    riffle_config_destroy(config);
    return status != RIFFLE_OK;
}
