/* `riffle locate`: the samples that hold a token or a document. Rank 0 alone calls
 * riffle_locate. */
#include "runtime/cli/command.h"
#include "runtime/cli/open_replay.h"
#include "runtime/cli/report.h"

#include <stdio.h>
#include <string.h>

static json_t *describe(const riffle_query *query, const riffle_hits *hits) {
    json_t *all = json_array();
    for (const riffle_hit *hit = hits->items; hit < hits->items + hits->count; hit++)
        json_array_append_new(all, json_pack("{sI sI si sb sI}", "sample", (json_int_t)hit->sample,
                                             "epoch", (json_int_t)hit->epoch, "column",
                                             (int)hit->column, "skipped", hit->skipped, "excluded",
                                             (json_int_t)hits->excluded[hit - hits->items]));
    return json_pack("{ss so so so sb sb}", "source", query->source, "token",
                     report_count(query->token), "document", report_count(query->document),
                     "samples", all, "complete", hits->complete, "held_out", hits->held_out);
}

/* A replay lists a source once for each form that it had in the run, so this goes by names. */
static riffle_status name_only_source(riffle_loader *loader, const char **name, riffle_error *err) {
    riffle_info info = RIFFLE_INFO_INIT;
    TRY(riffle_get_info(loader, &info, err));
    for (int32_t s = 0; s < info.source_count; s++) {
        riffle_source_info source = RIFFLE_SOURCE_INFO_INIT;
        TRY(riffle_get_source(loader, s, &source, err));
        if (*name && strcmp(*name, source.name) != 0)
            return FAIL(err, RIFFLE_ERR_USAGE, "there are several sources; name one with --source");
        *name = source.name;
    }
    return RIFFLE_OK;
}

static riffle_status locate(riffle_loader *loader, const arguments *given, json_t **report,
                            riffle_error *err) {
    const char *source = given->source;
    if (!source)
        TRY(name_only_source(loader, &source, err));
    const riffle_query query = {.size = sizeof query,
                                .source = source,
                                .token = (int64_t)given->token,
                                .document = (int64_t)given->document,
                                .end = given_or(given->samples, 0)};
    riffle_hits *hits;
    TRY(riffle_locate(loader, &query, &hits, err));
    *report = describe(&query, hits);
    riffle_hits_free(hits);
    return RIFFLE_OK;
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if ((given->token == NOT_GIVEN) == (given->document == NOT_GIVEN))
        return FAIL(err, RIFFLE_ERR_USAGE, "give either --token T or --document D");
    if (given->samples == 0)
        return FAIL(err, RIFFLE_ERR_USAGE, "--samples 0 leaves nothing to search; give 1 or more");
    if (job->rank != 0)
        return RIFFLE_OK;
    riffle_loader *loader;
    TRY(open_replay(given, &loader, err));
    const riffle_status status = locate(loader, given, report, err);
    riffle_close(loader);
    return status;
}

static void print(const json_t *report) {
    size_t index;
    const json_t *hit;
    json_array_foreach(json_object_get(report, "samples"), index, hit) {
        printf("sample %lld, column %lld, epoch %lld%s", report_integer(hit, "sample"),
               report_integer(hit, "column"), report_integer(hit, "epoch"),
               json_is_true(json_object_get(hit, "skipped")) ? "; the run skipped it" : "");
        if (report_integer(hit, "excluded") > 0)
            printf("; excluded tokens: %lld", report_integer(hit, "excluded"));
        putchar('\n');
    }
    if (index == 0)
        puts("No sample holds it.");
    if (json_is_true(json_object_get(report, "held_out")))
        puts("It is held out: the source's `holdout` keeps it, or some of it, from training.");
    if (json_is_false(json_object_get(report, "complete")))
        puts("Later epochs were not searched; say how far to look with --samples N.");
}

static const char *const flags[] = {"source", "token",   "document", "samples",
                                    "ckpt",   "journal", "set",      NULL};

const command locate_command = {
    .syntax = {"locate", "CONFIG", 1, 1, flags},
    .summary = "find the samples that hold a token or a document",
    .details = "Lists the samples of the stream that hold a token, or any token of a document.\n"
               "Both count from 0 through the whole source, as `riffle show` gives them. Without\n"
               "--samples it searches up to 16 epochs. With --ckpt or --journal it follows that\n"
               "run's changes.\n\n"
               "Examples:\n"
               "  riffle locate train.yaml --source web --token 123456789\n"
               "  riffle locate train.yaml --source code --document 42 --ckpt ckpt --samples 1e8\n",
    .run = run,
    .print = print};
