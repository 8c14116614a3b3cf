/* Whether opening, resuming and memory depend on the size of the corpus. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/report.h"

#include <fcntl.h>
#include <malloc.h>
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

/* Leaves a checkpoint in the middle of the first epoch. */
static riffle_status stream_and_save(trainer *trainer, const corpus_size *size, riffle_error *err) {
    for (int i = 0; i < BATCHES_FOR_MEMORY; i++)
        TRY(trainer_next(trainer, err));
    TRY(riffle_seek(trainer->loader, size->tokens / (uint64_t)trainer->info.seq_len / 2, err));
    return riffle_save(trainer->loader, size->checkpoints, 1, err);
}

static riffle_status measure_memory(bench *self, corpus_size *size, riffle_error *err) {
    TRY(forget_peak_memory(err));
    trainer trainer;
    riffle_status status =
        trainer_open(&trainer, self->job, self->self_comm, size->config, false, err);
    if (status == RIFFLE_OK)
        status = stream_and_save(&trainer, size, err);
    size->memory = report_peak_memory();
    return trainer_close(&trainer, status, err);
}

static riffle_status time_start(bench *self, const corpus_size *size, bool resumes, double *seconds,
                                riffle_error *err) {
    const uint64_t start = clock_now();
    trainer trainer;
    riffle_status status =
        trainer_open(&trainer, self->job, self->self_comm, size->config, false, err);
    if (status == RIFFLE_OK && resumes)
        status = riffle_restore(trainer.loader, size->checkpoints, RIFFLE_NEWEST, err);
    if (status == RIFFLE_OK)
        status = trainer_next(&trainer, err);
    *seconds = clock_seconds(clock_now() - start);
    return trainer_close(&trainer, status, err);
}

static riffle_status prepare(bench *self, corpus_size *size, riffle_error *err) {
    char path[PATH_MAX];
    const char *folder = self->given->sparse_dir ? self->given->sparse_dir : "/dev/shm";
    if (bench_generate(folder, size->tokens, true, path, err) != RIFFLE_OK) {
        self->job->must_abort = true; /* HDF5 crashes at exit over a file that it could not close */
        error_append(err, "; name a tmpfs or XFS folder with --sparse-dir");
        return err->status;
    }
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

static riffle_status compare(bench *self, corpus_size sizes[2], riffle_error *err) {
    TRY(prepare(self, &sizes[0], err));
    TRY(prepare(self, &sizes[1], err));
    for (int i = 0; i < 2 * STARTS; i++) {
        corpus_size *size = &sizes[i % 2];
        TRY(time_start(self, size, false, &size->opens[i / 2], err));
        TRY(time_start(self, size, true, &size->resumes[i / 2], err));
    }
    return bench_add(self, "startup", json_pack("[oo]", describe(&sizes[0]), describe(&sizes[1])),
                     err);
}

riffle_status bench_startup(bench *self, riffle_error *err) {
    corpus_size sizes[] = {{.tokens = UINT64_C(1000000000)}, {.tokens = UINT64_C(100000000000000)}};
    const riffle_status status = compare(self, sizes, err);
    for (size_t i = 0; i < LENGTH_OF(sizes); i++)
        riffle_config_destroy(sizes[i].config);
    return status;
}
