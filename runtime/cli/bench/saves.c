/* How long a riffle_save holds up the trainer. */
#include "ckpt/folder.h"
#include "ckpt/saver.h"
#include "runtime/cli/bench/bench.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BURSTS = 64, SAVES = BURSTS * SAVES_WAITING_MAX };

typedef struct save_timer {
    trainer *trainer;
    char dir[PATH_MAX];
    uint64_t step;
    double seconds[SAVES];
} save_timer;

/* As many saves as can wait, each after a batch, so that the read-ahead thread is busy too. */
static riffle_status time_burst(save_timer *self, riffle_error *err) {
    for (int i = 0; i < SAVES_WAITING_MAX; i++, self->step++) {
        const riffle_status status = trainer_next(self->trainer, err);
        TRY(status == RIFFLE_END ? RIFFLE_OK : status);
        const uint64_t start = clock_now();
        TRY(riffle_save(self->trainer->loader, self->dir, self->step, err));
        self->seconds[self->step % SAVES] = clock_seconds(clock_now() - start);
    }
    return RIFFLE_OK;
}

/* A pipe in the place of the first file stalls the writer in open(), until the pipe gets a reader.
 * That save then fails, as is meant. */
static riffle_status time_stalled_burst(save_timer *self, riffle_error *err) {
    char pipe[PATH_MAX], folder[PATH_MAX];
    TRY(folder_temporary_path(self->dir, self->step, 0, pipe, err));
    path_parent(pipe, folder);
    TRY(folder_make(folder, err));
    if (mkfifo(pipe, 0600) != 0)
        return FAIL_ERRNO(err, "%s: cannot make a pipe", pipe);
    riffle_status status = time_burst(self, err);
    if (status == RIFFLE_OK &&
        riffle_save(self->trainer->loader, self->dir, self->step, NULL) != RIFFLE_ERR_BUSY)
        status = FAIL(err, RIFFLE_ERR_IO, "%s: the pipe did not stall the writer", pipe);
    const int reader = open(pipe, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    riffle_save_wait(self->trainer->loader, NULL);
    close(reader);
    return status;
}

static riffle_status measure(bench *bench, save_timer *self, bool stalled, riffle_error *err) {
    for (int burst = 0; burst < BURSTS; burst++) {
        TRY(stalled ? time_stalled_burst(self, err) : time_burst(self, err));
        TRY(riffle_save_wait(self->trainer->loader, err));
    }
    return bench_add(bench, stalled ? "save_stalled" : "save",
                     json_pack("{si sf sf}", "saves", SAVES, "median_seconds",
                               quantile(self->seconds, SAVES, 0.5), "p99_seconds",
                               quantile(self->seconds, SAVES, 0.99)),
                     err);
}

static riffle_status bench_saves(bench *bench, riffle_error *err) {
    save_timer self = {.trainer = &bench->trainer};
    TRY(path_format(self.dir, err, "%s/saves", bench->folder));
    TRY(bench_open(bench, bench->self_comm, bench->config, err));
    TRY(measure(bench, &self, false, err));
    return measure(bench, &self, true, err);
}

static void print_saves(const char *title, const json_t *saves) {
    printf("%-26s median %.1f us, 99th percentile %.1f us\n", title,
           1e6 * report_number(saves, "median_seconds"), 1e6 * report_number(saves, "p99_seconds"));
}

static void print(const json_t *report) {
    print_saves("riffle_save", json_object_get(report, "save"));
    print_saves("with a simulated stall", json_object_get(report, "save_stalled"));
}

const bench_part saves_part = {.name = "saves",
                               .key = "save",
                               .measure = bench_saves,
                               .print = print,
                               .is_usual = true,
                               .uses_config = true};
