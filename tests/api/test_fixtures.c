/* A stored checkpoint and journal keep giving the reference's stream. */
#include "tests/support/checker.h"

TestSuite(fixtures, .init = workspace_enter, .fini = workspace_leave);

#define STORED FIXTURES "/version-1-journal"

/* Its run set weights at sample 12, asked at 20 for a skip, and saved step 5 there. Resumed, it
 * set weights at 28 and saved step 8 at 32, with the skip and the schedule's entry still ahead. */
static const reference_job job = {
    .seq_len = 8,
    .seed = 11,
    .sources = {{"books", 900, .weight = 2, .document_length = 6, .packing = "best_fit"},
                {"chat", 200, .weight = 1, .document_length = 11, .packing = "documents"},
                {"web", 700, .weight = 3}},
    .schedule = {{480, {1, 4, 1}}}};

static const reference_events events = {3,
                                        {{12, .weights = {1, 1, 1}},
                                         {20, .skip_first = 41, .skip_count = 6},
                                         {28, .weights = {5, 2, 1}}}};

Test(fixtures, a_stored_checkpoint_resumes_and_reaches_back_through_its_journal) {
    write_sources(&job, (storage){0});
    checker check = checker_with_events(&job, &events, 200);
    riffle_loader *loader = open_replica(settings_for(&job, "batch=3"), 1, 2);
    MUST(riffle_restore(loader, STORED, RIFFLE_NEWEST, &problem));
    cr_assert_eq(riffle_position(loader), 32);
    cr_assert_str_eq(notices, "");
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_seek(loader, 0, &problem));
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(fixtures, a_stored_journal_replays) {
    write_sources(&job, (storage){0});
    checker check = checker_with_events(&job, &events, 200);
    riffle_config *config = settings_for(&job, "batch=5 replay=true sources.web.weight=9");
    MUST(riffle_config_set(config, "journal", STORED "/journal.jsonl", &problem));
    riffle_loader *loader = open_replica(config, 0, 1);
    cr_assert_eq(riffle_position(loader), 0);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(fixtures, a_stored_checkpoint_resumes_with_a_new_length_and_more_files) {
    static const struct {
        uint64_t seq_len, added;
        const char *carry_over;
    } cases[] = {{1, 0}, {5, 60}, {8, 60}, {21, 0, "join"}, {21, 60, "mask"}};
    static reference_events later;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        later = events;
        reference_event *resume = &later.items[later.count++];
        *resume = (reference_event){32, .resumes = true, job};
        resume->job.seq_len = cases[i].seq_len;
        for (reference_source *source = resume->job.sources; source->name; source++) {
            source->carry_over = cases[i].carry_over;
            source->grows = true, source->shards[0] = cases[i].added;
        }
        write_sources(&resume->job, (storage){0});
        checker check = checker_with_events(&job, &later, 2500 / cases[i].seq_len + 200);
        riffle_loader *loader = open_replica(settings_for(&resume->job, "batch=3"), 0, 1);
        MUST(riffle_restore(loader, STORED, RIFFLE_NEWEST, &problem));
        MUST_FOLLOW(&check, loader, SIZE_MAX);
        const char *mismatch = checker_counts(&check, loader);
        cr_assert_null(mismatch, "%s", mismatch);
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}
