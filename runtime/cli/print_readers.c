#include "runtime/cli/print_readers.h"

#include "runtime/cli/report.h"
#include "runtime/cli/units.h"

#include <stdio.h>

static void print_reader(const char *title, const json_t *reader) {
    printf("%-16s %7s %10s/s %7s  ", title, units_share(report_number(reader, "read_share")).text,
           units_bytes(report_number(reader, "read_bytes_per_second")).text,
           units_share(report_number(reader, "wait_share")).text);
    report_print_text(report_string(reader, "host"), 0);
    putchar('\n');
}

void print_readers(const json_t *readers) {
    const json_t *slowest = json_object_get(readers, "slowest");
    const long long count = report_integer(readers, "count");
    if (count < 2 || report_number(json_array_get(slowest, 0), "read_share") <= 0)
        return;
    printf("\n%-16s %7s %12s %7s  %s\n", "slowest readers", "reading", "at", "waiting", "host");
    char title[48];
    for (size_t i = 0; i < json_array_size(slowest); i++) {
        const json_t *reader = json_array_get(slowest, i);
        snprintf(title, sizeof title, "rank %lld", report_integer(reader, "rank"));
        print_reader(title, reader);
    }
    snprintf(title, sizeof title, "median of %lld", count);
    if ((size_t)count > json_array_size(slowest))
        print_reader(title, json_object_get(readers, "median"));
}
