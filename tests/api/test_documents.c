/* What the packings promise, checked without the reference's packing. */
#include "tests/support/checker.h"

#include <stdlib.h>

TestSuite(documents, .init = workspace_enter, .fini = workspace_leave);

enum { LENGTH = 16, ROWS = 5 };

static const reference_job many = {.seq_len = LENGTH,
                                   .sources = {{"web", 30000, .epochs = 1, .document_length = 3}}};

/* Tokens count their own offsets, up to 32,000. */
static void count_labels(riffle_loader *loader, uint8_t *times) {
    int64_t inputs[ROWS * LENGTH], labels[ROWS * LENGTH];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs, batch.labels = labels;
    while (riffle_next(loader, &batch, &problem) == RIFFLE_OK)
        for (int i = 0; i < ROWS * LENGTH; i++)
            if (labels[i] >= 10)
                times[labels[i] - 10]++;
    cr_assert_eq(problem.status, RIFFLE_END, "%s", problem.message);
    MUST(riffle_close(loader));
}

Test(documents, every_token_but_a_documents_first_is_a_label_once) {
    static const char *const ways[] = {"packing=documents", "packing=best_fit",
                                       "packing=best_fit shuffle=blocks",
                                       "packing=documents sources.web.bos=2"};
    write_sources(&many, (storage){.files = 3});
    uint64_t documents, *bounds = reference_bounds(many.sources, &documents);
    cr_assert_gt(documents, 4096);
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        uint8_t times[30000] = {0};
        for (int rank = 0; rank < 3; rank++)
            count_labels(open_replica(settings_for(&many, "batch=%d %s", ROWS, ways[way]), rank, 3),
                         times);
        for (uint64_t d = 0; d < documents; d++)
            for (uint64_t at = bounds[d]; at < bounds[d + 1]; at++)
                cr_assert_eq(times[at],
                             reference_token(0, at) != REFERENCE_EOS &&
                                 (at > bounds[d] || way == 3),
                             "%s: token %lu", ways[way], at);
    }
    free(bounds);
}

Test(documents, show_and_locate_invert_each_other) {
    for (int trial = 0; trial < trials(60); trial++) {
        const reference_job job = random_job();
        write_sources(&job, (storage){.files = 1 + (int)random_below(4)});
        checker check = checker_for(&job, 1200);
        riffle_loader *loader = open_replica(settings_for(&job, "batch=1"), 0, 1);
        for (int i = 0; i < 6 && check.count > 0; i++) {
            const char *mismatch = checker_trace(&check, loader, random_below(check.count));
            cr_assert_null(mismatch, "trial %d: %s", trial, mismatch);
        }
        MUST_FOLLOW(&check, loader, 3);
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}

Test(documents, a_resume_and_a_seek_cross_groups_and_epochs) {
    reference_job job = many;
    job.sources->epochs = 3;
    for (int packing = 0; packing < 2; packing++) {
        job.sources->packing = packing ? "best_fit" : "documents";
        write_sources(&job, (storage){0});
        checker check = checker_for(&job, 10000);
        cr_assert(check.ends);
        riffle_loader *first = open_replica(settings_for(&job, "batch=1"), 0, 1);
        for (uint64_t position = 1; position <= check.count; position++) {
            const bool is_edge = position == check.count ||
                                 check.samples[position].epoch != check.samples[position - 1].epoch;
            if (!is_edge && position % 701 != 0)
                continue;
            void *bytes;
            size_t size;
            MUST(riffle_seek(first, position, &problem));
            MUST(riffle_state_get(first, &bytes, &size, &problem));
            riffle_loader *second = open_replica(settings_for(&job, "batch=50"), 1, 4);
            MUST(riffle_state_set(second, bytes, size, &problem));
            MUST_FOLLOW(&check, second, SIZE_MAX);
            MUST(riffle_close(second));
            riffle_state_free(bytes);
        }
        MUST_FAIL(riffle_seek(first, check.count + 1, &problem), RIFFLE_ERR_USAGE, "ends at");
        MUST(riffle_close(first));
        checker_free(&check);
    }
}

Test(documents, a_filter_that_lets_nothing_pass_is_an_error_and_no_hang) {
    write_sources(&many, (storage){0});
    riffle_loader *loader = open_replica(
        settings_for(&many,
                     "packing=best_fit sources.web.min_length=999 sources.web.epochs=endless"),
        0, 1);
    int64_t inputs[LENGTH];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_SETTINGS, "give no sample");
    MUST(riffle_close(loader));
}

Test(documents, dropping_the_tail_and_the_last_call_leaves_no_masked_label) {
    write_sources(&many, (storage){0});
    for (int packing = 0; packing < 2; packing++) {
        riffle_loader *loader =
            open_replica(settings_for(&many, "batch=%d tail=drop last_call=drop packing=%s", ROWS,
                                      packing ? "documents" : "concat"),
                         2, 3);
        int64_t inputs[ROWS * LENGTH], calls = 0;
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = inputs;
        for (; riffle_next(loader, &batch, &problem) == RIFFLE_OK; calls++)
            cr_assert_eq(batch.label_count, (int64_t)ROWS * LENGTH);
        cr_assert_eq(problem.status, RIFFLE_END);
        cr_assert(packing ? calls > 110 : calls == 29999 / LENGTH / (3 * ROWS), "%ld", calls);
        MUST(riffle_close(loader));
    }
}

static int scramble(riffle_row *row, void *fails_at) {
    row->input_ids[row->seed % LENGTH] = 100000;
    row->labels[row->seed % LENGTH] = row->seed % 2 ? RIFFLE_IGNORE_LABEL : 100001;
    return row->sample == *(uint64_t *)fails_at ? 42 : 0;
}

Test(documents, a_transform_gives_the_same_stream_at_any_size_and_its_failure_is_named) {
    reference_job job = many;
    job.sources->packing = "best_fit";
    write_sources(&job, (storage){0});
    checker check = checker_for(&job, 300);
    for (uint64_t number = 0; number < check.count; number++) {
        const uint64_t seed = reference_derive(reference_derive(job.seed, 4), number);
        reference_cell *cell = &check.samples[number].cells[seed % LENGTH];
        cell[1].is_label = seed % 2 == 0, cell[1].label = 100001;
        cell->input = 100000;
    }
    uint64_t fails_at = UINT64_MAX;
    for (int size = 1; size <= 4; size++) {
        fails_at = size < 4 ? UINT64_MAX : 0;
        riffle_config *config = settings_for(&job, "batch=%d", 5 - size);
        riffle_config_set_transform(config, scramble, &fails_at);
        riffle_loader *loader = open_replica(config, 0, size < 4 ? size : 1);
        const char *mismatch = checker_follow(&check, loader, SIZE_MAX);
        if (size < 4)
            cr_assert_null(mismatch, "%s", mismatch);
        else
            cr_assert(mismatch && strstr(mismatch, "sample 0, of source `web`: the transform "
                                                   "failed with 42"));
        MUST(riffle_close(loader));
    }
    checker_free(&check);
}

static int overwrite_all(riffle_row *row, void *context) {
    (void)context;
    for (int32_t column = 0; column < row->seq_len; column++)
        row->input_ids[column] = 100000, row->labels[column] = 100001;
    return 0;
}

Test(documents, a_transform_cannot_edit_the_padding_of_pad_documents_to) {
    reference_job job = many;
    job.pad_documents_to = 4, job.pad_id = 9;
    job.sources->packing = "best_fit";
    job.sources->group_documents = 7;
    write_sources(&job, (storage){0});
    checker check = checker_for(&job, 300);
    for (reference_sample *sample = check.samples; sample < check.samples + check.count; sample++)
        for (reference_cell *cell = sample->cells; cell < sample->cells + LENGTH; cell++) {
            cell->input = 100000;
            cell[1].is_label = cell->is_input, cell[1].label = 100001;
        }
    riffle_config *config = settings_for(&job, "batch=%d", ROWS);
    riffle_config_set_transform(config, overwrite_all, NULL);
    riffle_loader *loader = open_replica(config, 0, 1);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}
