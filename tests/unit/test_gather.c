/* The gather, on bare token files in which each token follows from its number in the source. */
#include "base/arithmetic.h"
#include "io/mask_flags.h"
#include "io/probe.h"
#include "io/read/gather.h"
#include "tests/support/workspace.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static corpus files;
static gather *reads;

static uint16_t token_at(uint64_t number) {
    return (uint16_t)(300 + number * 7 % 50021);
}

/* One source of three files, of which the second is empty. */
static void open_source(uint64_t first_tokens, uint64_t last_tokens, uint64_t vocab_size) {
    listed_file paths[] = {{.path = "a"}, {.path = "empty"}, {.path = "b"}};
    const uint64_t ends[] = {first_tokens, first_tokens, first_tokens + last_tokens};
    for (uint64_t i = 0, number = 0; i < LENGTH_OF(paths); i++) {
        FILE *file = fopen(paths[i].path, "w");
        for (; number < ends[i]; number++)
            fwrite(&(uint16_t){token_at(number)}, sizeof(uint16_t), 1, file);
        cr_assert_eq(fclose(file), 0);
    }
    const read_options options = {.dtype = DTYPE_UINT16, .vocab_size = vocab_size};
    MUST(corpus_add_source(&files, &(listing){.files = {paths, 3, 3}}, &options, &problem));
    MUST(probe_files(&files, 0, 1, NULL, &problem));
    MUST(corpus_measure(&files, &problem));
    MUST(gather_create(&files, true, 1, &reads, &problem));
}

static void close_source(void) {
    gather_destroy(reads);
    corpus_clear(&files);
    workspace_leave();
}

TestSuite(gather, .init = workspace_enter, .fini = close_source);

/* Reads the ranges in one round, and checks each token and the one after the last. */
static read_totals read_round(const uint64_t (*ranges)[2], size_t count) {
    uint64_t total = 0, at = 0, wrong = 0;
    for (size_t i = 0; i < count; i++)
        total += ranges[i][1];
    char *compact = calloc(total + 1, files.width);
    gather_reset(reads);
    for (size_t i = 0; i < count; at += ranges[i++][1])
        MUST(gather_add(reads, 0, PLANE_TOKENS, ranges[i][0], ranges[i][1],
                        compact + at * files.width, false, &problem));
    MUST(gather_read_independent(reads, &problem));
    at = 0;
    for (size_t i = 0; i < count; i++)
        for (uint64_t k = 0; k < ranges[i][1]; k++)
            wrong += compact_get(compact, files.width, at++) != token_at(ranges[i][0] + k);
    wrong += compact_get(compact, files.width, total) != 0;
    free(compact);
    cr_assert_eq(wrong, 0);
    return gather_round_totals(reads);
}

Test(gather, merges_ranges_that_touch_or_overlap_in_any_order) {
    open_source(1000, 1000, 0);
    const read_totals totals = read_round(
        (const uint64_t[][2]){{31, 4}, {20, 10}, {10, 10}, {12, 3}, {10, 10}, {500, 0}}, 6);
    cr_assert_eq(totals.ranges, 2); /* 10 to 29, and 31 to 34 */
    cr_assert_eq(totals.bytes, (20 + 4) * sizeof(uint16_t));
}

Test(gather, cuts_a_range_where_a_file_ends) {
    open_source(1000, 1000, 0);
    const read_totals totals = read_round((const uint64_t[][2]){{990, 30}}, 1);
    cr_assert_eq(totals.ranges, 2);
    cr_assert_eq(totals.bytes, 30 * sizeof(uint16_t));
}

Test(gather, delivers_more_ranges_than_one_batch_holds_at_either_width) {
    enum { TOKENS = 200000, COUNT = 3 * REQUEST_RANGES_MAX };
    static uint64_t ranges[COUNT][2];
    open_source(TOKENS / 2, TOKENS / 2, 0);
    for (files.width = 2; files.width <= 4; files.width += 2) {
        for (size_t i = 0; i < COUNT; i++) {
            ranges[i][1] = 1 + random_below(20);
            ranges[i][0] = random_below(TOKENS - ranges[i][1] + 1);
        }
        cr_assert_gt(read_round((const uint64_t(*)[2])ranges, COUNT).ranges,
                     (size_t)2 * REQUEST_RANGES_MAX);
    }
}

Test(gather, delivers_a_range_larger_than_its_staging_buffer) {
    open_source(5 * MIB, 100, 0);
    read_round((const uint64_t[][2]){{3, 5 * MIB}, {4 * MIB, 9}}, 2);
}

Test(gather, makes_up_the_mask_of_a_file_without_one_and_reads_nothing) {
    open_source(1000, 1000, 0);
    uint16_t flags[4] = {0};
    gather_reset(reads);
    MUST(gather_add(reads, 0, PLANE_MASK, 998, 3, flags, false, &problem));
    MUST(gather_read_independent(reads, &problem));
    cr_assert_arr_eq(flags, ((uint16_t[]){FLAG_COUNTS, FLAG_COUNTS, FLAG_COUNTS, 0}), sizeof flags);
    cr_assert_eq(gather_round_totals(reads).bytes, 0);
}

Test(gather, names_an_id_past_the_vocabulary_by_its_number_in_the_file) {
    open_source(1000, 1000, token_at(1005));
    uint16_t tokens[20];
    MUST(gather_read_one(reads, 0, PLANE_TOKENS, 995, 10, tokens, &problem));
    MUST_FAIL(gather_read_one(reads, 0, PLANE_TOKENS, 995, 20, tokens, &problem), RIFFLE_ERR_DATA,
              "b: token 5 is 7335");
}

Test(gather, gives_the_errno_of_a_failed_call_and_none_for_a_changed_file) {
    open_source(1000, 1000, 0);
    uint16_t token;
    MUST(gather_read_one(reads, 0, PLANE_TOKENS, 0, 1, &token, &problem));
    cr_assert(truncate("a", 1000) == 0 && unlink("b") == 0);
    MUST_FAIL(gather_read_one(reads, 0, PLANE_TOKENS, 1000, 1, &token, &problem), RIFFLE_ERR_IO,
              "b: cannot open");
    cr_assert_eq(error_errno(), ENOENT);
    MUST_FAIL(gather_read_one(reads, 0, PLANE_TOKENS, 0, 1, &token, &problem), RIFFLE_ERR_DATA,
              "a: the file was cut short");
    cr_assert_eq(error_errno(), 0);
}
