#include "runtime/settings/values.h"

#include "base/arithmetic.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { WORD_MAX = 64 };

/* k, M, G, T, P count in thousands; with an i, in 1024s. A final B is allowed, as in MiB.
 * Returns 0 for anything else. */
static uint64_t unit_factor(const char *unit) {
    static const char prefixes[] = "kmgtp";
    if (*unit == '\0')
        return 1;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit++)) : NULL;
    if (!prefix)
        return 0;
    const bool binary = *unit == 'i' || *unit == 'I';
    unit += binary;
    unit += *unit == 'b' || *unit == 'B';
    uint64_t factor = *unit == '\0';
    for (const char *step = prefixes; step <= prefix; step++)
        factor *= binary ? 1024 : 1000;
    return factor;
}

riffle_status value_count(const char *text, uint64_t min, uint64_t max, uint64_t *count,
                          riffle_error *err) {
    decimal number;
    const char *unit = decimal_parse(text, &number);
    const uint64_t factor = unit ? unit_factor(unit) : 0;
    bool exact = false;
    const uint64_t value = factor ? decimal_times(number, factor, &exact) : 0;
    if (exact && value >= min && value <= max) {
        *count = value;
        return RIFFLE_OK;
    }
    if (exact || value == UINT64_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`%.80s` is out of range; give a number from %" PRIu64 " to %" PRIu64, text,
                    min, max);
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "`%.80s` is not a count; give a whole number such as 4096, 1_000, 1e12, 64Mi or 2T",
                text);
}

riffle_status value_integer(const char *text, int64_t *value, riffle_error *err) {
    uint64_t size;
    if (value_count(text + (*text == '-'), 0, UINT32_MAX, &size, err) != RIFFLE_OK)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`%.80s` is not a whole number such as -1 or 0",
                    text);
    *value = *text == '-' ? -(int64_t)size : (int64_t)size;
    return RIFFLE_OK;
}

riffle_status value_decimal(const char *text, decimal *value, riffle_error *err) {
    decimal number;
    const char *rest = decimal_parse(text, &number);
    if (!rest || *rest != '\0')
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`%.80s` is not a number of 0 or more, such as 3, 0.25 or 1e-6", text);
    *value = number;
    return RIFFLE_OK;
}

static int index_of(const char *text, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

riffle_status value_choice(const char *text, const char *const *choices, int *choice,
                           riffle_error *err) {
    const int index = index_of(text, choices);
    if (index >= 0) {
        *choice = index;
        return RIFFLE_OK;
    }
    error_set(err, RIFFLE_ERR_SETTINGS, "`%.80s` is not supported; give ", text);
    for (int i = 0; choices[i]; i++)
        error_append(err, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    return RIFFLE_ERR_SETTINGS;
}

riffle_status value_flag(const char *text, int *flag, riffle_error *err) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    const int index = index_of(text, words);
    if (index < 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`%.80s` is neither true nor false", text);
    *flag = index % 2;
    return RIFFLE_OK;
}

static size_t edit_distance(const char *a, const char *b) {
    const size_t length = strlen(b);
    size_t row[WORD_MAX + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (strncasecmp(a, &b[j - 1], 1) != 0);
            diagonal = row[j];
            row[j] = min_u64(replaced, min_u64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void nearest_offer(nearest *self, const char *word) {
    const size_t typed = strlen(self->typed), length = strlen(word);
    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = edit_distance(self->typed, word);
    if (typed >= 3 && (strcasestr(self->typed, word) || strcasestr(word, self->typed)))
        distance = min_u64(distance, 2); /* so that `batch_size` suggests `batch` */
    if (distance <= max_u64(2, typed / 2) && (!self->word || distance < self->distance)) {
        self->word = word;
        self->distance = distance;
    }
}
