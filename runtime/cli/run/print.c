/* Puts the report of `riffle run` into words. */
#include "runtime/cli/print_readers.h"
#include "runtime/cli/report.h"
#include "runtime/cli/run/report.h"
#include "runtime/cli/units.h"

#include <stdio.h>
#include <string.h>

static void print_delivery(const json_t *report) {
    printf("Delivered %s tokens in %s, with %s labels and %s padding.\n",
           units_count(report_number(report, "tokens")).text,
           units_things(report_integer(report, "samples"), "sample", "samples").text,
           units_count(report_number(report, "labels")).text,
           units_share(report_number(report, "padding_share")).text);
    printf("That took %s, at %s tokens/s, on %s (%s, %s engine%s).\n",
           units_duration(report_number(report, "seconds")).text,
           units_count(report_number(report, "tokens_per_second")).text,
           units_things(report_integer(report, "ranks"), "rank", "ranks").text,
           units_things(report_integer(report, "replicas"), "replica", "replicas").text,
           report_string(report, "engine"),
           strcmp(report_string(report, "device"), "cuda") == 0 ? ", to the GPU" : "");
    if (report_integer(report, "excluded_tokens") > 0)
        printf("%s of those tokens are excluded.\n",
               units_count(report_number(report, "excluded_tokens")).text);
    if (report_integer(report, "unlabelled_documents") > 0)
        printf("Dropped for having no label: %s.\n",
               units_things(report_integer(report, "unlabelled_documents"), "document", "documents")
                   .text);
}

static void print_position(const json_t *report) {
    fputs("The run ", stdout);
    if (json_is_integer(json_object_get(report, "resumed_step")))
        printf("resumed from step %s, and ",
               units_exact(report_integer(report, "resumed_step")).text);
    printf("stands at step %s: sample %s, after %s tokens.\n",
           units_exact(report_integer(report, "step")).text,
           units_exact(report_integer(report, "position")).text,
           units_count(report_number(report, "run_tokens")).text);
    if (json_is_true(json_object_get(report, "ended")))
        puts("The stream has ended.");
    if (json_is_true(json_object_get(report, "signalled")))
        puts("It stopped on a signal.");
}

static void print_costs(const json_t *report) {
    printf("\nThe trainer waited %s for data, %s of the time%s.\n",
           units_duration(report_number(report, "wait_seconds")).text,
           units_share(report_number(report, "wait_share")).text,
           report_integer(report, "ranks") > 1 ? ", on the rank that waited most" : "");
    printf("One batch waited %s at the median, and %s at the 99th percentile.\n",
           units_duration(report_number(report, "wait_median_seconds")).text,
           units_duration(report_number(report, "wait_p99_seconds")).text);
    printf("Riffle read %s at %s/s, with %s, and a rank took up to %s of memory.\n",
           units_bytes(report_number(report, "bytes_read")).text,
           units_bytes(report_number(report, "read_bytes_per_second")).text,
           units_things(report_integer(report, "read_retries"), "retry", "retries").text,
           units_bytes(report_number(report, "peak_memory_bytes")).text);
    if (report_integer(report, "cached_bytes") > 0)
        printf("The caches hold %s.\n", units_bytes(report_number(report, "cached_bytes")).text);
    printf("Opening took %s", units_duration(report_number(report, "open_seconds")).text);
    if (json_is_integer(json_object_get(report, "resumed_step")))
        printf(", restoring %s", units_duration(report_number(report, "restore_seconds")).text);
    if (report_number(report, "save_seconds") > 0)
        printf(", and the last save %s",
               units_duration(report_number(report, "save_seconds")).text);
    puts(".");
}

static void print_sources(const json_t *sources) {
    const int width = report_name_width(sources);
    printf("\n%-*s %9s %14s %7s %7s  %s\n", width, "source", "share now", "samples", "tokens",
           "epochs", "reads");
    size_t index;
    const json_t *source;
    json_array_foreach(sources, index, source) {
        report_print_text(report_string(source, "name"), width);
        printf(" %9s %14s %7s %7.2f  %s\n", units_share(report_number(source, "share")).text,
               units_exact(report_integer(source, "samples_given")).text,
               units_count(report_number(source, "tokens_given")).text,
               report_number(source, "epochs_given"), report_string(source, "read_by"));
    }
}

void run_report_print(const json_t *report) {
    print_delivery(report);
    print_position(report);
    print_costs(report);
    print_sources(json_object_get(report, "sources"));
    print_readers(json_object_get(report, "readers"));
    if (report_string(report, "digest"))
        printf("\ndigest: %s\n", report_string(report, "digest"));
}
