/* `riffle status`: where the run in a checkpoint folder stands. Rank 0 alone calls
 * riffle_folder_status, and this puts its report into words. */
#include "base/arithmetic.h"
#include "runtime/cli/command.h"
#include "runtime/cli/print_readers.h"
#include "runtime/cli/report.h"
#include "runtime/cli/units.h"

#include <stdio.h>
#include <string.h>

enum { CHANGES_PRINTED = 10, SHARES_PRINTED = 6 };

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    if (job->rank != 0)
        return RIFFLE_OK;
    char *text;
    TRY(riffle_folder_status(given->operands[0], &text, err));
    *report = json_loads(text, 0, NULL);
    riffle_state_free(text);
    const json_t *notices = json_object_get(*report, "notices");
    for (size_t i = 0; i < json_array_size(notices); i++)
        notice_to_stderr(json_string_value(json_array_get(notices, i)), NULL);
    return RIFFLE_OK;
}

static bool has(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value) && !json_is_false(value);
}

static bool is_text(const json_t *object, const char *key, const char *text) {
    return report_string(object, key) && strcmp(report_string(object, key), text) == 0;
}

static void print_job(const json_t *job) {
    if (has(job, "slurm_job"))
        printf("Slurm job %lld", report_integer(job, "slurm_job"));
    else
        fputs("The job", stdout);
    fputs(" began at ", stdout);
    report_print_text(report_string(job, "started"), 0);
    printf(" on %s. Rank 0 is process %lld on ",
           units_things(report_integer(job, "ranks"), "rank", "ranks").text,
           report_integer(job, "process"));
    report_print_text(report_string(job, "host"), 0);
    puts(".");
}

static void print_state(const json_t *report) {
    static const struct {
        const char *state, *before, *after;
    } sentences[] = {
        {"running", "The job is running, by its news of ", " ago."},
        {"silent", "The job has given no news for ",
         ". It was killed, or hangs, or has taken no batch since."},
        {"ended", "The stream came to its end ", " ago."},
        {"closed", "The job closed its loader ", " ago."},
        {"exited", "The job has exited without closing its loader. Its last news is ", " old."},
        {"failed", "The job failed ", " ago: "},
        {"unknown", "There is no news of a job, so this goes by the checkpoint of ", " ago."}};
    for (size_t i = 0; i < LENGTH_OF(sentences); i++)
        if (is_text(report, "state", sentences[i].state))
            printf("%s%s%s", sentences[i].before,
                   units_duration(report_number(report, "age_seconds")).text, sentences[i].after);
    report_print_text(report_string(report, "error"), 0);
    putchar('\n');
    if (has(report, "job"))
        print_job(json_object_get(report, "job"));
}

static void print_position(const json_t *report) {
    const long long since = report_integer(report, "batches_since_step");
    fputs("The run stands ", stdout);
    if (since > 0)
        printf("%s past", units_things(since, "batch", "batches").text);
    else
        fputs("at", stdout);
    printf(" step %s: sample %s, after %s tokens.\n",
           units_exact(report_integer(report, "step")).text,
           units_exact(report_integer(report, "position")).text,
           units_count(report_number(report, "tokens")).text);
    const json_t *save = json_object_get(report, "last_save");
    if (json_is_object(save))
        printf("A resume would begin at step %s, sample %s, which was saved %s ago.\n",
               units_exact(report_integer(save, "step")).text,
               units_exact(report_integer(save, "position")).text,
               units_duration(report_number(save, "age_seconds")).text);
    else
        puts("The folder holds no checkpoint to resume from.");
}

static void print_rates(const json_t *report) {
    if (!has(report, "tokens_per_second"))
        return;
    const json_t *readers = json_object_get(report, "readers");
    const json_t *longest = json_object_get(readers, "longest_wait");
    printf("In the %s up to that news it took %s tokens/s. Rank 0 waited for data %s of the time",
           units_duration(report_number(report, "rate_seconds")).text,
           units_count(report_number(report, "tokens_per_second")).text,
           units_share(report_number(report, "wait_share")).text);
    if (report_integer(longest, "rank") != 0) {
        printf(", and rank %lld on ", report_integer(longest, "rank"));
        report_print_text(report_string(longest, "host"), 0);
        printf(" the most, %s", units_share(report_number(longest, "wait_share")).text);
    }
    puts(".");
    const long long compared = report_integer(readers, "ranks_compared");
    if (compared < report_integer(json_object_get(report, "job"), "ranks"))
        printf("Only %s reported. All do if the trainer calls `sync`.\n",
               units_things(compared, "rank has", "ranks have").text);
}

/* Such as "at 5.1T, in 3 days". */
static figure describe_point(const json_t *object, const char *tokens, const char *seconds) {
    figure out = {"never"};
    const char *about = has(object, "is_estimate") ? "~" : "";
    if (has(object, seconds))
        snprintf(out.text, sizeof out.text, "at %s%.10s, in %.24s", about,
                 units_count(report_number(object, tokens)).text,
                 units_duration(report_number(object, seconds)).text);
    else if (has(object, tokens))
        snprintf(out.text, sizeof out.text, "at %s%.10s", about,
                 units_count(report_number(object, tokens)).text);
    return out;
}

static void print_sources(const json_t *report) {
    const json_t *sources = json_object_get(report, "sources"), *source;
    const int width = report_name_width(sources);
    printf("\n%-*s %9s %7s %7s %7s  %-24s %s\n", width, "source", "share now", "so far", "tokens",
           "epochs", "epoch ends", "runs out");
    size_t index;
    json_array_foreach(sources, index, source) {
        report_print_text(report_string(source, "name"), width);
        printf(" %9s %7s %7s %7.2f  ", units_share(report_number(source, "share")).text,
               units_share(report_number(source, "share_so_far")).text,
               units_count(report_number(source, "tokens_given")).text,
               report_number(source, "epochs_given"));
        if (has(source, "removed") || has(source, "has_run_out"))
            printf("%-24s %s\n", "", has(source, "removed") ? "was removed" : "has run out");
        else
            printf("%-24s %s\n",
                   describe_point(source, "epoch_ends_at_tokens", "epoch_ends_in_seconds").text,
                   describe_point(source, "runs_out_at_tokens", "runs_out_in_seconds").text);
    }
    const char *verb = has(report, "ends_with_error") ? "stops with an error" : "ends";
    if (!has(report, "ends_at_tokens"))
        puts("The stream is endless. \"at\" counts the whole run's tokens.");
    else if (report_integer(report, "ends_at_tokens") > report_integer(report, "tokens"))
        printf("The stream %s %s. \"at\" counts the whole run's tokens.\n", verb,
               describe_point(report, "ends_at_tokens", "ends_in_seconds").text);
}

static void print_shares(const json_t *shares) {
    const char *name;
    const json_t *share;
    size_t printed = 0;
    json_object_foreach((json_t *)shares, name, share) {
        if (printed == SHARES_PRINTED)
            break;
        fputs(printed++ ? ", " : "", stdout);
        report_print_text(name, 0);
        printf(" %s", units_share(json_number_value(share)).text);
    }
    if (json_object_size(shares) > printed)
        printf(" and %zu more", json_object_size(shares) - printed);
}

static void print_event(const json_t *line) {
    if (is_text(line, "event", "skip")) {
        printf("skip %s from sample %s",
               units_things(report_integer(line, "count"), "sample", "samples").text,
               units_exact(report_integer(line, "first")).text);
        return;
    }
    fputs(report_string(line, "event"), stdout);
    if (!has(line, "changes_stream"))
        return;
    fputs(is_text(line, "event", "resume") ? " with changes: " : ": ", stdout);
    if (has(line, "seq_len"))
        printf("seq_len %lld; ", report_integer(line, "seq_len"));
    print_shares(json_object_get(line, "shares"));
}

static figure count_or_dash(const json_t *object, const char *key) {
    figure out = {"-"};
    if (has(object, key))
        snprintf(out.text, sizeof out.text, "%lld", report_integer(object, key));
    return out;
}

static void print_changes(const json_t *report) {
    const json_t *changes = json_object_get(report, "changes");
    const size_t listed = json_array_size(changes), printed = min_u64(listed, CHANGES_PRINTED);
    if (printed == 0)
        return;
    printf("\n%-20s %9s %6s %14s  %s\n", "time", "Slurm job", "ranks", "at sample", "change");
    if (report_integer(report, "change_count") > (long long)printed)
        printf("(the journal has %s before these)\n",
               units_exact(report_integer(report, "change_count") - (long long)printed).text);
    for (size_t i = listed - printed; i < listed; i++) {
        const json_t *line = json_array_get(changes, i);
        printf("%-20s %9s %6s %14s  ", has(line, "time") ? report_string(line, "time") : "-",
               count_or_dash(line, "slurm_job").text, count_or_dash(line, "ranks").text,
               units_exact(report_integer(line, "position")).text);
        print_event(line);
        putchar('\n');
    }
}

static void print(const json_t *report) {
    print_state(report);
    print_position(report);
    print_rates(report);
    print_sources(report);
    print_readers(json_object_get(report, "readers"));
    print_changes(report);
}

static const char *const flags[] = {NULL};

const command status_command = {
    .syntax = {"status", "DIR", 1, 1, flags},
    .summary = "tell where the run in a checkpoint folder stands, live or ended",
    .details =
        "Gives the step and tokens, the rate, the trainer's wait, the slowest readers, what each\n"
        "source has given and when it will run out, and the changes so far. It reads the "
        "checkpoint\n"
        "folder DIR and the journal, and writes nothing, so a job may be running there.\n\n"
        "Examples:\n"
        "  riffle status ckpt\n"
        "  watch riffle status ckpt\n"
        "  riffle status ckpt --json\n",
    .run = run,
    .print = print};
