#include "runtime/cli/report.h"

#include "base/arithmetic.h"
#include "base/json_text.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *report_text(const char *text) {
    return text && *text ? json_of_text(text) : json_null();
}

json_t *report_count(int64_t count) {
    return count < 0 ? json_null() : json_integer(count);
}

double report_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

long long report_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

const char *report_string(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static bool begins_character(char byte) {
    return ((unsigned char)byte & 0xc0) != 0x80;
}

void report_print_text(const char *text, int width) {
    for (const unsigned char *c = (const unsigned char *)text; c && *c; c++) {
        const bool is_high_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        putchar(*c < ' ' || *c == 0x7f || is_high_control ? '?' : *c);
        width -= begins_character((char)*c);
        c += is_high_control;
    }
    printf("%*s", width > 0 ? width : 0, "");
}

int report_name_width(const json_t *rows) {
    enum { NARROWEST = 16, WIDEST = 40 };
    uint64_t longest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        uint64_t length = 0;
        for (const char *c = report_string(json_array_get(rows, i), "name"); c && *c; c++)
            length += begins_character(*c);
        longest = max_u64(longest, length);
    }
    return (int)clamp_u64(longest, NARROWEST, WIDEST);
}

void report_print_json(const char *title, const json_t *value) {
    fputs(title, stdout);
    json_dumpf(value, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
}

void report_print_members(const json_t *object) {
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        const int padding = 22 - (int)strlen(key);
        if (json_is_integer(value))
            printf("%s:%*s %lld\n", key, padding, "", json_integer_value(value));
        else if (json_is_real(value))
            printf("%s:%*s %.4g\n", key, padding, "", json_real_value(value));
        else if (json_is_string(value))
            printf("%s:%*s %s\n", key, padding, "", json_string_value(value));
    }
}

/* Not getrusage, whose figure includes what the launcher held before it started this program. */
uint64_t report_peak_memory(void) {
    static const char label[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "re");
    uint64_t kibibytes = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, label, strlen(label)) == 0)
            kibibytes = strtoull(line + strlen(label), NULL, 10);
    if (status)
        fclose(status);
    return kibibytes * KIB;
}
