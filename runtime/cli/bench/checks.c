/* What the checks of each read cost. They are small beside the machine's noise, so one loader has
 * them turned on and off in many short turns. */
#include "base/clock.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/report.h"
#include "runtime/loader/loader.h"

#include <stdio.h>

enum { TURNS_PER_REPEAT = 40, TURNS_MAX = TURNS_PER_REPEAT * REPEATS_MAX };

static const struct variant {
    const char *name;
    bool looks_for_zeros, checks_vocabulary;
} variants[] = {{"none", false, false},
                {"runs of zeros", true, false},
                {"runs of zeros, and vocab_size", true, true}};

static riffle_status time_turn(const bench *self, trainer *trainer, const struct variant *variant,
                               double *rate, riffle_error *err) {
    TRY(riffle_quiesce(trainer->loader, err));
    corpus *files = &trainer->loader->catalog.corpus;
    files->skips_zero_runs = !variant->looks_for_zeros;
    files->sources.items->options.vocab_size = variant->checks_vocabulary ? BENCH_VOCAB_SIZE : 0;
    const uint64_t start = clock_now();
    uint64_t batches = 0;
    do
        TRY(trainer_next(trainer, err));
    while (++batches % 16 != 0 || clock_now() - start < self->duration / 10);
    TRY(trainer_await(trainer, err));
    *rate = (double)(batches * trainer_batch_tokens(trainer)) / clock_seconds(clock_now() - start);
    return RIFFLE_OK;
}

static riffle_status compare(bench *self, trainer *trainer, riffle_error *err) {
    static double ratios[LENGTH_OF(variants)][TURNS_MAX];
    const uint64_t turns = TURNS_PER_REPEAT * self->repeats;
    for (uint64_t turn = 0; turn < turns; turn++) {
        double rates[LENGTH_OF(variants)];
        for (size_t i = 0; i < LENGTH_OF(variants); i++) {
            const size_t v = (i + turn) % LENGTH_OF(variants);
            TRY(time_turn(self, trainer, &variants[v], &rates[v], err));
        }
        for (size_t v = 0; v < LENGTH_OF(variants); v++)
            ratios[v][turn] = rates[v] / rates[0];
    }
    json_t *rows = json_array();
    for (size_t v = 1; v < LENGTH_OF(variants); v++)
        json_array_append_new(rows, json_pack("{ss sf}", "checks", variants[v].name, "of_baseline",
                                              quantile(ratios[v], turns, 0.5)));
    return bench_add(self, "checks", rows, err);
}

riffle_status bench_checks(bench *self, riffle_error *err) {
    char path[PATH_MAX];
    TRY(bench_generate(self->folder, given_or(self->given->tokens, 512 * MIB), false, path, err));
    riffle_config *config = NULL;
    riffle_status status = bench_settings(self, path, &config, err);
    if (status == RIFFLE_OK)
        status = riffle_config_set(config, "engine", "direct", err);
    if (status == RIFFLE_OK)
        status = riffle_config_set(config, "epochs", "endless", err);
    if (status == RIFFLE_OK) {
        trainer trainer;
        status = trainer_open(&trainer, self->job, self->self_comm, config, false, err);
        if (status == RIFFLE_OK)
            status = compare(self, &trainer, err);
        status = trainer_close(&trainer, status, err);
    }
    riffle_config_destroy(config);
    return status;
}

void bench_print_checks(const json_t *report) {
    size_t index;
    const json_t *row;
    json_array_foreach(json_object_get(report, "checks"), index, row) {
        printf("with checks of %s: %.1f%% of the rate without\n", report_string(row, "checks"),
               100 * report_number(row, "of_baseline"));
    }
}
