/* What the checks of each read cost. They are small beside the machine's noise, so one loader has
 * them turned on and off in many short turns. */
#include "runtime/cli/bench/bench.h"
#include "runtime/loader/loader.h"

#include <stdio.h>

enum { TURNS_PER_REPEAT = 40, TURNS_MAX = TURNS_PER_REPEAT * REPEATS_MAX };

static const struct variant {
    const char *name;
    bool looks_for_zeros, checks_vocabulary;
} variants[] = {{"none", false, false},
                {"runs of zeros", true, false},
                {"runs of zeros, and vocab_size", true, true}};

static riffle_status time_turn(bench *self, const struct variant *variant, double *rate,
                               riffle_error *err) {
    TRY(riffle_quiesce(self->trainer.loader, err));
    corpus *files = &self->trainer.loader->catalog.corpus;
    files->skips_zero_runs = !variant->looks_for_zeros;
    files->sources.items->options.vocab_size = variant->checks_vocabulary ? BENCH_VOCAB_SIZE : 0;
    return bench_rate(self, self->duration / 10, rate, err);
}

static riffle_status compare(bench *self, riffle_error *err) {
    static double ratios[LENGTH_OF(variants)][TURNS_MAX];
    const uint64_t turns = TURNS_PER_REPEAT * self->repeats;
    for (uint64_t turn = 0; turn < turns; turn++) {
        double rates[LENGTH_OF(variants)];
        for (size_t i = 0; i < LENGTH_OF(variants); i++) {
            const size_t v = (i + turn) % LENGTH_OF(variants);
            TRY(time_turn(self, &variants[v], &rates[v], err));
        }
        for (size_t v = 0; v < LENGTH_OF(variants); v++)
            ratios[v][turn] = rates[v] / rates[0];
    }
    for (size_t v = 1; v < LENGTH_OF(variants); v++)
        json_array_append_new(self->rows,
                              json_pack("{ss sf}", "checks", variants[v].name, "of_baseline",
                                        quantile(ratios[v], turns, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_checks(bench *self, riffle_error *err) {
    char path[PATH_MAX];
    TRY(bench_generate(self->folder, given_or(self->given->tokens, 512 * MIB), false, path, err));
    riffle_config *config;
    TRY(bench_settings(self, path, &config, err));
    TRY(riffle_config_set(config, "engine", "direct", err));
    TRY(riffle_config_set(config, "epochs", "endless", err));
    TRY(bench_open(self, self->self_comm, config, err));
    return compare(self, err);
}

static void print_row(const json_t *row) {
    printf("with checks of %s: %.1f%% of the rate without\n", report_string(row, "checks"),
           100 * report_number(row, "of_baseline"));
}

const bench_part checks_part = {
    .name = "checks", .key = "checks", .measure = bench_checks, .print_row = print_row};
