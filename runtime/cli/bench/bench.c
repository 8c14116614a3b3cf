/* `riffle bench`: runs the measurements, and prints them. */
#include "runtime/cli/bench/bench.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/report.h"
#include "runtime/cli/temp_files.h"
#include "runtime/output/kernels.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

riffle_status bench_add(bench *self, const char *key, json_t *figures, riffle_error *err) {
    return json_object_set_new(self->report, key, figures) == 0 ? RIFFLE_OK : FAIL_MEMORY(err);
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

static void print_startup(const json_t *report) {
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

static void print_saves(const char *title, const json_t *saves) {
    printf("%-26s median %.1f us, 99th percentile %.1f us\n", title,
           1e6 * report_number(saves, "median_seconds"), 1e6 * report_number(saves, "p99_seconds"));
}

static void print_all_saves(const json_t *report) {
    print_saves("riffle_save", json_object_get(report, "save"));
    print_saves("with a simulated stall", json_object_get(report, "save_stalled"));
}

typedef struct part {
    const char *name;
    const char *key; /* of its figures in the report */
    riffle_status (*measure)(bench *self, riffle_error *err);
    void (*print)(const json_t *report);
    bool is_usual;      /* runs without --parts */
    bool is_collective; /* else on rank 0 alone */
    bool uses_config;   /* CONFIG, or the generated file; the others make their own data */
} part;

/* In the order of running. Start-up is first, since it measures this process's peak memory.
 * Neighbours may share a name, and then run together. */
static const part parts[] = {
    {"startup", "startup", bench_startup, print_startup, .is_usual = true},
    {"saves", "save", bench_saves, print_all_saves, .is_usual = true, .uses_config = true},
    {"throughput", "throughput", bench_throughput, print_throughput, .is_usual = true,
     .is_collective = true, .uses_config = true},
    {"mixing", "mixing", bench_mixing, bench_print_mixing, .is_usual = false},
    {"padding", "padding", bench_padding, bench_print_padding, .is_usual = false},
    {"far", "far", bench_far, bench_print_far, .is_usual = false},
    {"steps", "steps", bench_steps, bench_print_steps, .is_usual = false},
    {"planning", "planning", bench_planning, bench_print_planning, .is_usual = false},
    {"planning", "forecast", bench_forecast, bench_print_forecast, .is_usual = false},
    {"checks", "checks", bench_checks, bench_print_checks, .is_usual = false},
    {"formats", "formats", bench_formats, bench_print_formats, .is_usual = false},
    {"weights", "weights", bench_weights, bench_print_weights, .is_collective = true},
    {"shards", "shards", bench_shards, bench_print_shards, .is_collective = true}};

static riffle_status choose_parts(const arguments *given, bool *chosen, riffle_error *err) {
    if (given->tokens < MIB)
        return FAIL(err, RIFFLE_ERR_USAGE, "--tokens: give at least 1Mi");
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        chosen[i] = !given->parts && parts[i].is_usual &&
                    (parts[i].uses_config || given->operand_count == 0);
    for (const char *word = given->parts; word && *word; word += strspn(word, ", ")) {
        const size_t length = strcspn(word, ", ");
        bool is_known = false;
        for (size_t i = 0; i < LENGTH_OF(parts); i++)
            if ((length == strlen(parts[i].name) &&
                 strncasecmp(word, parts[i].name, length) == 0) ||
                (length == 3 && strncasecmp(word, "all", length) == 0))
                is_known = chosen[i] = true;
        if (!is_known) {
            error_set(err, RIFFLE_ERR_USAGE, "--parts: `%.*s` is none of: all", (int)length, word);
            for (size_t i = 0; i < LENGTH_OF(parts); i++)
                if (i == 0 || strcmp(parts[i].name, parts[i - 1].name) != 0)
                    error_append(err, ", %s", parts[i].name);
            return RIFFLE_ERR_USAGE;
        }
        word += length;
    }
    return RIFFLE_OK;
}

static riffle_status make_files(bench *self, bool needs_data, char data[PATH_MAX],
                                riffle_error *err) {
    const char *parent = self->given->dir ? self->given->dir : getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    TRY(path_format(self->folder, err, "%s/riffle-bench-XXXXXX", parent));
    if (!mkdtemp(self->folder)) {
        self->folder[0] = '\0';
        return FAIL_ERRNO(err, "%s: cannot make a folder here", parent);
    }
    if (self->given->operand_count > 0 || !needs_data)
        return path_format(data, err, "%s", self->folder);
    return bench_generate(parent, given_or(self->given->tokens, 512 * MIB), false, data, err);
}

static riffle_status load_settings(bench *self, const char *data, riffle_error *err) {
    if (self->given->operand_count == 0)
        return bench_settings(self, data, &self->config, err);
    TRY(riffle_config_load(self->given->operands[0], &self->config, err));
    return bench_adjust(self, self->config, err);
}

static riffle_status begin_report(bench *self, riffle_error *err) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    self->report = json_pack(
        "{ss sI sI ss si sI}", "device", self->config->job.device == DEVICE_CUDA ? "cuda" : "cpu",
        "batch", (json_int_t)self->config->job.batch, "seq_len",
        (json_int_t)self->config->job.seq_len, "kernels", kernels_available()[0]->name,
        "cores_of_rank_0", CPU_COUNT(&cores), "repeats", (json_int_t)self->repeats);
    return self->report ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status measure(bench *self, riffle_error *err) {
    communicator *comm = self->job->comm;
    const bool is_root = comm->rank == 0;
    char data[PATH_MAX] = "";
    bool chosen[LENGTH_OF(parts)] = {false}, needs_data = false;
    TRY(comm_agree(comm, choose_parts(self->given, chosen, err), err));
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        needs_data |= chosen[i] && parts[i].uses_config;
    TRY(self->job->has_mpi ? comm_split(comm, comm->rank, 0, &self->self_comm, err)
                           : comm_alone(0, 1, &self->self_comm, err));
    TRY(comm_agree(comm, is_root ? make_files(self, needs_data, data, err) : RIFFLE_OK, err));
    TRY(comm_broadcast(comm, data, sizeof data, 0, err));
    TRY(comm_agree(comm, load_settings(self, data, err), err));
    TRY(comm_agree(comm, is_root ? begin_report(self, err) : RIFFLE_OK, err));
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        const bool takes_part = chosen[i] && (is_root || parts[i].is_collective);
        TRY(comm_agree(comm, takes_part ? parts[i].measure(self, err) : RIFFLE_OK, err));
    }
    return RIFFLE_OK;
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
    temp_files_remove_all();
    if (self.folder[0])
        nftw(self.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    riffle_config_destroy(self.config);
    comm_destroy(self.self_comm);
    *report = self.report;
    return status;
}

static void print(const json_t *report) {
    printf("%lld x %lld tokens a batch to %s, %s kernels, %lld core(s) for rank 0, medians of "
           "%lld\n",
           report_integer(report, "batch"), report_integer(report, "seq_len"),
           report_string(report, "device"), report_string(report, "kernels"),
           report_integer(report, "cores_of_rank_0"), report_integer(report, "repeats"));
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        if (json_object_get(report, parts[i].key)) {
            putchar('\n');
            parts[i].print(report);
        }
}

static const char *const flags[] = {"documents",   "parts",   "shards", "sources",
                                    "saved-steps", "tokens",  "dir",    "sparse-dir",
                                    "seconds",     "repeats", "set",    NULL};

const command bench_command = {
    .syntax = {"bench", "[CONFIG]", 0, 1, flags},
    .summary = "measure throughput, scaling, start-up and saves",
    .details =
        "Measures both engines on 1, 2, 4, ... ranks against a ceiling: a bare one-core loop\n"
        "over the mapped file. Without CONFIG it generates the data, takes 8 x 4096 tokens a\n"
        "batch, and also compares start-up at 10^9 and 10^14 tokens. On several nodes, --dir\n"
        "must be on a shared file system.\n\n"
        "Those are the parts startup, saves and throughput. On request there are also: mixing\n"
        "(many sources, and the packings), padding, far (resuming late in a run), steps (a\n"
        "folder of many checkpoints), planning (for large jobs, and for many sources), formats\n"
        "(against the native file), checks (of each read), weights (new ones at each step) and\n"
        "shards (opening many files).\n\n"
        "Examples:\n"
        "  mpirun -n 2 --bind-to none riffle bench\n"
        "  riffle bench --set seq_len=512 --set shuffle=blocks\n"
        "  riffle bench --parts formats,shards\n"
        "  srun riffle bench train.yaml --json\n",
    .run = run,
    .print = print};
