/* What it costs to let the weights follow the loss: the CPU time of steps that each set new
 * weights, against as many steps that set none. It runs on all ranks, and reports rank 0's whole
 * process. */
#include "runtime/cli/bench/bench.h"

#include <stdio.h>

enum { STEPS_MAX = 1000, SOURCES = 32 };

static const struct {
    const char *title;
    const char *key, *value; /* the one setting that differs */
    bool is_path;            /* `value` names a file in the bench's folder */
    int sources;
} cases[] = {{"2 sources", "packing", "concat", false, 2},
             {"32 sources", "packing", "concat", false, SOURCES},
             {"best_fit", "packing", "best_fit", false, 2},
             {"batch 1", "batch", "1", false, 2},
             {"named journal", "journal", "weights.jsonl", true, 2}};

typedef struct mix {
    char names[SOURCES][16];
    int sources, steps;
} mix;

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / (double)SECOND;
}

static riffle_status source_path(const bench *self, int source, char path[PATH_MAX],
                                 riffle_error *err) {
    return path_format(path, err, "%s/weights-%d.h5", self->folder, source);
}

static riffle_status write_sources(const bench *self, riffle_error *err) {
    const uint64_t documents = ceil_div(given_or(self->given->tokens, 512 * MIB) / 1000, SOURCES);
    for (int s = 0; s < SOURCES; s++) {
        char path[PATH_MAX];
        TRY(source_path(self, s, path, err));
        TRY(bench_generate_documents(path, (bench_documents){.count = documents}, err));
    }
    return RIFFLE_OK;
}

static riffle_status configure(bench *self, mix *mix, size_t number, riffle_config **config,
                               riffle_error *err) {
    mix->sources = cases[number].sources;
    TRY(bench_settings(self, self->folder, config, err));
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/%s", self->folder, cases[number].value));
    TRY(riffle_config_set(*config, cases[number].key,
                          cases[number].is_path ? path : cases[number].value, err));
    TRY(riffle_config_set(*config, "sources", "[]", err));
    for (int s = 0; s < mix->sources; s++) {
        snprintf(mix->names[s], sizeof mix->names[s], "s%d", s);
        TRY(source_path(self, s, path, err));
        TRY(riffle_config_add_source(*config, mix->names[s], path, err));
    }
    return RIFFLE_OK;
}

/* It ends with the read-ahead at rest, so that no reads spill into the next measurement. */
static riffle_status time_steps(trainer *trainer, const mix *mix, bool changes, double *seconds,
                                riffle_error *err) {
    const double start = cpu_seconds();
    for (int step = 0; step < mix->steps; step++) {
        riffle_weight weights[SOURCES];
        for (int s = 0; changes && s < mix->sources; s++)
            weights[s] = (riffle_weight){mix->names[s], 1 + (step + 1) * (s + 1) % 1009 / 1009.0};
        if (changes)
            TRY(riffle_set_weights(trainer->loader, weights, (size_t)mix->sources, err));
        TRY(trainer_next(trainer, err));
    }
    TRY(riffle_quiesce(trainer->loader, err));
    TRY(trainer_await(trainer, err));
    *seconds = cpu_seconds() - start;
    return RIFFLE_OK;
}

/* Each plain pass comes after a warm-up, so that it begins, as it ends, with a full read-ahead. */
static riffle_status compare(bench *self, const riffle_config *config, const mix *mix,
                             const char *title, riffle_error *err) {
    TRY(bench_open(self, self->job->comm, config, err));
    double plain[REPEATS_MAX], changing[REPEATS_MAX], ratios[REPEATS_MAX];
    for (uint64_t i = 0; i < self->repeats; i++) {
        for (int pass = 0; pass < 2; pass++)
            TRY(time_steps(&self->trainer, mix, false, &plain[i], err));
        TRY(time_steps(&self->trainer, mix, true, &changing[i], err));
        ratios[i] = changing[i] / plain[i];
    }
    json_array_append_new(self->rows,
                          json_pack("{ss si sf sf sf}", "case", title, "steps", mix->steps,
                                    "plain_cpu_seconds", quantile(plain, self->repeats, 0.5),
                                    "changing_cpu_seconds", quantile(changing, self->repeats, 0.5),
                                    "ratio", quantile(ratios, self->repeats, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_weights(bench *self, riffle_error *err) {
    communicator *comm = self->job->comm;
    /* One step for each millisecond of --seconds, so that a brief run stays brief. */
    mix mix = {.steps = (int)clamp_u64(self->duration / MILLISECOND, 1, STEPS_MAX)};
    TRY(comm_agree(comm, comm->rank == 0 ? write_sources(self, err) : RIFFLE_OK, err));
    for (size_t number = 0; number < LENGTH_OF(cases); number++) {
        riffle_config *config = NULL;
        TRY(comm_agree(comm, configure(self, &mix, number, &config, err), err));
        const riffle_status status = compare(self, config, &mix, cases[number].title, err);
        TRY(comm_agree(comm, bench_close(self, status, err), err));
    }
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    const double scale = 1e6 / (double)report_integer(row, "steps");
    printf("%-26s %9.1f %12.1f %6.1f\n", report_string(row, "case"),
           scale * report_number(row, "plain_cpu_seconds"),
           scale * report_number(row, "changing_cpu_seconds"), report_number(row, "ratio"));
}

const bench_part weights_part = {.name = "weights",
                                 .key = "weights",
                                 .measure = bench_weights,
                                 .heading =
                                     "CPU us a step                  plain  new weights  ratio",
                                 .print_row = print_row,
                                 .is_collective = true};
