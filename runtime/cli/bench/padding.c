/* How much the document packings pad. */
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
