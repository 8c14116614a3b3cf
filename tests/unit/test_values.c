/* How the text of a setting becomes a number. */
#include "base/arithmetic.h"
#include "runtime/settings/values.h"
#include "tests/support/workspace.h"

Test(values, counts_in_every_spelling) {
    static const struct {
        const char *text;
        uint64_t value;
    } cases[] = {{"4096", 4096},
                 {"1e12", 1000000000000},
                 {"1_000", 1000},
                 {"64Mi", 64 << 20},
                 {"64MiB", 64 << 20},
                 {"2T", 2000000000000},
                 {"1.5k", 1500},
                 {"2.5E+3", 2500},
                 {"4096.0", 4096},
                 {"0", 0},
                 {"18446744073709551615", UINT64_MAX}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        uint64_t count;
        MUST(value_count(cases[i].text, 0, UINT64_MAX, &count, &problem));
        cr_assert_eq(count, cases[i].value, "%s", cases[i].text);
    }
}

Test(values, what_is_no_count_is_refused) {
    static const char *const texts[] = {"",    "-1",   "1.5",   "4096x",
                                        "1e",  "1__0", "0x10",  "1,000",
                                        "nan", "1e-1", "1e999", "18446744073709551616",
                                        "1 2"};
    for (size_t i = 0; i < LENGTH_OF(texts); i++) {
        uint64_t count = 77;
        MUST_FAIL(value_count(texts[i], 0, UINT64_MAX, &count, &problem), RIFFLE_ERR_SETTINGS,
                  texts[i]);
        cr_assert_eq(count, 77);
    }
}

Test(values, decimals_are_exact_where_doubles_are_not) {
    decimal value;
    MUST(value_decimal("0.29", &value, &problem));
    cr_assert_eq(decimal_times(value, 100, NULL), 29);
    MUST(value_decimal("0.99", &value, &problem));
    cr_assert_eq(decimal_times(value, 1000000000000000001, NULL), 990000000000000000);
}

Test(values, a_positive_weight_never_becomes_zero) {
    decimal values[3];
    uint64_t weights[3];
    MUST(value_decimal("1e30", &values[0], &problem));
    MUST(value_decimal("1e-30", &values[1], &problem));
    MUST(value_decimal("0", &values[2], &problem));
    decimal_to_weights(values, 3, weights);
    cr_assert(weights[0] > 1000000000 && weights[0] <= COUNT_MAX && weights[1] == 1 &&
              weights[2] == 0);
}
