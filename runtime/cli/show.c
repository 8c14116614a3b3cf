/* `riffle show`: a sample, and where each piece came from. Rank 0 alone calls riffle_show. */
#include "runtime/cli/command.h"
#include "runtime/cli/open_replay.h"
#include "runtime/cli/report.h"

#include <stdio.h>

static json_t *list_ids(const int64_t *ids, int32_t count) {
    json_t *all = json_array();
    for (int32_t i = 0; all && i < count; i++) {
        if (json_array_append_new(all, json_integer(ids[i])) != 0) {
            json_decref(all);
            all = NULL;
        }
    }
    return all;
}

static json_t *describe_piece(const riffle_piece *piece) {
    const bool has_document = piece->document >= 0;
    return json_pack("{si si sb sb so so sI sI so}", "column", (int)piece->column, "count",
                     (int)piece->count, "added", !piece->file, "excluded", piece->excluded, "file",
                     report_text(piece->file), "document", report_count(piece->document), "token",
                     (json_int_t)piece->token, "file_token", (json_int_t)piece->file_token,
                     "document_token",
                     report_count(has_document ? (int64_t)piece->document_token : -1));
}

static json_t *describe(const riffle_sample *sample) {
    json_t *pieces = json_array();
    for (size_t i = 0; i < sample->piece_count; i++)
        json_array_append_new(pieces, describe_piece(sample->pieces[i]));
    return json_pack("{sI ss sI sb so so so so}", "sample", (json_int_t)sample->sample, "source",
                     sample->source, "epoch", (json_int_t)sample->epoch, "skipped", sample->skipped,
                     "pieces", pieces, "input_ids", list_ids(sample->input_ids, sample->seq_len),
                     "labels", list_ids(sample->labels, sample->seq_len), "position_ids",
                     list_ids(sample->position_ids, sample->seq_len));
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if (given->sample == NOT_GIVEN)
        return FAIL(err, RIFFLE_ERR_USAGE, "name the sample with --sample N");
    if (job->rank != 0)
        return RIFFLE_OK;
    riffle_loader *loader;
    riffle_sample *sample;
    TRY(open_replay(given, &loader, err));
    const riffle_status status = riffle_show(loader, given->sample, &sample, err);
    if (status == RIFFLE_OK)
        *report = describe(sample);
    riffle_sample_free(sample);
    riffle_close(loader);
    return status;
}

static void print_piece(const json_t *piece) {
    const long long column = report_integer(piece, "column"),
                    count = report_integer(piece, "count");
    const char *fate = json_is_true(json_object_get(piece, "excluded")) ? "; excluded" : "";
    if (json_is_true(json_object_get(piece, "added"))) {
        printf("  column %lld: added%s\n", column, fate);
        return;
    }
    printf("  columns %lld to %lld: from token %lld of the source, %lld of %s", column,
           column + count - 1, report_integer(piece, "token"), report_integer(piece, "file_token"),
           report_string(piece, "file"));
    if (json_is_integer(json_object_get(piece, "document")))
        printf(", %lld of document %lld", report_integer(piece, "document_token"),
               report_integer(piece, "document"));
    puts(fate);
}

static void print(const json_t *report) {
    printf("sample %lld: source %s, epoch %lld%s\n", report_integer(report, "sample"),
           report_string(report, "source"), report_integer(report, "epoch"),
           json_is_true(json_object_get(report, "skipped")) ? "; the run skipped it" : "");
    size_t index;
    const json_t *piece;
    json_array_foreach(json_object_get(report, "pieces"), index, piece) print_piece(piece);
    report_print_json("input_ids: ", json_object_get(report, "input_ids"));
    report_print_json("labels: ", json_object_get(report, "labels"));
}

static const char *const flags[] = {"sample", "ckpt", "journal", "set", NULL};

const command show_command = {
    .syntax = {"show", "CONFIG", 1, 1, flags},
    .summary = "print a sample, and where each piece came from",
    .details =
        "Prints a sample of the stream, with the file, document and offsets of each piece.\n"
        "With --ckpt or --journal it follows that run's changes. All numbers count from 0.\n\n"
        "Examples:\n"
        "  riffle show train.yaml --sample 17\n"
        "  riffle show train.yaml --sample 41574400 --ckpt ckpt --json\n",
    .run = run,
    .print = print};
