#include "shuffle/decimal.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { EXPONENT_MAX = 400, LENGTH_MAX = 400, DIGITS_MAX = 20 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static const char *parse_digits(const char *text, bool fraction, decimal *value) {
    const char *start = text;
    for (; is_digit(*text) || (*text == '_' && text > start && is_digit(text[1])); text++) {
        if (*text == '_')
            continue;
        const uint128 grown = (uint128)value->digits * 10 + (unsigned)(*text - '0');
        if (grown <= UINT64_MAX && !value->rounded) {
            value->digits = (uint64_t)grown;
            value->exponent -= fraction;
        } else {
            value->rounded |= *text != '0';
            value->exponent += !fraction;
        }
    }
    return text;
}

static const char *parse_exponent(const char *text, decimal *value) {
    if (*text != 'e' && *text != 'E')
        return text;
    const int sign = text[1] == '-' ? -1 : 1;
    const char *digit = text + 1 + (text[1] == '-' || text[1] == '+');
    if (!is_digit(*digit))
        return text;
    int exponent = 0;
    for (; is_digit(*digit); digit++) {
        exponent = exponent * 10 + (*digit - '0');
        if (exponent > EXPONENT_MAX)
            return NULL;
    }
    value->exponent += sign * exponent;
    return digit;
}

const char *decimal_parse(const char *text, decimal *out) {
    text += *text == '+';
    if (!is_digit(text[*text == '.']) || strlen(text) > LENGTH_MAX)
        return NULL;
    decimal value = {0};
    text = parse_digits(text, false, &value);
    if (*text == '.')
        text = parse_digits(text + 1, true, &value);
    text = parse_exponent(text, &value);
    for (; value.digits != 0 && value.digits % 10 == 0; value.exponent++)
        value.digits /= 10;
    *out = value.digits == 0 ? (decimal){0} : value;
    return text;
}

decimal decimal_of_double(double value) {
    char printed[DECIMAL_TEXT_SIZE], plain[DECIMAL_TEXT_SIZE];
    snprintf(printed, sizeof printed, "%.14e", value == 0 ? 0 : value);
    /* The locale may have printed a comma, so the decimal point is put in again. */
    snprintf(plain, sizeof plain, "%c.%s", printed[0],
             printed + 1 + strcspn(printed + 1, "0123456789"));
    decimal parsed = {0};
    decimal_parse(plain, &parsed);
    return parsed;
}

void decimal_format(decimal value, char text[DECIMAL_TEXT_SIZE]) {
    static const char zeros[] = "00000000000000000000";
    char digits[DIGITS_MAX + 1];
    const int whole = snprintf(digits, sizeof digits, "%" PRIu64, value.digits) + value.exponent;
    if (value.exponent > DIGITS_MAX || whole < -DIGITS_MAX)
        snprintf(text, DECIMAL_TEXT_SIZE, "%se%d", digits, value.exponent);
    else if (value.exponent >= 0)
        snprintf(text, DECIMAL_TEXT_SIZE, "%s%.*s", digits, value.exponent, zeros);
    else if (whole > 0)
        snprintf(text, DECIMAL_TEXT_SIZE, "%.*s.%s", whole, digits, digits + whole);
    else
        snprintf(text, DECIMAL_TEXT_SIZE, "0.%.*s%s", -whole, zeros, digits);
}

/* floor(value * 10^exponent). Once a value has passed 64 bits it is not multiplied further, since
 * callers only need to know that it is too large. */
static uint128 shift(uint128 value, int exponent, bool *exact) {
    for (; exponent > 0 && value != 0 && value <= UINT64_MAX; exponent--)
        value *= 10;
    for (; exponent < 0 && value != 0; exponent++) {
        *exact &= value % 10 == 0;
        value /= 10;
    }
    return value;
}

int decimal_compare(decimal a, decimal b) {
    const int lowest = a.exponent < b.exponent ? a.exponent : b.exponent;
    bool exact = true;
    const uint128 x = shift(a.digits, a.exponent - lowest, &exact);
    const uint128 y = shift(b.digits, b.exponent - lowest, &exact);
    return (x > y) - (x < y);
}

uint64_t decimal_times(decimal value, uint64_t factor, bool *exact) {
    bool whole = !value.rounded;
    const uint128 product = shift((uint128)value.digits * factor, value.exponent, &whole);
    if (exact)
        *exact = whole && product <= UINT64_MAX;
    return saturate(product);
}

/* Writes each value as a multiple of 10^unit. Returns false if their sum is too large. */
static bool count_in_units(const decimal *values, size_t count, int unit, uint64_t *weights) {
    uint128 sum = 0;
    for (size_t i = 0; i < count && sum <= COUNT_MAX; i++) {
        decimal scaled = values[i];
        scaled.exponent -= unit;
        weights[i] = max_u64(decimal_times(scaled, 1, NULL), scaled.digits != 0);
        sum += weights[i];
    }
    return sum <= COUNT_MAX;
}

void decimal_to_weights(const decimal *values, size_t count, uint64_t *weights) {
    int unit = INT_MAX / 2;
    for (size_t i = 0; i < count; i++)
        if (values[i].digits != 0 && values[i].exponent < unit)
            unit = values[i].exponent;
    while (!count_in_units(values, count, unit, weights))
        unit++;
}
