/* How much the document packings pad. */
#include "base/hash.h"
#include "io/read/bounds.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/loader/loader.h"

#include <stdio.h>

enum { PADDED_DOCUMENTS = 100000 };

static riffle_status read_lengths(const riffle_loader *loader, span *out, uint64_t count,
                                  riffle_error *err) {
    bounds *reader;
    TRY(bounds_create(&loader->catalog.corpus, &reader, err));
    riffle_status status = RIFFLE_OK;
    for (uint64_t d = 0; d < count && status == RIFFLE_OK; d++)
        status = bounds_read(reader, 0, &d, 1, &out[d], err);
    bounds_destroy(reader);
    return status;
}

/* Makes the first documents of a token file the models of `documents`. */
static riffle_status read_models(bench *self, const char *path, bench_documents *documents,
                                 riffle_error *err) {
    static span models[PADDED_DOCUMENTS];
    riffle_config *config;
    riffle_loader *loader;
    TRY(bench_settings(self, path, &config, err));
    TRY(riffle_config_set(config, "packing", "best_fit", err));
    TRY(riffle_open(config, 0, 1, &loader, err));
    documents->models = models;
    documents->model_count =
        min_u64(PADDED_DOCUMENTS, loader->catalog.corpus.sources.items->documents);
    const riffle_status status = read_lengths(loader, models, documents->model_count, err);
    riffle_close(loader);
    return status;
}

static riffle_status measure_padding(bench *self, riffle_config *config, const char *packing,
                                     double *share, riffle_error *err) {
    TRY(riffle_config_set(config, "packing", packing, err));
    TRY(riffle_config_set(config, "epochs", "1", err));
    TRY(riffle_config_set(config, "batch", "1", err)); /* so that no row is filler */
    TRY(riffle_config_set(config, "engine", "direct", err));
    TRY(bench_open(self, self->self_comm, config, err));
    riffle_status status;
    while ((status = trainer_next(&self->trainer, err)) == RIFFLE_OK)
        continue;
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    TRY(status == RIFFLE_END ? riffle_stats(self->trainer.loader, &statistics, err) : status);
    *share = (double)statistics.padding_tokens / (double)statistics.tokens;
    return bench_close(self, RIFFLE_OK, err);
}

static riffle_status bench_padding(bench *self, riffle_error *err) {
    bench_documents documents = {.count = PADDED_DOCUMENTS, .is_sparse = true};
    const char *sample = self->given->documents;
    if (sample)
        TRY(read_models(self, sample, &documents, err));
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/padding.h5", self->folder));
    TRY(bench_generate_documents(path, documents, err));
    riffle_config *config;
    double joined, fitted;
    TRY(bench_settings(self, path, &config, err));
    TRY(measure_padding(self, config, "documents", &joined, err));
    TRY(measure_padding(self, config, "best_fit", &fitted, err));
    return bench_add(self, "padding",
                     json_pack("{so sf sf}", "lengths_from", report_text(sample), "documents",
                               joined, "best_fit", fitted),
                     err);
}

static void print(const json_t *report) {
    const json_t *padding = json_object_get(report, "padding");
    const char *from = report_string(padding, "lengths_from");
    printf("padding over 100,000 documents (%s): documents %.3f%%, best_fit %.3f%%\n",
           from ? from : "generated lengths", 100 * report_number(padding, "documents"),
           100 * report_number(padding, "best_fit"));
}

const bench_part padding_part = {
    .name = "padding", .key = "padding", .measure = bench_padding, .print = print};

/* A large group's tokens hardly vary, so how full its last sample is follows from the documents'
 * mean length. Four means, a token apart, cover the whole range under the default group size. */
enum { MEANS = 4 };

static riffle_status compare_group_sizes(bench *self, char paths[MEANS][PATH_MAX],
                                         const char *seq_len, const char *packing,
                                         riffle_error *err) {
    double mean = 0, highest = 0, in_small_groups = 0;
    for (int i = 0; i < MEANS; i++) {
        riffle_config *config;
        double share;
        TRY(bench_settings(self, paths[i], &config, err));
        TRY(riffle_config_set(config, "seq_len", seq_len, err));
        TRY(measure_padding(self, config, packing, &share, err));
        mean += share / MEANS;
        highest = share > highest ? share : highest;
        TRY(riffle_config_set(config, "group_documents", "4096", err));
        TRY(measure_padding(self, config, packing, &share, err));
        in_small_groups += share / MEANS;
    }
    json_array_append_new(self->rows, json_pack("{ss ss sf sf sf}", "seq_len", seq_len, "packing",
                                                packing, "padding_share", mean, "highest", highest,
                                                "in_groups_of_4096", in_small_groups));
    return RIFFLE_OK;
}

/* Short documents in long samples, where each group's last sample is what pads most. */
static riffle_status bench_long_padding(bench *self, riffle_error *err) {
    span models[1009];
    const bench_documents documents = {.count = given_or(self->given->tokens, 512 * MIB) / 1024,
                                       .is_sparse = true,
                                       .models = models,
                                       .model_count = LENGTH_OF(models)};
    char paths[MEANS][PATH_MAX];
    for (unsigned mean = 0; mean < MEANS; mean++) {
        for (uint64_t i = 0; i < LENGTH_OF(models); i++)
            models[i] = (span){.count = 18 + mean + avalanche(i + 1) % 161};
        TRY(path_format(paths[mean], err, "%s/short-%u.h5", self->folder, mean));
        TRY(bench_generate_documents(paths[mean], documents, err));
    }
    for (int i = 0; i < 4; i++)
        TRY(compare_group_sizes(self, paths, i < 2 ? "128Ki" : "1Mi",
                                i % 2 ? "best_fit" : "documents", err));
    return RIFFLE_OK;
}

static void print_long_row(const json_t *row) {
    printf("%-10s at seq_len %-16s %7.2f%% %7.2f%% %18.2f%%\n", report_string(row, "packing"),
           report_string(row, "seq_len"), 100 * report_number(row, "padding_share"),
           100 * report_number(row, "highest"), 100 * report_number(row, "in_groups_of_4096"));
}

const bench_part long_padding_part = {
    .name = "stages",
    .key = "long_padding",
    .measure = bench_long_padding,
    .heading = "padding, documents of about 100 tokens     mean  highest  in groups of 4,096",
    .print_row = print_long_row};
