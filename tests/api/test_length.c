/* riffle_count_batches, against the reference stream and against the batches that then come. */
#include "tests/support/workspace.h"

TestSuite(length, .init = workspace_enter, .fini = workspace_leave);

static uint64_t left_in(riffle_loader *loader, bool may_read) {
    uint64_t left;
    MUST(riffle_count_batches(loader, may_read, NULL, &left, &problem));
    return left;
}

static riffle_status take_batch(riffle_loader *loader) {
    static int64_t ids[4096];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = ids;
    return riffle_next(loader, &batch, &problem);
}

Test(length, is_that_of_the_reference) {
    int with_length = 0, by_reading = 0, without = 0;
    for (int trial = 0; trial < trials(80); trial++) {
        const reference_job job = random_job();
        write_sources(&job, (storage){0});
        const int rows = 1 + (int)random_below(3), replicas = 1 + (int)random_below(3);
        const bool drops = random_below(2);
        riffle_loader *loader =
            open_replica(settings_for(&job, "batch=%d last_call=%s", rows, drops ? "drop" : "fill"),
                         0, replicas);
        const uint64_t unread = left_in(loader, false), counted = left_in(loader, true);

        /* The reference cannot follow an endless stream, so it goes well past the claimed end. */
        const uint64_t call = (uint64_t)rows * (uint64_t)replicas;
        const size_t limit = 2000 + (counted == RIFFLE_NO_LENGTH ? 0 : counted * call);
        size_t count;
        bool is_error;
        reference_sample *samples = reference_stream(&job, NULL, limit, &count, &is_error);
        reference_free(samples, count);
        const uint64_t expected =
            count == limit || is_error ? RIFFLE_NO_LENGTH : (count + (drops ? 0 : call - 1)) / call;
        cr_assert_eq(counted, expected, "trial %d", trial);
        cr_assert(unread == expected || unread == RIFFLE_NO_LENGTH, "trial %d", trial);
        with_length += unread != RIFFLE_NO_LENGTH;
        by_reading += unread != counted;
        without += counted == RIFFLE_NO_LENGTH;
        riffle_close(loader);
    }
    cr_assert(with_length > 0 && by_reading > 0 && without > 0);
}

Test(length, leaves_out_skips_and_counts_down_to_the_end) {
    const reference_job job = {.seq_len = 8,
                               .sources = {{.name = "a", .tokens = 801, .epochs = 1}}};
    write_sources(&job, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&job, "batch=4"), 1, 2);
    cr_assert_eq(left_in(loader, false), 13);
    MUST(riffle_skip(loader, 10, 15, &problem));
    MUST(riffle_skip(loader, 94, 50, &problem));
    for (uint64_t expected = 10; expected > 0; expected--) { /* 79 samples remain */
        uint64_t total, left;
        MUST(riffle_count_batches(loader, false, &total, &left, &problem));
        cr_assert_eq(total, 10);
        cr_assert_eq(left, expected);
        MUST(take_batch(loader));
    }
    cr_assert_eq(left_in(loader, false), 0);
    cr_assert_eq(take_batch(loader), RIFFLE_END);
    riffle_close(loader);
}
