/* Whether a resume with a new seq_len, or with a new shard, depends on the size of the corpus. */
#include "runtime/cli/bench/bench.h"

#include <stdio.h>

enum { SIZES = 2, TRIES_A_REPEAT = 8 };

static const uint64_t sizes[SIZES] = {UINT64_C(1000000000), UINT64_C(100000000000000)};

static const struct {
    const char *title;
    const char *key, *value; /* the one setting that differs */
    bool grows;              /* and keeps its length, which otherwise doubles */
} cases[] = {{"twice the length, join", "carry_over", "join", false},
             {"twice the length, mask", "carry_over", "mask", false},
             {"twice the length, blocks", "shuffle", "blocks", false},
             {"a new shard, of a tenth", "sources.default.grows", "true", true}};

typedef struct corpus_files {
    char first[PATH_MAX], added[PATH_MAX];
} corpus_files;

/* Saves a third of the way through the epoch, and gives the settings with which to resume. */
static riffle_status prepare(bench *self, size_t number, const corpus_files *files, uint64_t tokens,
                             const char *folder, riffle_config **out, riffle_error *err) {
    TRY(bench_settings(self, files->first, out, err));
    riffle_config *config = *out;
    TRY(riffle_config_set(config, cases[number].key, cases[number].value, err));
    TRY(bench_open(self, self->self_comm, config, err));
    TRY(riffle_seek(self->trainer.loader, tokens / config->job.seq_len / 3, err));
    TRY(riffle_save(self->trainer.loader, folder, 1, err));
    TRY(bench_close(self, RIFFLE_OK, err));
    if (cases[number].grows)
        return bench_set_files(config, (const char *[]){files->first, files->added}, 2, err);
    config->job.seq_len *= 2;
    return RIFFLE_OK;
}

static riffle_status compare(bench *self, size_t number, const corpus_files files[SIZES],
                             riffle_error *err) {
    char folders[SIZES][PATH_MAX];
    riffle_config *configs[SIZES];
    for (int size = 0; size < SIZES; size++) {
        TRY(path_format(folders[size], err, "%s/changed-%zu-%d", self->folder, number, size));
        TRY(prepare(self, number, &files[size], sizes[size], folders[size], &configs[size], err));
    }
    const uint64_t tries = TRIES_A_REPEAT * self->repeats;
    double seconds[SIZES][TRIES_A_REPEAT * REPEATS_MAX];
    for (uint64_t turn = 0; turn < SIZES * tries; turn++)
        TRY(bench_time_start(self, configs[turn % SIZES], folders[turn % SIZES],
                             &seconds[turn % SIZES][turn / SIZES], err));
    json_array_append_new(self->rows, json_pack("{ss sf sf}", "case", cases[number].title,
                                                "small_seconds", quantile(seconds[0], tries, 0.5),
                                                "large_seconds", quantile(seconds[1], tries, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_changed_resume(bench *self, riffle_error *err) {
    corpus_files files[SIZES];
    for (int size = 0; size < SIZES; size++) {
        TRY(bench_generate_sparse(self, sizes[size], files[size].first, err));
        TRY(bench_generate_sparse(self, sizes[size] / 10, files[size].added, err));
    }
    for (size_t number = 0; number < LENGTH_OF(cases); number++)
        TRY(compare(self, number, files, err));
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    const double small = report_number(row, "small_seconds"),
                 large = report_number(row, "large_seconds");
    printf("%-26s %12.2f %12.2f %6.2f\n", report_string(row, "case"), 1e3 * small, 1e3 * large,
           large / small);
}

const bench_part changed_resume_part = {
    .name = "stages",
    .key = "changed_resume",
    .measure = bench_changed_resume,
    .heading = "resume, in ms, with         10^9 tokens 10^14 tokens  ratio",
    .print_row = print_row};
