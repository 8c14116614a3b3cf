/* What new lengths and growth cost in the rest of their epoch: the size of a checkpoint, and the
 * rate on one rank. The baseline is the same files, read as far with no change. */
#include "runtime/cli/bench/bench.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { SHARDS = 11, LONGER = 'L', GROWTH = 'G' };

typedef struct series {
    const char *title;
    const char *key, *value; /* the one setting that differs */
    const char *changes;     /* a letter for each resume */
} series;

static const series cases[] = {{"10 growths", "packing", "concat", "GGGGGGGGGG"},
                               {"10 growths, best_fit", "packing", "best_fit", "GGGGGGGGGG"},
                               {"twice the length, join", "carry_over", "join", "L"},
                               {"twice the length, mask", "carry_over", "mask", "L"},
                               {"10 lengths, join", "carry_over", "join", "LLLLLLLLLL"},
                               {"10 lengths, mask", "carry_over", "mask", "LLLLLLLLLL"},
                               {"10 lengths, blocks", "shuffle", "blocks", "LLLLLLLLLL"},
                               {"10 lengths, best_fit", "packing", "best_fit", "LLLLLLLLLL"},
                               {"5 of each in turn, join", "carry_over", "join", "GLGLGLGLGL"}};

typedef struct saved_run {
    char folder[PATH_MAX];
    uint64_t step;
} saved_run;

static uint64_t count_of(const char *changes, char kind) {
    uint64_t count = 0;
    for (; *changes; changes++)
        count += *changes == kind;
    return count;
}

static uint64_t shard_tokens(const bench *self) {
    return given_or(self->given->tokens, 512 * MIB) / SHARDS;
}

static riffle_status shard_path(const bench *self, uint64_t shard, char path[PATH_MAX],
                                riffle_error *err) {
    return path_format(path, err, "%s/stage-%u.h5", self->folder, (unsigned)shard);
}

static riffle_status set_shards(const bench *self, riffle_config *config, uint64_t count,
                                riffle_error *err) {
    char paths[SHARDS][PATH_MAX];
    const char *list[SHARDS];
    for (uint64_t shard = 0; shard < count; shard++) {
        TRY(shard_path(self, shard, paths[shard], err));
        list[shard] = paths[shard];
    }
    return bench_set_files(config, list, count, err);
}

/* Takes a run through its changes, and leaves `config` as it was: with all shards, and at the full
 * length, to which the lengths rise from a half. The run reads a quarter of the tokens in all. */
static riffle_status make_run(bench *self, riffle_config *config, const char *changes,
                              saved_run *out, riffle_error *err) {
    const uint64_t seq_len = config->job.seq_len, lengths = count_of(changes, LONGER);
    out->step = strlen(changes);
    for (uint64_t step = 0; step <= out->step; step++) {
        const char *to_come = changes + step;
        config->job.seq_len =
            seq_len - seq_len / 2 * count_of(to_come, LONGER) / max_u64(lengths, 1);
        TRY(set_shards(self, config, SHARDS - count_of(to_come, GROWTH), err));
        TRY(bench_open(self, self->self_comm, config, err));
        riffle_loader *loader = self->trainer.loader;
        if (step > 0)
            TRY(riffle_restore(loader, out->folder, step - 1, err));
        const uint64_t tokens = SHARDS * shard_tokens(self) / 4 / (out->step + 1);
        TRY(riffle_seek(loader, riffle_position(loader) + ceil_div(tokens, config->job.seq_len),
                        err));
        TRY(riffle_save(loader, out->folder, step, err));
        TRY(bench_close(self, RIFFLE_OK, err));
    }
    return RIFFLE_OK;
}

static riffle_status checkpoint_bytes(const saved_run *run, json_int_t *bytes, riffle_error *err) {
    char path[PATH_MAX];
    struct stat info;
    TRY(path_format(path, err, "%s/step-%u/rank-0.json", run->folder, (unsigned)run->step));
    if (stat(path, &info) != 0)
        return FAIL_ERRNO(err, "%s: cannot examine", path);
    *bytes = info.st_size;
    return RIFFLE_OK;
}

/* The next epoch would be an ordinary one, so this streams the rest of the changed one, as often as
 * fills the time. The first pass is a warm-up. */
static riffle_status measure_rate(bench *self, const riffle_config *config, const saved_run *run,
                                  double *rate, riffle_error *err) {
    trainer *trainer = &self->trainer;
    TRY(bench_open(self, self->self_comm, config, err));
    uint64_t elapsed = 0, batches = 0;
    for (int pass = 0; pass < 2 || elapsed < self->duration; pass++) {
        TRY(riffle_restore(trainer->loader, run->folder, run->step, err));
        const uint64_t start = clock_now();
        riffle_status status;
        while ((status = trainer_next(trainer, err)) == RIFFLE_OK)
            batches += pass > 0;
        TRY(status == RIFFLE_END ? trainer_await(trainer, err) : status);
        elapsed += pass > 0 ? clock_now() - start : 0;
    }
    *rate = (double)(batches * trainer_batch_tokens(trainer)) / clock_seconds(elapsed);
    return bench_close(self, RIFFLE_OK, err);
}

static riffle_status compare(bench *self, size_t number, riffle_error *err) {
    const series *own = &cases[number];
    riffle_config *config;
    TRY(bench_settings(self, self->folder, &config, err));
    TRY(riffle_config_set(config, "engine", "direct", err));
    TRY(riffle_config_set(config, "epochs", "1", err));
    TRY(riffle_config_set(config, "sources.default.grows", "true", err));
    TRY(riffle_config_set(config, own->key, own->value, err));
    saved_run runs[2];
    json_int_t bytes[2];
    for (int changes = 0; changes < 2; changes++) {
        TRY(path_format(runs[changes].folder, err, "%s/stages-%zu-%d", self->folder, number,
                        changes));
        TRY(make_run(self, config, changes ? own->changes : "", &runs[changes], err));
        TRY(checkpoint_bytes(&runs[changes], &bytes[changes], err));
    }
    double rates[REPEATS_MAX], ratios[REPEATS_MAX], baseline;
    for (uint64_t i = 0; i < self->repeats; i++) {
        TRY(measure_rate(self, config, &runs[0], &baseline, err));
        TRY(measure_rate(self, config, &runs[1], &rates[i], err));
        ratios[i] = rates[i] / baseline;
    }
    json_array_append_new(self->rows,
                          json_pack("{ss sI sI sf sf}", "case", own->title, "checkpoint_bytes",
                                    bytes[1], "baseline_checkpoint_bytes", bytes[0],
                                    "tokens_per_second", quantile(rates, self->repeats, 0.5),
                                    "of_baseline", quantile(ratios, self->repeats, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_stages(bench *self, riffle_error *err) {
    for (uint64_t shard = 0; shard < SHARDS; shard++) {
        char path[PATH_MAX];
        TRY(shard_path(self, shard, path, err));
        TRY(bench_generate_documents(path, (bench_documents){.count = shard_tokens(self) / 1000},
                                     err));
    }
    for (size_t number = 0; number < LENGTH_OF(cases); number++)
        TRY(compare(self, number, err));
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    const double bytes = report_number(row, "checkpoint_bytes");
    printf("%-26s %16.0f %6.2f %9.0f %5.0f%%\n", report_string(row, "case"), bytes,
           bytes / report_number(row, "baseline_checkpoint_bytes"),
           report_number(row, "tokens_per_second") / 1e6, 100 * report_number(row, "of_baseline"));
}

const bench_part stages_part = {
    .name = "stages",
    .key = "stages",
    .measure = bench_stages,
    .heading = "against no change, after   checkpoint bytes  ratio    Mtok/s  ratio",
    .print_row = print_row};
