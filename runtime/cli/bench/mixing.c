/* Many sources and the document packings on one rank, in turn with one source under `concat`. */
#include "base/clock.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/report.h"

#include <stdio.h>

enum { SOURCES = 1000 };
enum { ONE_SOURCE, MANY_SOURCES, JOINED, FITTED, WAYS };

static const char *const titles[] = {"one source, concat", "1,000 sources", "documents",
                                     "best_fit"};

static riffle_status add_small_source(const bench *self, riffle_config *config, int number,
                                      uint64_t documents, riffle_error *err) {
    char name[16], path[PATH_MAX], key[40], weight[16];
    snprintf(name, sizeof name, "s%d", number);
    snprintf(key, sizeof key, "sources.%s.weight", name);
    snprintf(weight, sizeof weight, "%d", 100 + number % 97);
    TRY(path_format(path, err, "%s/%s.h5", self->folder, name));
    TRY(bench_generate_documents(path, &(bench_lengths){documents, bench_document_length, NULL},
                                 false, err));
    TRY(riffle_config_add_source(config, name, path, err));
    return riffle_config_set(config, key, weight, err);
}

static riffle_status prepare(const bench *self, riffle_config **configs, riffle_error *err) {
    const uint64_t documents = given_or(self->given->tokens, 512 * MIB) / 1000;
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/documents.h5", self->folder));
    TRY(bench_generate_documents(path, &(bench_lengths){documents, bench_document_length, NULL},
                                 false, err));
    for (int way = 0; way < WAYS; way++) {
        TRY(bench_settings(self, path, &configs[way], err));
        TRY(riffle_config_set(configs[way], "engine", "direct", err));
        TRY(riffle_config_set(configs[way], "packing", way < JOINED ? "concat" : titles[way], err));
    }
    TRY(riffle_config_set(configs[MANY_SOURCES], "sources", "[]", err));
    for (int s = 0; s < SOURCES; s++)
        TRY(add_small_source(self, configs[MANY_SOURCES], s, ceil_div(documents, SOURCES), err));
    return RIFFLE_OK;
}

/* The first pass is a warm-up. */
static riffle_status time_stream(const bench *self, trainer *trainer, double *rate,
                                 riffle_error *err) {
    for (int pass = 0; pass < 2; pass++) {
        const uint64_t start = clock_now();
        uint64_t batches = 0;
        do
            TRY(trainer_next(trainer, err));
        while (++batches % 16 != 0 || clock_now() - start < self->duration / (pass ? 1 : 4));
        TRY(trainer_await(trainer, err));
        *rate =
            (double)(batches * trainer_batch_tokens(trainer)) / clock_seconds(clock_now() - start);
    }
    return RIFFLE_OK;
}

static riffle_status compare(bench *self, riffle_config *const *configs, riffle_error *err) {
    static double rates[WAYS][REPEATS_MAX], ratios[WAYS][REPEATS_MAX];
    for (uint64_t turn = 0; turn < self->repeats * WAYS; turn++) {
        const uint64_t way = turn % WAYS, repeat = turn / WAYS;
        trainer trainer;
        riffle_status status =
            trainer_open(&trainer, self->job, self->self_comm, configs[way], false, err);
        if (status == RIFFLE_OK)
            status = time_stream(self, &trainer, &rates[way][repeat], err);
        TRY(trainer_close(&trainer, status, err));
        ratios[way][repeat] = rates[way][repeat] / rates[ONE_SOURCE][repeat];
    }
    json_t *rows = json_array();
    for (int way = 0; way < WAYS; way++)
        json_array_append_new(rows,
                              json_pack("{ss sf sf}", "way", titles[way], "tokens_per_second",
                                        quantile(rates[way], self->repeats, 0.5), "of_baseline",
                                        quantile(ratios[way], self->repeats, 0.5)));
    return bench_add(self, "mixing", rows, err);
}

riffle_status bench_mixing(bench *self, riffle_error *err) {
    riffle_config *configs[WAYS] = {0};
    riffle_status status = prepare(self, configs, err);
    if (status == RIFFLE_OK)
        status = compare(self, configs, err);
    for (int way = 0; way < WAYS; way++)
        riffle_config_destroy(configs[way]);
    return status;
}

void bench_print_mixing(const json_t *report) {
    printf("%-26s %9s\n", "on one rank", "Mtok/s");
    size_t index;
    const json_t *row;
    json_array_foreach(json_object_get(report, "mixing"), index, row) {
        printf("%-26s %9.0f %5.0f%%\n", report_string(row, "way"),
               report_number(row, "tokens_per_second") / 1e6,
               100 * report_number(row, "of_baseline"));
    }
}
