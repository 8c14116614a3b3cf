/* `riffle plan`: what a run would take from each source, from its start or from a checkpoint. Rank
 * 0 alone calls riffle_plan or riffle_plan_resume. */
#include "base/arithmetic.h"
#include "riffle_plan.h"
#include "runtime/cli/command.h"
#include "runtime/cli/report.h"
#include "runtime/cli/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static json_t *describe_sentences(const char *const *sentences, size_t count) {
    json_t *all = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(all, report_text(sentences[i]));
    return all;
}

static json_t *describe_cost(const riffle_carry_over_cost *cost) {
    return cost ? json_pack("{sI sI sf}", "longest_context", (json_int_t)cost->longest_context,
                            "tokens", (json_int_t)cost->tokens, "masked_share", cost->masked_share)
                : json_null();
}

static json_t *describe_outlook(const riffle_source_forecast *source) {
    return json_pack(
        "{sI sI sI sf sf so so sf sf sb sf sf sI so sf sf}", "samples", (json_int_t)source->samples,
        "samples_given", (json_int_t)source->samples_given, "tokens_given",
        (json_int_t)source->tokens_given, "share", source->share, "epochs_given",
        source->epochs_given, "first_epoch_ends_at_tokens",
        report_count((int64_t)source->first_epoch_ends_at_tokens), "runs_out_at_tokens",
        report_count((int64_t)source->runs_out_at_tokens), "padding_share", source->padding_share,
        "dropped_share", source->dropped_share, "is_estimate", source->is_estimate,
        "read_amplification", source->read_amplification, "epochs_at_start",
        source->epochs_at_start, "tokens_left_in_epoch", (json_int_t)source->tokens_left_in_epoch,
        "tokens_left", report_count((int64_t)source->tokens_left), "padding_share_in_epoch",
        source->padding_share_in_epoch, "masked_share_in_epoch", source->masked_share_in_epoch);
}

static json_t *describe_source(const riffle_source_forecast *source, bool is_refused) {
    json_t *all = json_pack("{ss ss sI sI sI ss so so}", "name", source->name, "packing",
                            source->packing, "files", (json_int_t)source->files, "tokens",
                            (json_int_t)source->tokens, "excluded_tokens",
                            (json_int_t)source->excluded_tokens, "read_by", source->read_by, "join",
                            describe_cost(source->join), "mask", describe_cost(source->mask));
    if (!is_refused)
        json_object_update_new(all, describe_outlook(source));
    return all;
}

static json_t *describe_resume(const riffle_resume_forecast *resume) {
    if (!resume)
        return json_null();
    return json_pack("{sI sI sI sI so so}", "step", (json_int_t)resume->step, "samples",
                     (json_int_t)resume->samples, "tokens", (json_int_t)resume->tokens, "seq_len",
                     (json_int_t)resume->seq_len, "notices",
                     describe_sentences(resume->notices, resume->notice_count), "refusals",
                     describe_sentences(resume->refusals, resume->refusal_count));
}

static json_t *describe_reads(const riffle_forecast *forecast) {
    return json_pack("{sI sI sf sf sf sf sf}", "cache_bytes", (json_int_t)forecast->cache_bytes,
                     "cache_bytes_for_all", (json_int_t)forecast->cache_bytes_for_all,
                     "cached_share", forecast->cached_share, "requests", forecast->requests,
                     "requests_without_cache", forecast->requests_without_cache, "read_bytes",
                     forecast->read_bytes, "read_bytes_without_cache",
                     forecast->read_bytes_without_cache);
}

/* A resume that is refused has no run, so the figures of one are left out. */
static json_t *describe(const riffle_forecast *forecast) {
    const bool is_refused = forecast->resume && forecast->resume->refusal_count > 0;
    json_t *sources = json_array();
    for (size_t s = 0; s < forecast->source_count; s++)
        json_array_append_new(sources, describe_source(forecast->sources[s], is_refused));
    if (is_refused)
        return json_pack("{so so}", "sources", sources, "resume",
                         describe_resume(forecast->resume));
    json_t *all = json_pack("{sI sI so sf ss sI sI so so so}", "tokens",
                            (json_int_t)forecast->tokens, "samples", (json_int_t)forecast->samples,
                            "ends_at_tokens", report_count((int64_t)forecast->ends_at_tokens),
                            "padding_share", forecast->padding_share, "engine", forecast->engine,
                            "replicas", (json_int_t)forecast->replicas, "memory_bytes",
                            (json_int_t)forecast->memory_bytes, "sources", sources, "warnings",
                            describe_sentences(forecast->warnings, forecast->warning_count),
                            "resume", describe_resume(forecast->resume));
    json_object_update_new(all, describe_reads(forecast));
    return all;
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if (!given->ckpt && given->step != NOT_GIVEN)
        return FAIL(err, RIFFLE_ERR_USAGE, "--step needs --ckpt DIR");
    if (job->rank != 0)
        return RIFFLE_OK;
    const uint64_t tokens = given_or(given->tokens, 0), replicas = given_or(given->replicas, 0);
    riffle_config *config;
    riffle_forecast *forecast = NULL;
    riffle_status status = arguments_load_config(given, &config, err);
    if (status == RIFFLE_OK)
        status = given->ckpt
                     ? riffle_plan_resume(config, given->ckpt, given_or(given->step, RIFFLE_NEWEST),
                                          tokens, replicas, &forecast, err)
                     : riffle_plan(config, tokens, replicas, &forecast, err);
    if (status == RIFFLE_OK)
        *report = describe(forecast);
    riffle_forecast_free(forecast);
    riffle_config_destroy(config);
    return status;
}

static const json_t *refusals_in(const json_t *report) {
    return json_object_get(json_object_get(report, "resume"), "refusals");
}

static riffle_status judge(const json_t *report, riffle_error *err) {
    const size_t count = json_array_size(refusals_in(report));
    if (count == 0)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "the resume would be refused, because of %zu source%s; the report says why", count,
                count == 1 ? "" : "s");
}

static void print_count(const json_t *object, const char *key, int width, const char *if_null) {
    const json_t *value = json_object_get(object, key);
    if (json_is_null(value))
        printf(" %*s", width, if_null);
    else
        printf(" %*.4g", width, json_number_value(value));
}

static void print_share(const json_t *object, const char *key) {
    printf(" %6.2f%%", 100 * report_number(object, key));
}

static void print_sentences(const char *title, const json_t *sentences) {
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        printf("%s%s: ", i ? "" : "\n", title);
        report_print_text(json_string_value(json_array_get(sentences, i)), 0);
        putchar('\n');
    }
}

static void print_remains(const json_t *sources) {
    printf("\n%-16s %9s %13s %7s %7s %11s\n", "at the save", "epochs", "left in epoch", "padding",
           "masked", "left in all");
    size_t index;
    const json_t *source;
    json_array_foreach(sources, index, source) {
        report_print_text(report_string(source, "name"), 16);
        print_count(source, "epochs_at_start", 9, "");
        print_count(source, "tokens_left_in_epoch", 13, "");
        print_share(source, "padding_share_in_epoch");
        print_share(source, "masked_share_in_epoch");
        print_count(source, "tokens_left", 11, "endless");
        putchar('\n');
    }
}

static void print_costs(const json_t *sources) {
    static const char *const choices[] = {"join", "mask"};
    size_t index, printed = 0;
    const json_t *source;
    json_array_foreach(sources, index, source) {
        for (int i = 0; i < 2 && json_is_object(json_object_get(source, "join")); i++) {
            const json_t *cost = json_object_get(source, choices[i]);
            if (printed++ == 0)
                printf("\n%-16s %-10s %15s %7s %10s\n", "rest of epoch", "carry_over",
                       "longest context", "masked", "tokens");
            report_print_text(report_string(source, "name"), 16);
            printf(" %-10s %15lld", choices[i], report_integer(cost, "longest_context"));
            print_share(cost, "masked_share");
            print_count(cost, "tokens", 10, "");
            putchar('\n');
        }
    }
}

static void print_reads(const json_t *report) {
    const double requests = report_number(report, "requests");
    const double without = report_number(report, "requests_without_cache");
    const double share = report_number(report, "cached_share");
    printf("Storage gets about %s requests, for %s.\n", units_count(requests).text,
           units_bytes(report_number(report, "read_bytes")).text);
    if (share > 0)
        printf("Caches of %s a rank hold %s of the corpus, and %s %s of %s requests.\n",
               units_bytes(report_number(report, "cache_bytes")).text, units_share(share).text,
               requests <= without ? "save" : "add", units_count(fabs(without - requests)).text,
               units_count(without).text);
    if (share < 1)
        printf("A `cache` with a `cache_size` of %" PRIu64 "Mi would hold all of the corpus.\n",
               ceil_div((uint64_t)report_integer(report, "cache_bytes_for_all"), MIB));
    putchar('\n');
}

static void print_run(const json_t *report) {
    printf("%lld tokens in %lld samples, %.2f%% of %s padding.\n"
           "With %lld replicas, the %s engine takes up to %.0f MB on a rank.\n",
           report_integer(report, "tokens"), report_integer(report, "samples"),
           100 * report_number(report, "padding_share"),
           json_is_object(json_object_get(report, "resume")) ? "those to come" : "them",
           report_integer(report, "replicas"), report_string(report, "engine"),
           report_number(report, "memory_bytes") / 1e6);
    print_reads(report);
    printf("%-16s %-10s %10s %10s %6s %9s %11s %7s %7s  %s\n", "source", "packing", "tokens",
           "given", "share", "epochs", "runs out at", "padding", "dropped", "reads");
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(report, "sources"), index, item) {
        report_print_text(report_string(item, "name"), 16);
        printf(" %-10s", report_string(item, "packing"));
        print_count(item, "tokens", 10, "");
        print_count(item, "tokens_given", 10, "");
        printf(" %5.1f%%", 100 * report_number(item, "share"));
        print_count(item, "epochs_given", 9, "");
        print_count(item, "runs_out_at_tokens", 11, "never");
        print_share(item, "padding_share");
        print_share(item, "dropped_share");
        printf("  %s%s\n", report_string(item, "read_by"),
               json_is_true(json_object_get(item, "is_estimate")) ? " (figures estimated)" : "");
        if (report_integer(item, "excluded_tokens") > 0)
            printf("  %lld of its tokens are excluded\n", report_integer(item, "excluded_tokens"));
    }
    print_sentences("warning", json_object_get(report, "warnings"));
}

static void print(const json_t *report) {
    const json_t *resume = json_object_get(report, "resume");
    const json_t *sources = json_object_get(report, "sources");
    const bool is_refused = json_array_size(refusals_in(report)) > 0;
    if (json_is_object(resume)) {
        printf("At step %lld the run has had %lld tokens in %lld samples, and `seq_len` is %lld.\n",
               report_integer(resume, "step"), report_integer(resume, "tokens"),
               report_integer(resume, "samples"), report_integer(resume, "seq_len"));
        print_sentences("notice", json_object_get(resume, "notices"));
        if (!is_refused)
            print_remains(sources);
        print_costs(sources);
        print_sentences("refused", refusals_in(report));
        if (!is_refused)
            fputs("\nIn all: ", stdout);
    }
    if (!is_refused)
        print_run(report);
}

static const char *const flags[] = {"tokens", "replicas", "ckpt", "step", "set", NULL};

const command plan_command = {
    .syntax = {"plan", "CONFIG", 1, 1, flags},
    .summary = "foresee a run or a resume: tokens and epochs by source, padding, memory",
    .details =
        "Works out what a run of --tokens would take from each source under the settings and\n"
        "their schedule. Without --tokens it takes the whole stream, or of an endless one as\n"
        "many tokens as the sources hold. The document packings are estimated from a few\n"
        "groups.\n\n"
        "With --ckpt it says what the settings would do to that saved run: what changes, what\n"
        "remains of each source, what `carry_over` costs, and what would be refused (exit status\n"
        "2). --tokens counts from the start of the run. It writes nothing.\n\n"
        "Examples:\n"
        "  riffle plan train.yaml --tokens 2T\n"
        "  riffle plan train.yaml --tokens 15T --replicas 2048 --set packing=best_fit\n"
        "  riffle plan train.yaml --ckpt ckpt --set seq_len=128Ki\n",
    .run = run,
    .print = print,
    .judge = judge};
