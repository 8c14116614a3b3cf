/* The permutation behind the shuffle is a bijection, and looks random. */
#include "shuffle/feistel.h"
#include "tests/support/workspace.h"

#include <math.h>
#include <stdlib.h>

static void check_bijection(uint64_t size) {
    feistel permutation;
    feistel_init(&permutation, size, size * 31);
    bool *hit = calloc(size, sizeof *hit);
    uint64_t faults = 0;
    for (uint64_t i = 0; i < size; i++) {
        const uint64_t value = feistel_forward(&permutation, i);
        faults += value >= size || hit[value] || feistel_inverse(&permutation, value) != i;
        hit[value % size] = true;
    }
    free(hit);
    cr_assert_eq(faults, 0, "size %lu", size);
}

Test(feistel, is_a_bijection_at_awkward_sizes) {
    for (uint64_t size = 1; size < 300; size++)
        check_bijection(size);
    for (unsigned k = 9; k <= 20; k++)
        for (uint64_t size = (1U << k) - 1; size <= (1U << k) + 1; size++)
            check_bijection(size);
    check_bijection(1000003);
}

Test(feistel, a_run_equals_the_reference) {
    enum { LONGEST = 700 };
    for (unsigned k = 1; k <= 61; k++) {
        const uint64_t size = (1ULL << k) + random_below(3) - 1, key = random_below(UINT64_MAX);
        const uint64_t count = 1 + random_below(size < LONGEST ? size : LONGEST);
        const uint64_t first = random_below(size - count + 1);
        uint64_t values[LONGEST], faults = 0;
        feistel permutation;
        feistel_init(&permutation, size, key);
        feistel_forward_run(&permutation, first, count, values);
        for (uint64_t i = 0; i < count; i++)
            faults += values[i] != reference_permute(size, key, 8, first + i);
        cr_assert_eq(faults, 0, "size %lu", size);
    }
}

Test(feistel, equals_the_reference_and_inverts_up_to_2_to_the_62) {
    for (unsigned k = 1; k <= 62; k++)
        for (uint64_t size = (1ULL << k) - 1; size <= (1ULL << k) + (k < 62); size++) {
            const uint64_t key = random_below(UINT64_MAX), index = random_below(size);
            feistel permutation;
            feistel_init(&permutation, size, key);
            const uint64_t value = feistel_forward(&permutation, index);
            cr_assert_eq(value, reference_permute(size, key, 8, index), "size %lu", size);
            cr_assert_eq(feistel_inverse(&permutation, value), index);
        }
}

/* How many standard deviations the chi-square statistic lies above its mean. */
static double excess(const uint32_t *counts, size_t cells, double draws) {
    const double expected = draws / (double)cells, freedom = (double)cells - 1;
    double statistic = 0;
    for (size_t i = 0; i < cells; i++)
        statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
    return (statistic - freedom) / sqrt(2 * freedom);
}

/* Over many keys, indexes 0 and `other` must hold each ordered pair equally often. No `rounds`
 * means Riffle's own permutation. */
static double excess_of_pairs(uint64_t size, uint64_t other, int rounds) {
    enum { KEYS = 400000 };
    uint32_t *counts = calloc(size * (size - 1), sizeof *counts);
    for (uint64_t key = 0; key < KEYS; key++) {
        feistel permutation;
        feistel_init(&permutation, size, key);
        const uint64_t a =
            rounds ? reference_permute(size, key, rounds, 0) : feistel_forward(&permutation, 0);
        const uint64_t b = rounds ? reference_permute(size, key, rounds, other)
                                  : feistel_forward(&permutation, other);
        counts[a * (size - 1) + b - (b > a)]++;
    }
    const double result = excess(counts, size * (size - 1), KEYS);
    free(counts);
    return result;
}

/* Index 1 differs from index 0 in the low half alone, and index 16 in the high half. */
Test(feistel, passes_a_pair_test_that_four_rounds_fail) {
    cr_assert_gt(excess_of_pairs(256, 16, 4), 4.0, "%g", excess_of_pairs(256, 16, 4));
    const uint64_t sizes[] = {17, 129, 256, 257};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (uint64_t other = 1; other <= 16; other *= 16)
            cr_assert_lt(fabs(excess_of_pairs(sizes[i], other, 0)), 4.0, "size %lu", sizes[i]);
}

Test(feistel, has_no_period_in_its_low_digits) {
    enum { DRAWS = 100000, MODULUS_MAX = 16 };
    feistel permutation;
    feistel_init(&permutation, (1ULL << 32) + 1, 99);
    for (uint64_t m = 2; m <= MODULUS_MAX; m++) {
        uint32_t by_index[MODULUS_MAX * MODULUS_MAX] = {0},
                                        by_neighbour[MODULUS_MAX * MODULUS_MAX] = {0};
        for (uint64_t i = 0; i < DRAWS; i++) {
            by_index[i % m * m + feistel_forward(&permutation, i) % m]++;
            by_neighbour[feistel_forward(&permutation, 2 * i) % m * m +
                         feistel_forward(&permutation, 2 * i + 1) % m]++;
        }
        cr_assert_lt(excess(by_index, m * m, DRAWS), 5.0, "modulo %lu", m);
        cr_assert_lt(excess(by_neighbour, m * m, DRAWS), 5.0, "modulo %lu", m);
    }
}
