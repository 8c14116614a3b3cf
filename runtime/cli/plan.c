/* `riffle plan`: what a run would take from each source, with no token read. */
#include "io/checks/amplification.h"
#include "io/hdf5/mpi_io.h"
#include "runtime/cli/command.h"
#include "runtime/cli/open_replay.h"
#include "runtime/cli/report.h"
#include "runtime/settings/options.h"
#include "runtime/trace/forecast.h"

#include <stdio.h>
#include <stdlib.h>

/* Published scaling runs found up to about four epochs nearly as good as fresh data. */
#define EPOCHS_WITHOUT_WARNING 4.0

typedef struct planner {
    const catalog *catalog;
    forecast ahead;
    uint64_t replicas;
    bool is_collective;
    bool *is_shared; /* by source */
    json_t *warnings;
} planner;

static riffle_status find_shared(planner *self, riffle_error *err) {
    const corpus *corpus = &self->catalog->corpus;
    const bool uses_mpi_io = self->is_collective && self->catalog->job.mpi_io != MPI_IO_NEVER;
    mpi_io_files *shared;
    if (!(self->is_shared = calloc(corpus->sources.count, sizeof(bool))))
        return FAIL_MEMORY(err);
    TRY(mpi_io_choose(corpus, &shared, err));
    for (size_t i = 0; i < mpi_io_count(shared) && uses_mpi_io; i++)
        self->is_shared[corpus->files.items[mpi_io_file(shared, i)].source] = true;
    mpi_io_close(shared);
    return RIFFLE_OK;
}

static amplification amplification_for(const planner *self, uint32_t s) {
    const stream_source *source = &self->catalog->stream_sources[s];
    const uint64_t tokens = self->catalog->fingerprints[s].tokens.count;
    const uint64_t unit = source->packing == PACKING_CONCAT ? source->seq_len + 1
                                                            : ceil_div(tokens, source->range.count);
    const uint64_t request = source->order.mode == SHUFFLE_NONE ? tokens
                             : source->order.mode == SHUFFLE_BLOCKS
                                 ? unit * source->order.block_samples
                                 : min_u64(unit, source->seq_len + 1);
    return amplification_of(&self->catalog->corpus, s, request, source->seq_len);
}

static json_t *tokens_at(const planner *self, uint64_t position) {
    const uint64_t tokens = position * self->catalog->job.seq_len;
    return position == FORECAST_NEVER ? json_null() : json_integer((json_int_t)tokens);
}

static json_t *describe_source(planner *self, uint32_t s) {
    const catalog *catalog = self->catalog;
    const stream_source *source = &catalog->stream_sources[s];
    const source_forecast *ahead = &self->ahead.sources[s];
    const uint64_t tokens_given = ahead->given * source->seq_len;
    const double epochs = (double)ahead->given / (double)ahead->epoch_samples;
    const amplification reads = amplification_for(self, s);
    if (epochs > EPOCHS_WITHOUT_WARNING)
        json_array_append_new(
            self->warnings, json_sprintf("source `%s` would repeat: %.4g epochs; lower its weight, "
                                         "or cap it with `epochs`",
                                         source->name, epochs));
    if (reads.advice[0])
        json_array_append_new(self->warnings,
                              json_sprintf("source `%s`: %s", source->name, reads.advice));
    return json_pack("{ss ss sI sI sI sI sI sf sf so so sf sb ss sf}", "name", source->name,
                     "packing", packing_names[source->packing], "files",
                     (json_int_t)catalog->corpus.sources.items[s].file_count, "tokens",
                     (json_int_t)catalog->fingerprints[s].tokens.count, "samples",
                     (json_int_t)ahead->epoch_samples, "samples_given", (json_int_t)ahead->given,
                     "tokens_given", (json_int_t)tokens_given, "share",
                     (double)ahead->given / (double)max_u64(self->ahead.samples, 1), "epochs_given",
                     epochs, "first_epoch_ends_at_tokens", tokens_at(self, ahead->first_epoch_end),
                     "runs_out_at_tokens", tokens_at(self, ahead->exhausted_at), "padding_share",
                     ahead->padding_share, "is_estimate", ahead->is_estimate, "read_by",
                     self->is_shared[s] ? "collective" : "independent", "read_amplification",
                     reads.factor);
}

static json_t *describe(planner *self, uint64_t budget) {
    const forecast *ahead = &self->ahead;
    const job_settings *job = &self->catalog->job;
    json_t *sources = json_array();
    double padding = 0;
    for (uint32_t s = 0; s < self->catalog->spec.source_count; s++) {
        json_array_append_new(sources, describe_source(self, s));
        padding += ahead->sources[s].padding_share * (double)ahead->sources[s].given;
    }
    const uint64_t tokens = ahead->samples * job->seq_len;
    if (budget != NOT_GIVEN && tokens < budget)
        json_array_append_new(
            self->warnings,
            json_sprintf(
                "the stream %s at %llu tokens, short of the budget; raise `epochs`, or add "
                "a source",
                ahead->stop == STOP_EXHAUSTED ? "stops with an error" : "ends",
                (unsigned long long)tokens));
    const uint64_t members = self->is_collective ? min_u64(self->replicas, job->group_size) : 1;
    return json_pack("{sI sI so sf ss sI sI so sO}", "tokens", (json_int_t)tokens, "samples",
                     (json_int_t)ahead->samples, "ends_at_tokens", tokens_at(self, ahead->end),
                     "padding_share", padding / (double)max_u64(ahead->samples, 1), "engine",
                     self->is_collective ? "collective" : "direct", "replicas",
                     (json_int_t)self->replicas, "memory_bytes",
                     (json_int_t)engine_memory(self->catalog, members), "sources", sources,
                     "warnings", self->warnings);
}

static riffle_status plan(riffle_loader *loader, const arguments *given, bool is_collective,
                          json_t **report, riffle_error *err) {
    planner self = {.catalog = &loader->catalog,
                    .replicas = given_or(given->replicas, loader->catalog.job.group_size),
                    .is_collective = is_collective,
                    .warnings = json_array()};
    riffle_status status = forecast_make(&self.ahead, loader, given->tokens, err);
    if (status == RIFFLE_OK)
        status = find_shared(&self, err);
    if (status == RIFFLE_OK)
        *report = describe(&self, given->tokens);
    json_decref(self.warnings);
    free(self.is_shared);
    free(self.ahead.sources);
    return status;
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if (job->rank != 0)
        return RIFFLE_OK;
    riffle_config *config;
    riffle_loader *loader = NULL;
    riffle_status status = open_replay_load(given, &config, err);
    if (status == RIFFLE_OK)
        status = riffle_config_set(config, "journal", "null", err);
    if (status == RIFFLE_OK)
        status = riffle_config_set(config, "replay", "false", err);
    if (status == RIFFLE_OK)
        status = riffle_open(config, 0, 1, &loader, err);
    if (status == RIFFLE_OK)
        status = plan(loader, given, config->job.engine != ENGINE_DIRECT, report, err);
    riffle_close(loader);
    riffle_config_destroy(config);
    return status;
}

static void print_count(const json_t *object, const char *key, int width) {
    const json_t *value = json_object_get(object, key);
    if (json_is_null(value))
        printf(" %*s", width, "never");
    else
        printf(" %*.4g", width, json_number_value(value));
}

static void print(const json_t *report) {
    printf("%lld tokens in %lld samples, %.2f%% of them padding.\n"
           "With %lld replicas, the %s engine takes up to %.0f MB on a rank.\n\n",
           report_integer(report, "tokens"), report_integer(report, "samples"),
           100 * report_number(report, "padding_share"), report_integer(report, "replicas"),
           report_string(report, "engine"), report_number(report, "memory_bytes") / 1e6);
    printf("%-16s %-10s %10s %10s %6s %9s %11s %7s  %s\n", "source", "packing", "tokens", "given",
           "share", "epochs", "runs out at", "padding", "reads");
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(report, "sources"), index, item) {
        printf("%-16s %-10s", report_string(item, "name"), report_string(item, "packing"));
        print_count(item, "tokens", 10);
        print_count(item, "tokens_given", 10);
        printf(" %5.1f%%", 100 * report_number(item, "share"));
        print_count(item, "epochs_given", 9);
        print_count(item, "runs_out_at_tokens", 11);
        printf(" %6.2f%%  %s%s\n", 100 * report_number(item, "padding_share"),
               report_string(item, "read_by"),
               json_is_true(json_object_get(item, "is_estimate")) ? " (figures estimated)" : "");
    }
    json_array_foreach(json_object_get(report, "warnings"), index, item)
        printf("%swarning: %s\n", index ? "" : "\n", json_string_value(item));
}

static const char *const flags[] = {"tokens", "replicas", "set", NULL};

const command plan_command = {
    .syntax = {"plan", "CONFIG", 1, 1, flags},
    .summary = "foresee a run: tokens and epochs by source, padding, memory",
    .details =
        "Works out what a run of --tokens would take from each source under the settings and\n"
        "their schedule. Without --tokens it takes the whole stream, or of an endless one as\n"
        "many tokens as the sources hold. The document packings are estimated from a few\n"
        "groups.\n\n"
        "Examples:\n"
        "  riffle plan train.yaml --tokens 2T\n"
        "  riffle plan train.yaml --tokens 15T --replicas 2048 --set packing=best_fit\n",
    .run = run,
    .print = print};
