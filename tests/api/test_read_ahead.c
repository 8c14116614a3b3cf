/* How many bytes a rank reads ahead, and how many of those a change throws away. The kernel counts
 * them, since riffle_stats leaves out rounds that the trainer never took. */
#include "tests/support/workspace.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(read_ahead, .init = workspace_enter, .fini = workspace_leave);

enum { SEQ_LEN = 1024, CALL_BYTES = 2 * (SEQ_LEN + 1), RING_CALLS = 128 };

static const reference_job pair = {.seq_len = SEQ_LEN,
                                   .sources = {{"code", 2000000}, {"web", 2000000}}};

/* Since the process began, in calls' worth of tokens, once the loader has finished its reads. */
static double calls_read(riffle_loader *loader) {
    MUST(riffle_quiesce(loader, &problem));
    char line[64] = "";
    FILE *counts = fopen("/proc/self/io", "r");
    cr_assert(counts && fgets(line, sizeof line, counts));
    fclose(counts);
    return strtod(line + strlen("rchar:"), NULL) / CALL_BYTES;
}

static void change_and_take(riffle_loader *loader, uint64_t calls) {
    static int64_t ids[SEQ_LEN];
    const riffle_weight weights[] = {{"code", 1000},
                                     {"web", 1001 + (double)riffle_position(loader)}};
    MUST(riffle_set_weights(loader, weights, 2, &problem));
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = ids;
    while (calls-- > 0)
        MUST(riffle_next(loader, &batch, &problem));
}

static riffle_loader *open_pair(void) {
    write_sources(&pair, (storage){0});
    return open_replica(settings_for(&pair, "read_ahead=%d", RING_CALLS * CALL_BYTES), 0, 1);
}

Test(read_ahead, changes_at_a_steady_pace_waste_no_reads) {
    riffle_loader *loader = open_pair();
    for (uint64_t period = 1; period < RING_CALLS / 2; period *= 3) {
        change_and_take(loader, period);
        const double before = calls_read(loader);
        for (int i = 0; i < 20; i++)
            change_and_take(loader, period);
        cr_assert_float_eq(calls_read(loader) - before, 20 * (double)period, 1,
                           "at a period of %lu", period);
    }
    MUST(riffle_close(loader));
}

Test(read_ahead, changes_at_any_pace_waste_about_as_much_as_is_used_at_most) {
    riffle_loader *loader = open_pair();
    change_and_take(loader, 1);
    const double before = calls_read(loader);
    for (int i = 0; i < 200; i++)
        change_and_take(loader, 1 + random_below(UINT64_C(1) << random_below(6)));
    const double used = (double)riffle_position(loader) - 1, read = calls_read(loader) - before;
    cr_assert(read >= used && read < 2.5 * used, "%.0f read for %.0f used", read, used);
    MUST(riffle_close(loader));
}

Test(read_ahead, fills_up_again_once_the_changes_stop) {
    riffle_loader *loader = open_pair();
    change_and_take(loader, 1);
    change_and_take(loader, 1);
    const double before = calls_read(loader);
    change_and_take(loader, UINT64_C(3) * RING_CALLS);
    cr_assert_gt(calls_read(loader) - before - 3 * RING_CALLS, RING_CALLS * 0.6);
    MUST(riffle_close(loader));
}
