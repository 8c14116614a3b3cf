/* `riffle bench`: runs the measurements, and prints them. */
#include "runtime/cli/bench.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/report.h"
#include "runtime/cli/scratch.h"
#include "runtime/expand/kernels.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

riffle_status bench_add(bench *self, const char *key, json_t *figures, riffle_error *err) {
    return json_object_set_new(self->report, key, figures) == 0 ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status make_files(bench *self, char data[PATH_MAX], riffle_error *err) {
    const char *place = self->given->dir ? self->given->dir : getenv("TMPDIR");
    place = place && *place ? place : "/tmp";
    TRY(path_format(self->folder, err, "%s/riffle-bench-XXXXXX", place));
    if (!mkdtemp(self->folder)) {
        self->folder[0] = '\0';
        return FAIL_ERRNO(err, "%s: cannot make a folder here", place);
    }
    if (self->given->operand_count > 0)
        return RIFFLE_OK;
    return bench_generate(place, given_or(self->given->tokens, 512 * MIB), false, data, err);
}

static riffle_status load_settings(bench *self, const char *data, riffle_error *err) {
    if (self->given->operand_count == 0)
        return bench_settings(self, data, &self->config, err);
    TRY(riffle_config_load(self->given->operands[0], &self->config, err));
    return bench_adjust(self, self->config, err);
}

static riffle_status measure_alone(bench *self, riffle_error *err) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    self->report = json_pack(
        "{ss sI sI ss si sI}", "device", self->config->job.device == DEVICE_CUDA ? "cuda" : "cpu",
        "batch", (json_int_t)self->config->job.batch, "seq_len",
        (json_int_t)self->config->job.seq_len, "kernels", kernels_available()[0]->name,
        "cores_of_rank_0", CPU_COUNT(&cores), "repeats", (json_int_t)self->repeats);
    if (self->given->operand_count == 0)
        TRY(bench_startup(self, err));
    return bench_saves(self, err);
}

static riffle_status measure(bench *self, riffle_error *err) {
    team *world = self->job->world;
    const bool leads = world->rank == 0;
    char data[PATH_MAX] = "";
    TRY(self->job->has_mpi ? team_split(world, world->rank, 0, &self->solo, err)
                           : team_alone(0, 1, &self->solo, err));
    TRY(team_agree(world, leads ? make_files(self, data, err) : RIFFLE_OK, err));
    TRY(team_broadcast(world, data, sizeof data, 0, err));
    TRY(team_agree(world, load_settings(self, data, err), err));
    TRY(team_agree(world, leads ? measure_alone(self, err) : RIFFLE_OK, err));
    return bench_throughput(self, err);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    bench self = {.job = job,
                  .given = given,
                  .duration = given->seconds.given
                                  ? decimal_times(given->seconds.value, SECOND, NULL)
                                  : SECOND,
                  .repeats = given_or(given->repeats, 5)};
    const riffle_status status = measure(&self, err);
    scratch_remove_all();
    if (self.folder[0])
        nftw(self.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    riffle_config_destroy(self.config);
    team_leave(self.solo);
    *report = self.report;
    return status;
}

static void print_throughput(const json_t *report) {
    const double ceiling = report_number(report, "ceiling_tokens_per_second");
    printf("%-12s %5s %9s %19s %11s %8s\n", "", "ranks", "Mtok/s", "lowest to highest",
           "of ceiling", "waiting");
    if (ceiling > 0)
        printf("%-12s %5d %9.0f\n", "ceiling", 1, ceiling / 1e6);
    size_t index;
    const json_t *row;
    json_array_foreach(json_object_get(report, "throughput"), index, row) {
        printf("%-12s %5lld %9.0f %10.0f to %5.0f ", report_string(row, "engine"),
               report_integer(row, "ranks"), report_number(row, "tokens_per_second") / 1e6,
               report_number(row, "lowest") / 1e6, report_number(row, "highest") / 1e6);
        if (ceiling > 0)
            printf("%10.0f%%", 100 * report_number(row, "of_ceiling"));
        else
            printf("%11s", "-");
        printf(" %7.0f%%\n", 100 * report_number(row, "wait_share"));
    }
    if (index == 1)
        puts("Run it under mpirun to measure the collective engine and scaling.");
}

static void print_startup(const json_t *small, const json_t *large) {
    static const struct {
        const char *title, *key;
        double scale;
    } rows[] = {{"open to first batch, ms", "open_seconds", 1e3},
                {"resume to first batch, ms", "resume_seconds", 1e3},
                {"peak memory, MB", "peak_memory_bytes", 1e-6}};
    printf("\n%-26s %12s %12s %6s\n", "", "10^9 tokens", "10^14 tokens", "ratio");
    for (size_t i = 0; i < LENGTH_OF(rows); i++) {
        const double a = report_number(small, rows[i].key), b = report_number(large, rows[i].key);
        printf("%-26s %12.2f %12.2f %6.2f\n", rows[i].title, a * rows[i].scale, b * rows[i].scale,
               b / a);
    }
}

static void print_saves(const char *title, const json_t *saves) {
    printf("%-26s median %.1f us, 99th percentile %.1f us\n", title,
           1e6 * report_number(saves, "median_seconds"), 1e6 * report_number(saves, "p99_seconds"));
}

static void print(const json_t *report) {
    printf("%lld x %lld tokens a batch to %s, %s kernels, %lld core(s) for rank 0, medians of "
           "%lld\n\n",
           report_integer(report, "batch"), report_integer(report, "seq_len"),
           report_string(report, "device"), report_string(report, "kernels"),
           report_integer(report, "cores_of_rank_0"), report_integer(report, "repeats"));
    print_throughput(report);
    const json_t *startup = json_object_get(report, "startup");
    if (startup)
        print_startup(json_array_get(startup, 0), json_array_get(startup, 1));
    putchar('\n');
    print_saves("riffle_save", json_object_get(report, "save"));
    print_saves("with a simulated stall", json_object_get(report, "save_stalled"));
}

static const char *const flags[] = {"tokens",  "dir", "sparse-dir", "seconds",
                                    "repeats", "set", NULL};

const command bench_command = {
    .syntax = {"bench", "[CONFIG]", 0, 1, flags},
    .summary = "measure throughput, scaling, start-up and saves",
    .details =
        "Measures both engines on 1, 2, 4, ... ranks against a ceiling: a bare one-core loop\n"
        "over the mapped file. Without CONFIG it generates the data, takes 8 x 4096 tokens a\n"
        "batch, and also compares start-up at 10^9 and 10^14 tokens. On several nodes, --dir\n"
        "must be on a shared file system.\n\n"
        "Examples:\n"
        "  mpirun -n 2 --bind-to none riffle bench\n"
        "  riffle bench --set seq_len=512 --set shuffle=blocks\n"
        "  srun riffle bench train.yaml --json\n",
    .run = run,
    .print = print};
