#include "runtime/cli/units.h"

#include "base/arithmetic.h"

#include <stdio.h>
#include <string.h>

/* With one decimal below 100, unless that is 0. */
static figure rounded(double value, const char *gap, const char *unit) {
    figure out;
    const int length =
        snprintf(out.text, sizeof out.text / 2, value < 99.95 ? "%.1f" : "%.0f", value);
    if (length > 2 && length < (int)sizeof out.text / 2 && strcmp(out.text + length - 2, ".0") == 0)
        out.text[length - 2] = '\0';
    snprintf(out.text + strlen(out.text), sizeof out.text / 2, "%s%s", gap, unit);
    return out;
}

static figure in_thousands(double value, const char *gap, const char *const units[7]) {
    size_t unit = 0;
    for (; unit < 6 && value >= 999.5; unit++)
        value /= 1000;
    return rounded(value, gap, units[unit]);
}

figure units_count(double count) {
    return in_thousands(count, "", (const char *const[]){"", "k", "M", "G", "T", "P", "E"});
}

figure units_bytes(double bytes) {
    return in_thousands(bytes, " ", (const char *const[]){"B", "kB", "MB", "GB", "TB", "PB", "EB"});
}

figure units_exact(long long count) {
    figure out = {""};
    char digits[24], *end = out.text;
    const int length = snprintf(digits, sizeof digits, "%lld", count);
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0 && digits[i - 1] != '-')
            *end++ = ',';
        *end++ = digits[i];
    }
    return out;
}

figure units_things(long long count, const char *singular, const char *plural) {
    figure out = units_exact(count);
    const size_t length = strlen(out.text);
    snprintf(out.text + length, sizeof out.text - length, " %s", count == 1 ? singular : plural);
    return out;
}

figure units_duration(double seconds) {
    static const struct {
        double below, length;
        const char *name;
    } units[] = {{0.9995e-3, 1e-6, "us"}, {0.9995, 1e-3, "ms"},   {100, 1, "s"},
                 {100 * 60, 60, "min"},   {48 * 3600, 3600, "h"}, {730 * 86400, 86400, "days"}};
    for (size_t i = 0; i < LENGTH_OF(units) && seconds > 0; i++)
        if (seconds < units[i].below)
            return rounded(seconds / units[i].length, " ", units[i].name);
    return seconds > 0 ? rounded(seconds / (365.25 * 86400), " ", "years") : (figure){"0 s"};
}

figure units_share(double share) {
    return share > 0 && share < 0.0005 ? (figure){"<0.1%"} : rounded(100 * share, "", "%");
}
