/* `riffle plan`: what a run would take from each source. Rank 0 alone calls riffle_plan. */
#include "riffle_plan.h"
#include "runtime/cli/command.h"
#include "runtime/cli/report.h"

#include <stdio.h>

static json_t *describe_source(const riffle_source_forecast *source) {
    return json_pack(
        "{ss ss sI sI sI sI sI sf sf so so sf sb ss sf sI}", "name", source->name, "packing",
        source->packing, "files", (json_int_t)source->files, "tokens", (json_int_t)source->tokens,
        "samples", (json_int_t)source->samples, "samples_given", (json_int_t)source->samples_given,
        "tokens_given", (json_int_t)source->tokens_given, "share", source->share, "epochs_given",
        source->epochs_given, "first_epoch_ends_at_tokens",
        report_count((int64_t)source->first_epoch_ends_at_tokens), "runs_out_at_tokens",
        report_count((int64_t)source->runs_out_at_tokens), "padding_share", source->padding_share,
        "is_estimate", source->is_estimate, "read_by", source->read_by, "read_amplification",
        source->read_amplification, "excluded_tokens", (json_int_t)source->excluded_tokens);
}

static json_t *describe(const riffle_forecast *forecast) {
    json_t *sources = json_array(), *warnings = json_array();
    for (size_t s = 0; s < forecast->source_count; s++)
        json_array_append_new(sources, describe_source(forecast->sources[s]));
    for (size_t i = 0; i < forecast->warning_count; i++)
        json_array_append_new(warnings, json_string(forecast->warnings[i]));
    return json_pack("{sI sI so sf ss sI sI so so}", "tokens", (json_int_t)forecast->tokens,
                     "samples", (json_int_t)forecast->samples, "ends_at_tokens",
                     report_count((int64_t)forecast->ends_at_tokens), "padding_share",
                     forecast->padding_share, "engine", forecast->engine, "replicas",
                     (json_int_t)forecast->replicas, "memory_bytes",
                     (json_int_t)forecast->memory_bytes, "sources", sources, "warnings", warnings);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if (job->rank != 0)
        return RIFFLE_OK;
    riffle_config *config;
    riffle_forecast *forecast = NULL;
    riffle_status status = arguments_load_config(given, &config, err);
    if (status == RIFFLE_OK)
        status = riffle_plan(config, given_or(given->tokens, 0), given_or(given->replicas, 0),
                             &forecast, err);
    if (status == RIFFLE_OK)
        *report = describe(forecast);
    riffle_forecast_free(forecast);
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
        if (report_integer(item, "excluded_tokens") > 0)
            printf("  %lld of its tokens are excluded\n", report_integer(item, "excluded_tokens"));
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
