/* Whether opening, resuming and memory depend on the size of the corpus. */
#include "runtime/cli/bench/bench.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { STARTS = 41, BATCHES_FOR_MEMORY = 2000 };

typedef struct corpus_size {
    uint64_t tokens;
    riffle_config *config;
    char checkpoints[PATH_MAX];
    double opens[STARTS], resumes[STARTS];
    uint64_t memory;
} corpus_size;

static riffle_status forget_peak_memory(riffle_error *err) {
    static const char path[] = "/proc/self/clear_refs";
    malloc_trim(0);
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    const riffle_status status =
        write(fd, "5", 1) == 1 ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot write", path);
    close(fd);
    return status;
}

/* It also leaves a checkpoint in the middle of the first epoch. */
static riffle_status measure_memory(bench *self, corpus_size *size, riffle_error *err) {
    trainer *trainer = &self->trainer;
    TRY(forget_peak_memory(err));
    TRY(bench_open(self, self->self_comm, size->config, err));
    for (int i = 0; i < BATCHES_FOR_MEMORY; i++)
        TRY(trainer_next(trainer, err));
    TRY(riffle_seek(trainer->loader, size->tokens / (uint64_t)trainer->info.seq_len / 2, err));
    TRY(riffle_save(trainer->loader, size->checkpoints, 1, err));
    size->memory = report_peak_memory();
    return bench_close(self, RIFFLE_OK, err);
}

static riffle_status prepare(bench *self, corpus_size *size, riffle_error *err) {
    char path[PATH_MAX];
    TRY(bench_generate_sparse(self, size->tokens, path, err));
    TRY(path_format(size->checkpoints, err, "%s/%s", self->folder, basename(path)));
    TRY(bench_settings(self, path, &size->config, err));
    TRY(riffle_config_set(size->config, "epochs", "endless", err));
    return measure_memory(self, size, err);
}

static json_t *describe(corpus_size *size) {
    return json_pack("{sI sf sf sI}", "tokens", (json_int_t)size->tokens, "open_seconds",
                     quantile(size->opens, STARTS, 0.5), "resume_seconds",
                     quantile(size->resumes, STARTS, 0.5), "peak_memory_bytes",
                     (json_int_t)size->memory);
}

static riffle_status bench_startup(bench *self, riffle_error *err) {
    corpus_size sizes[] = {{.tokens = UINT64_C(1000000000)}, {.tokens = UINT64_C(100000000000000)}};
    TRY(prepare(self, &sizes[0], err));
    TRY(prepare(self, &sizes[1], err));
    for (int i = 0; i < 2 * STARTS; i++) {
        corpus_size *size = &sizes[i % 2];
        TRY(bench_time_start(self, size->config, NULL, &size->opens[i / 2], err));
        TRY(bench_time_start(self, size->config, size->checkpoints, &size->resumes[i / 2], err));
    }
    return bench_add(self, "startup", json_pack("[oo]", describe(&sizes[0]), describe(&sizes[1])),
                     err);
}

static void print(const json_t *report) {
    const json_t *sizes = json_object_get(report, "startup");
    const json_t *small = json_array_get(sizes, 0), *large = json_array_get(sizes, 1);
    static const struct {
        const char *title, *key;
        double scale;
    } rows[] = {{"open to first batch, ms", "open_seconds", 1e3},
                {"resume to first batch, ms", "resume_seconds", 1e3},
                {"peak memory, MB", "peak_memory_bytes", 1e-6}};
    printf("%-26s %12s %12s %6s\n", "", "10^9 tokens", "10^14 tokens", "ratio");
    for (size_t i = 0; i < LENGTH_OF(rows); i++) {
        const double a = report_number(small, rows[i].key), b = report_number(large, rows[i].key);
        printf("%-26s %12.2f %12.2f %6.2f\n", rows[i].title, a * rows[i].scale, b * rows[i].scale,
               b / a);
    }
}

const bench_part startup_part = {.name = "startup",
                                 .key = "startup",
                                 .measure = bench_startup,
                                 .print = print,
                                 .is_usual = true};
