/* Each format on one rank, in turn with its baseline: the native file, or for gzip one thread that
 * only inflates the same chunks. */
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/bench/files.h"

#include <stdio.h>
#include <zlib.h>

/* The files have at most 2^30 tokens, which llm.c's header can count. */
enum { RUNS_MAX = 1 << 14 };

static const struct format {
    const char *name, *file;
    file_maker *make;
} formats[] = {{"native", "native.h5", make_native},
               {"Megatron", "megatron.bin", make_megatron},
               {"llm.c", "llmc.bin", make_llmc},
               {".npy", "array.npy", make_npy},
               {"HDF5, chunks of 64Ki", "large.h5", make_large_chunks},
               {"HDF5, chunks of 1Ki", "small.h5", make_small_chunks},
               {"HDF5, gzip, in blocks", "gzip.h5", make_gzip}};

typedef struct format_results {
    token_run run;
    uint64_t runs;
    double rates[LENGTH_OF(formats)][REPEATS_MAX], ratios[LENGTH_OF(formats)][REPEATS_MAX];
} format_results;

/* Whole epochs after the first, so that as much is read as is handed out. */
static riffle_status time_epochs(bench *self, uint64_t tokens, double *rate, riffle_error *err) {
    trainer *trainer = &self->trainer;
    const uint64_t batches = ceil_div(tokens, trainer_batch_tokens(trainer));
    uint64_t start = 0, epochs = 0;
    for (; epochs < 2 || clock_now() - start < self->duration; epochs++) {
        for (uint64_t i = 0; i < batches; i++)
            TRY(trainer_next(trainer, err));
        TRY(trainer_await(trainer, err));
        if (epochs == 0)
            start = clock_now();
    }
    *rate = (double)((epochs - 1) * batches * trainer_batch_tokens(trainer)) /
            clock_seconds(clock_now() - start);
    return RIFFLE_OK;
}

static riffle_status stream(bench *self, const struct format *format, uint64_t tokens, double *rate,
                            riffle_error *err) {
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/%s", self->folder, format->file));
    riffle_config *config;
    TRY(bench_settings(self, path, &config, err));
    TRY(riffle_config_set(config, "engine", "direct", err));
    if (format->make == make_gzip)
        TRY(riffle_config_set(config, "shuffle", "blocks", err));
    TRY(bench_open(self, self->self_comm, config, err));
    const riffle_status status = bench_close(self, time_epochs(self, tokens, rate, err), err);
    if (status == RIFFLE_END)
        return FAIL(err, RIFFLE_ERR_USAGE, "this part needs an endless stream; leave `epochs` out");
    return status;
}

static double inflating_rate(const token_run *run, uint64_t duration) {
    static uint16_t tokens[RUN_TOKENS];
    const uint64_t start = clock_now();
    uint64_t made = 0;
    do {
        uLongf bytes = sizeof tokens;
        uncompress((Bytef *)tokens, &bytes, run->deflated, run->deflated_bytes);
        made += bytes / sizeof *tokens;
    } while (clock_now() - start < duration);
    return (double)made / clock_seconds(clock_now() - start);
}

static riffle_status bench_formats(bench *self, riffle_error *err) {
    static format_results all;
    all.runs = min_u64(given_or(self->given->tokens, 128 * MIB) / RUN_TOKENS, RUNS_MAX);
    TRY(token_run_make(&all.run, err));
    for (size_t f = 0; f < LENGTH_OF(formats); f++) {
        char path[PATH_MAX];
        TRY(path_format(path, err, "%s/%s", self->folder, formats[f].file));
        TRY(formats[f].make(path, &all.run, all.runs, err));
    }
    for (uint64_t repeat = 0; repeat < self->repeats; repeat++)
        for (size_t f = 0; f < LENGTH_OF(formats); f++) {
            TRY(stream(self, &formats[f], all.runs * RUN_TOKENS, &all.rates[f][repeat], err));
            all.ratios[f][repeat] =
                all.rates[f][repeat] / (formats[f].make == make_gzip
                                            ? inflating_rate(&all.run, self->duration)
                                            : all.rates[0][repeat]);
        }
    for (size_t f = 0; f < LENGTH_OF(formats); f++)
        json_array_append_new(
            self->rows,
            json_pack("{ss sf ss sf}", "format", formats[f].name, "tokens_per_second",
                      quantile(all.rates[f], self->repeats, 0.5), "baseline",
                      formats[f].make == make_gzip ? "inflating alone" : "the native file",
                      "of_baseline", quantile(all.ratios[f], self->repeats, 0.5)));
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    printf("%-26s %9.0f %5.0f%% of %s\n", report_string(row, "format"),
           report_number(row, "tokens_per_second") / 1e6, 100 * report_number(row, "of_baseline"),
           report_string(row, "baseline"));
}

const bench_part formats_part = {.name = "formats",
                                 .key = "formats",
                                 .measure = bench_formats,
                                 .heading = "format, on one rank           Mtok/s",
                                 .print_row = print_row};
