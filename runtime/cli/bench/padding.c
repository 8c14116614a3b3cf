/* How much the document packings pad. */
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/report.h"

#include <stdio.h>

enum { PADDED_DOCUMENTS = 100000 };

typedef struct given_documents {
    uint64_t count;
    span spans[PADDED_DOCUMENTS];
} given_documents;

static uint64_t repeated_length(const void *context, uint64_t document) {
    const given_documents *given = context;
    return given->spans[document % given->count].count;
}

static riffle_status stream_an_epoch(trainer *trainer, double *share, riffle_error *err) {
    riffle_status status;
    while ((status = trainer_next(trainer, err)) == RIFFLE_OK)
        continue;
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    TRY(status == RIFFLE_END ? riffle_stats(trainer->loader, &statistics, err) : status);
    *share = (double)statistics.padding_tokens / (double)statistics.tokens;
    return RIFFLE_OK;
}

static riffle_status measure_padding(bench *self, riffle_config *config, const char *packing,
                                     double *share, riffle_error *err) {
    TRY(riffle_config_set(config, "packing", packing, err));
    TRY(riffle_config_set(config, "epochs", "1", err));
    TRY(riffle_config_set(config, "batch", "1", err)); /* so that no row is filler */
    TRY(riffle_config_set(config, "engine", "direct", err));
    trainer trainer;
    riffle_status status = trainer_open(&trainer, self->job, self->self_comm, config, false, err);
    if (status == RIFFLE_OK)
        status = stream_an_epoch(&trainer, share, err);
    return trainer_close(&trainer, status, err);
}

riffle_status bench_padding(bench *self, riffle_error *err) {
    static given_documents given = {PADDED_DOCUMENTS, {{0}}};
    const char *sample = self->given->documents;
    if (sample)
        TRY(bench_read_documents(self, sample, given.spans, &given.count, err));
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/padding.h5", self->folder));
    const bench_lengths lengths = {PADDED_DOCUMENTS,
                                   sample ? repeated_length : bench_document_length, &given};
    TRY(bench_generate_documents(path, &lengths, true, err));
    riffle_config *config = NULL;
    double joined = 0, fitted = 0;
    riffle_status status = bench_settings(self, path, &config, err);
    if (status == RIFFLE_OK)
        status = measure_padding(self, config, "documents", &joined, err);
    if (status == RIFFLE_OK)
        status = measure_padding(self, config, "best_fit", &fitted, err);
    riffle_config_destroy(config);
    TRY(status);
    return bench_add(self, "padding",
                     json_pack("{so sf sf}", "lengths_from", report_text(sample), "documents",
                               joined, "best_fit", fitted),
                     err);
}

void bench_print_padding(const json_t *report) {
    const json_t *padding = json_object_get(report, "padding");
    const char *from = report_string(padding, "lengths_from");
    printf("padding over 100,000 documents (%s): documents %.3f%%, best_fit %.3f%%\n",
           from ? from : "generated lengths", 100 * report_number(padding, "documents"),
           100 * report_number(padding, "best_fit"));
}
