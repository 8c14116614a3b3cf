/* Many sources and the document packings on one rank, in turn with one source under `concat`. */
#include "runtime/cli/bench/bench.h"

#include <stdio.h>

enum { SOURCES = 1000 };
enum { ONE_SOURCE, MANY_SOURCES, JOINED, FITTED, JOINED_CACHED, FITTED_CACHED, WAYS };

static const char *const titles[] = {
    "one source, concat",       "1,000 sources",          "documents", "best_fit",
    "documents, cache: memory", "best_fit, cache: memory"};
static const char *const packings[] = {"concat",   "concat",    "documents",
                                       "best_fit", "documents", "best_fit"};

static riffle_status prepare(bench *self, riffle_config **configs, riffle_error *err) {
    const uint64_t documents = given_or(self->given->tokens, 512 * MIB) / 1000;
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/documents.h5", self->folder));
    TRY(bench_generate_documents(path, (bench_documents){.count = documents}, err));
    for (int way = 0; way < WAYS; way++) {
        TRY(bench_settings(self, path, &configs[way], err));
        TRY(riffle_config_set(configs[way], "engine", "direct", err));
        TRY(riffle_config_set(configs[way], "packing", packings[way], err));
        if (way >= JOINED_CACHED)
            TRY(riffle_config_set(configs[way], "cache", CACHE_IN_MEMORY, err));
    }
    TRY(riffle_config_set(configs[MANY_SOURCES], "sources", "[]", err));
    const bench_documents share = {.count = ceil_div(documents, SOURCES)};
    for (unsigned s = 0; s < SOURCES; s++) {
        TRY(path_format(path, err, "%s/s%u.h5", self->folder, s));
        TRY(bench_generate_documents(path, share, err));
        TRY(bench_add_source(configs[MANY_SOURCES], s, path, 100 + s % 97, err));
    }
    return RIFFLE_OK;
}

static riffle_status bench_mixing(bench *self, riffle_error *err) {
    riffle_config *configs[WAYS];
    TRY(prepare(self, configs, err));
    static double rates[WAYS][REPEATS_MAX], ratios[WAYS][REPEATS_MAX];
    for (uint64_t turn = 0; turn < self->repeats * WAYS; turn++) {
        const uint64_t way = turn % WAYS, repeat = turn / WAYS;
        TRY(bench_open(self, self->self_comm, configs[way], err));
        TRY(bench_warm_up(self, err));
        TRY(bench_rate(self, self->duration, &rates[way][repeat], err));
        TRY(bench_close(self, RIFFLE_OK, err));
        ratios[way][repeat] = rates[way][repeat] / rates[ONE_SOURCE][repeat];
    }
    for (int way = 0; way < WAYS; way++)
        json_array_append_new(self->rows,
                              json_pack("{ss sf sf}", "way", titles[way], "tokens_per_second",
                                        quantile(rates[way], self->repeats, 0.5), "of_baseline",
                                        quantile(ratios[way], self->repeats, 0.5)));
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    printf("%-26s %9.0f %5.0f%%\n", report_string(row, "way"),
           report_number(row, "tokens_per_second") / 1e6, 100 * report_number(row, "of_baseline"));
}

const bench_part mixing_part = {.name = "mixing",
                                .key = "mixing",
                                .measure = bench_mixing,
                                .heading = "on one rank                   Mtok/s",
                                .print_row = print_row};
