/* How the time of riffle_plan grows with the number of sources, when all of them run out. Each that
 * does begins a period with a new tree of weights. The baseline is the same sources without an end,
 * which costs little more than opening them. */
#include "base/hash.h"
#include "riffle_plan.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/bench/files.h"

#include <stdio.h>

static riffle_status add_sources(riffle_config *config, const char *path, uint64_t count,
                                 riffle_error *err) {
    TRY(riffle_config_set(config, "sources", "[]", err));
    for (uint64_t s = 0; s < count; s++)
        TRY(bench_add_source(config, s, path, 1 + avalanche(s) % 1000000, err));
    return RIFFLE_OK;
}

static riffle_status time_plan(riffle_config *config, const char *epochs, double *seconds,
                               riffle_error *err) {
    riffle_forecast *forecast;
    TRY(riffle_config_set(config, "epochs", epochs, err));
    const uint64_t start = clock_now();
    TRY(riffle_plan(config, 0, 0, &forecast, err));
    *seconds = clock_seconds(clock_now() - start);
    riffle_forecast_free(forecast);
    return RIFFLE_OK;
}

static riffle_status compare(bench *self, riffle_config *config, const char *path,
                             riffle_error *err) {
    const uint64_t most = given_or(self->given->sources, 16000), counts[] = {most / 10, most};
    double ending[2][REPEATS_MAX], endless[2][REPEATS_MAX];
    for (uint64_t turn = 0; turn < 2 * self->repeats; turn++) {
        TRY(add_sources(config, path, counts[turn % 2], err));
        TRY(time_plan(config, "1", &ending[turn % 2][turn / 2], err));
        TRY(time_plan(config, "endless", &endless[turn % 2][turn / 2], err));
    }
    for (size_t i = 0; i < LENGTH_OF(counts); i++)
        json_array_append_new(self->rows,
                              json_pack("{sI sf sf}", "sources", (json_int_t)counts[i], "seconds",
                                        quantile(ending[i], self->repeats, 0.5), "endless_seconds",
                                        quantile(endless[i], self->repeats, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_forecast(bench *self, riffle_error *err) {
    char path[PATH_MAX];
    static token_run run;
    TRY(token_run_make(&run, err));
    TRY(path_format(path, err, "%s/forecast.npy", self->folder));
    TRY(make_npy(path, &run, 64, err));
    riffle_config *config;
    TRY(bench_settings(self, path, &config, err));
    return compare(self, config, path, err);
}

static void print(const json_t *report) {
    const json_t *rows = json_object_get(report, "forecast"), *row;
    const double least = report_number(json_array_get(rows, 0), "seconds");
    printf("%-26s %9s %6s %18s\n", "plan, sources that run out", "seconds", "ratio",
           "to endless ones");
    size_t index;
    json_array_foreach(rows, index, row) {
        const double seconds = report_number(row, "seconds");
        printf("%26lld %9.3f %6.2f %18.2f\n", report_integer(row, "sources"), seconds,
               seconds / least, seconds / report_number(row, "endless_seconds"));
    }
}

const bench_part forecast_part = {
    .name = "planning", .key = "forecast", .measure = bench_forecast, .print = print};
