/* Streaming on one rank with an `exclude` list of a million entries, in turn with no list. */
#include "runtime/cli/bench/bench.h"
#include "shuffle/keys.h"

#include <inttypes.h>
#include <stdio.h>

enum { ENTRIES = 1000000, LENGTH_MAX = 32 };

static const char *const packings[] = {"concat", "best_fit"};

/* Short ranges, in no order and all over the source, so that nearly every sample has several. */
static riffle_status write_list(const char *path, uint64_t tokens, riffle_error *err) {
    FILE *file = fopen(path, "we");
    if (!file)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    for (uint64_t entry = 1; entry <= ENTRIES; entry++) {
        const uint64_t first = avalanche(entry) % (tokens - LENGTH_MAX);
        fprintf(file, "{\"tokens\": [%" PRIu64 ", %" PRIu64 "]}\n", first,
                first + 1 + entry % LENGTH_MAX);
    }
    const bool has_failed = ferror(file);
    return fclose(file) != 0 || has_failed ? FAIL_ERRNO(err, "%s: cannot write", path) : RIFFLE_OK;
}

static riffle_status make_files(bench *self, const char *data, const char *list,
                                riffle_config **config, riffle_error *err) {
    const uint64_t documents = given_or(self->given->tokens, 512 * MIB) / 1000;
    TRY(bench_generate_documents(data, (bench_documents){.count = documents}, err));
    TRY(bench_settings(self, data, config, err));
    TRY(riffle_config_set(*config, "engine", "direct", err));
    TRY(bench_open(self, self->self_comm, *config, err));
    riffle_source_info source = RIFFLE_SOURCE_INFO_INIT;
    TRY(bench_close(self, riffle_get_source(self->trainer.loader, 0, &source, err), err));
    return write_list(list, source.tokens, err);
}

static riffle_status stream(bench *self, riffle_config *config, const char *list, double *rate,
                            double *opening, riffle_error *err) {
    TRY(riffle_config_set(config, "sources.default.exclude", list, err));
    const uint64_t start = clock_now();
    TRY(bench_open(self, self->self_comm, config, err));
    *opening = clock_seconds(clock_now() - start);
    TRY(bench_rate(self, self->duration / 4, rate, err)); /* a warm-up */
    return bench_close(self, bench_rate(self, self->duration, rate, err), err);
}

static riffle_status bench_exclusions(bench *self, riffle_error *err) {
    char data[PATH_MAX], list[PATH_MAX];
    riffle_config *config;
    TRY(path_format(data, err, "%s/exclusions.h5", self->folder));
    TRY(path_format(list, err, "%s/exclusions.jsonl", self->folder));
    TRY(make_files(self, data, list, &config, err));
    for (size_t p = 0; p < LENGTH_OF(packings); p++) {
        double rates[REPEATS_MAX], ratios[REPEATS_MAX], openings[REPEATS_MAX], baseline;
        TRY(riffle_config_set(config, "packing", packings[p], err));
        for (uint64_t repeat = 0; repeat < self->repeats; repeat++) {
            TRY(stream(self, config, "null", &baseline, &openings[repeat], err));
            TRY(stream(self, config, list, &rates[repeat], &openings[repeat], err));
            ratios[repeat] = rates[repeat] / baseline;
        }
        json_array_append_new(self->rows,
                              json_pack("{ss sf sf sf}", "packing", packings[p],
                                        "tokens_per_second", quantile(rates, self->repeats, 0.5),
                                        "of_baseline", quantile(ratios, self->repeats, 0.5),
                                        "open_seconds", quantile(openings, self->repeats, 0.5)));
    }
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    printf("%-26s %9.0f %5.0f%% of the rate with none; opens in %.2f s\n",
           report_string(row, "packing"), report_number(row, "tokens_per_second") / 1e6,
           100 * report_number(row, "of_baseline"), report_number(row, "open_seconds"));
}

const bench_part exclusions_part = {.name = "exclusions",
                                    .key = "exclusions",
                                    .measure = bench_exclusions,
                                    .heading = "with 10^6 exclusions          Mtok/s",
                                    .print_row = print_row};
