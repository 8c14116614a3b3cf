/* `riffle bench`: runs the measurements, and prints them. */
#include "runtime/cli/bench/bench.h"

#include "runtime/cli/temp_files.h"
#include "runtime/output/kernels.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the order of running. Start-up is first, since it measures this process's peak memory.
 * Neighbours may share a name, and then run together. */
static const bench_part *const parts[] = {
    &startup_part,  &saves_part,        &throughput_part, &mixing_part,
    &padding_part,  &far_part,          &steps_part,      &planning_part,
    &forecast_part, &checks_part,       &formats_part,    &weights_part,
    &shards_part,   &metadata_part,     &exclusions_part, &changed_resume_part,
    &stages_part,   &long_padding_part, &cache_part,      &bare_part};

static riffle_status choose_parts(const arguments *given, bool *chosen, riffle_error *err) {
    if (given->tokens < MIB)
        return FAIL(err, RIFFLE_ERR_USAGE, "--tokens: give at least 1Mi");
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        chosen[i] = !given->parts && parts[i]->is_usual &&
                    (parts[i]->uses_config || given->operand_count == 0);
    for (const char *word = given->parts; word && *word; word += strspn(word, ", ")) {
        const size_t length = strcspn(word, ", ");
        bool is_known = false;
        for (size_t i = 0; i < LENGTH_OF(parts); i++)
            if ((length == strlen(parts[i]->name) &&
                 strncasecmp(word, parts[i]->name, length) == 0) ||
                (length == 3 && strncasecmp(word, "all", length) == 0))
                is_known = chosen[i] = true;
        if (!is_known) {
            error_set(err, RIFFLE_ERR_USAGE, "--parts: `%.*s` is none of: all", (int)length, word);
            for (size_t i = 0; i < LENGTH_OF(parts); i++)
                if (i == 0 || strcmp(parts[i]->name, parts[i - 1]->name) != 0)
                    error_append(err, ", %s", parts[i]->name);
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
    TRY(ARRAY_RESERVE(&self->configs, 1, err));
    TRY(riffle_config_load(self->given->operands[0], &self->config, err));
    self->configs.items[self->configs.count++] = self->config;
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

static riffle_status run_part(bench *self, const bench_part *part, riffle_error *err) {
    self->rows = json_array();
    riffle_status status = bench_close(self, part->measure(self, err), err);
    if (status == RIFFLE_OK && self->report && json_array_size(self->rows) > 0)
        status = bench_add(self, part->key, json_incref(self->rows), err);
    json_decref(self->rows);
    return status;
}

static riffle_status measure(bench *self, riffle_error *err) {
    communicator *comm = self->job->comm;
    const bool is_root = comm->rank == 0;
    char data[PATH_MAX] = "";
    bool chosen[LENGTH_OF(parts)] = {false}, needs_data = false;
    TRY(comm_agree(comm, choose_parts(self->given, chosen, err), err));
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        needs_data |= chosen[i] && parts[i]->uses_config;
    TRY(self->job->has_mpi ? comm_split(comm, comm->rank, 0, &self->self_comm, err)
                           : comm_alone(0, 1, &self->self_comm, err));
    TRY(comm_agree(comm, is_root ? make_files(self, needs_data, data, err) : RIFFLE_OK, err));
    TRY(comm_broadcast(comm, self->folder, sizeof self->folder, 0, err));
    TRY(comm_broadcast(comm, data, sizeof data, 0, err));
    TRY(comm_agree(comm, load_settings(self, data, err), err));
    TRY(comm_agree(comm, is_root ? begin_report(self, err) : RIFFLE_OK, err));
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        const bool takes_part = chosen[i] && (is_root || parts[i]->is_collective);
        TRY(comm_agree(comm, takes_part ? run_part(self, parts[i], err) : RIFFLE_OK, err));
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
    if (job->rank == 0 && self.folder[0])
        nftw(self.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    for (size_t i = 0; i < self.configs.count; i++)
        riffle_config_destroy(self.configs.items[i]);
    free(self.configs.items);
    comm_destroy(self.self_comm);
    *report = self.report;
    return status;
}

static void print_table(const bench_part *part, const json_t *rows) {
    if (part->heading)
        puts(part->heading);
    for (size_t i = 0; i < json_array_size(rows); i++)
        part->print_row(json_array_get(rows, i));
}

static void print(const json_t *report) {
    printf("%lld x %lld tokens a batch to %s, %s kernels, %lld core(s) for rank 0, medians of "
           "%lld\n",
           report_integer(report, "batch"), report_integer(report, "seq_len"),
           report_string(report, "device"), report_string(report, "kernels"),
           report_integer(report, "cores_of_rank_0"), report_integer(report, "repeats"));
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        const json_t *figures = json_object_get(report, parts[i]->key);
        if (!figures)
            continue;
        putchar('\n');
        if (parts[i]->print)
            parts[i]->print(report);
        else
            print_table(parts[i], figures);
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
        "(against the native file), checks (of each read), weights (new ones at each step),\n"
        "exclusions (a list of a million), stages (new lengths and growth), shards (opening many\n"
        "files), metadata (opens and stats, for each file and each sample), cache (in memory,\n"
        "in a folder, and of gzip) and bare (loops that only read, exchange and widen).\n\n"
        "Examples:\n"
        "  mpirun -n 2 --bind-to none riffle bench\n"
        "  riffle bench --set seq_len=512 --set shuffle=blocks\n"
        "  riffle bench --parts formats,shards\n"
        "  srun riffle bench train.yaml --json\n",
    .run = run,
    .print = print};
