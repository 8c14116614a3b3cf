/* Weights, skips, the control file and the journal, on one rank. */
#include "tests/support/random_calls.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(changes, .init = workspace_enter, .fini = workspace_leave, LABELS("threads"));

static const reference_job pair = {
    .seq_len = 8, .seed = 5, .sources = {{"code", 900, .weight = 1}, {"web", 700, .weight = 3}}};

static riffle_loader *open_any(const reference_job *job, const char *extra) {
    const int size = 1 + (int)random_below(4), batch = 1 + (int)random_below(5);
    const uint64_t read_ahead = random_below(9000);
    /* Rank 0 writes the journal. */
    return open_replica(settings_for(job, "batch=%d read_ahead=%lu %s", batch, read_ahead, extra),
                        0, size);
}

static void no_barrier(void) {}

static uint64_t any_length(void) {
    return 1 + random_below(random_below(4) ? 24 : 3);
}

Test(changes, any_series_matches_the_reference_and_replays) {
    const rank_operations alone = {write_sources, open_any, no_barrier, any_length};
    for (int trial = 0; trial < trials(40); trial++)
        random_calls(&alone, trial, 24);
}

static riffle_status set(riffle_loader *loader, double code, double web) {
    return riffle_set_weights(loader, (riffle_weight[]){{"web", web}, {"code", code}}, 2, &problem);
}

static double share_of_code(riffle_loader *loader) {
    riffle_source_info info = RIFFLE_SOURCE_INFO_INIT;
    MUST(riffle_get_source(loader, 0, &info, &problem));
    return info.share;
}

Test(changes, bad_requests_are_refused_by_name_and_leave_the_stream_as_it_was) {
    write_sources(&pair, (storage){0});
    checker check = checker_for(&pair, 200);
    riffle_loader *loader = open_replica(settings_for(&pair, "batch=3"), 0, 1);
    MUST_FOLLOW(&check, loader, 5);
    MUST_FAIL(set(loader, -1, 2), RIFFLE_ERR_SETTINGS, "`code`: its weight is -1");
    MUST_FAIL(set(loader, 1, NAN), RIFFLE_ERR_SETTINGS, "`web`: its weight is");
    MUST_FAIL(set(loader, INFINITY, 1), RIFFLE_ERR_SETTINGS, "`code`: its weight is inf");
    MUST_FAIL(set(loader, 0, -0.0), RIFFLE_ERR_SETTINGS, "every weight is 0");
    MUST_FAIL(riffle_set_weights(loader, (riffle_weight[]){{"wbe", 1}}, 1, &problem),
              RIFFLE_ERR_SETTINGS, "no source `wbe`; did you mean `web`");
    MUST_FAIL(riffle_set_weights(loader, (riffle_weight[]){{"web", 1}, {"web", 2}}, 2, &problem),
              RIFFLE_ERR_SETTINGS, "`web` has two weights");
    MUST_FAIL(riffle_set_weights(loader, NULL, 0, &problem), RIFFLE_ERR_USAGE, "from 1 to");
    MUST_FAIL(riffle_skip(loader, 14, 5, &problem), RIFFLE_ERR_USAGE, "is at 15 already");
    MUST_FAIL(riffle_skip(loader, 20, UINT64_MAX, &problem), RIFFLE_ERR_USAGE, "2^62");
    /* The same shares are no change: the mixture is not entered anew. */
    MUST(set(loader, 0.1, 0.3));
    MUST(riffle_skip(loader, 15, 0, &problem));
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(changes, a_small_source_gets_its_share_through_a_change_at_every_step, LABELS("unsanitized")) {
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "batch=10 journal=log"), 0, 1);
    int64_t inputs[80];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    for (int step = 0; step < 1500; step++) {
        MUST(set(loader, 0.01, step % 2 ? 0.99 : 0.98));
        MUST(riffle_next(loader, &batch, &problem));
    }
    uint64_t tokens[2];
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    statistics.source_tokens = tokens;
    MUST(riffle_stats(loader, &statistics, &problem));
    cr_assert(tokens[0] / 8 > 110 && tokens[0] / 8 < 190, "%lu of 150", tokens[0] / 8);
    /* So many changes have left memory, and come back from the journal. */
    MUST(riffle_seek(loader, 20, &problem));
    MUST(riffle_seek(loader, 15000, &problem));
    const uint64_t before = tokens[0];
    MUST(riffle_stats(loader, &statistics, &problem));
    cr_assert_eq(tokens[0], before);
    MUST(riffle_close(loader));
}

Test(changes, a_skip_that_is_asked_for_again_after_a_seek_back_outlives_the_later_one) {
    static reference_events events = {
        2, {{5, .skip_first = 40, .skip_count = 9}, {10, .weights = {1, 1}}}};
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "journal=log"), 0, 1);
    MUST(riffle_seek(loader, 20, &problem));
    MUST(riffle_skip(loader, 40, 9, &problem));
    MUST(riffle_seek(loader, 5, &problem));
    MUST(riffle_skip(loader, 40, 9, &problem));
    MUST(riffle_seek(loader, 10, &problem));
    MUST(set(loader, 1, 1));
    checker check = checker_with_events(&pair, &events, 100);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(changes, a_seek_back_finds_the_journal_from_another_working_folder) {
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "batch=1"), 0, 1);
    MUST(riffle_seek(loader, 20, &problem));
    MUST(set(loader, 1, 1));
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
    loader = open_replica(settings_for(&pair, "batch=1"), 0, 1);
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    cr_assert_eq(chdir("ckpt"), 0);
    const riffle_status status = riffle_seek(loader, 5, &problem);
    cr_assert_eq(chdir(".."), 0);
    MUST(status);
    MUST(riffle_close(loader));
}

Test(changes, a_change_after_a_seek_back_voids_the_later_ones) {
    static reference_events events = {2, {{10, .weights = {1, 1}}, {20, .weights = {5, 1}}}};
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "journal=log"), 0, 1);
    MUST(riffle_seek(loader, 10, &problem));
    MUST(set(loader, 1, 1));
    MUST(riffle_seek(loader, 30, &problem));
    MUST(set(loader, 0, 1));
    MUST(riffle_skip(loader, 40, 5, &problem));
    MUST(riffle_seek(loader, 20, &problem));
    MUST(set(loader, 5, 1));
    checker check = checker_with_events(&pair, &events, 100);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    /* The settings that began the run follow its journal, even with no `replay`. */
    loader = open_replica(settings_for(&pair, "journal=log batch=7"), 0, 1);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    cr_assert_not_null(strstr(notices, "its changes happen again"));
    MUST(riffle_close(loader));
    loader = open_replica(settings_for(&pair, "journal=log seed=6"), 0, 1);
    MUST_FAIL(riffle_seek(loader, 1, &problem), RIFFLE_ERR_SETTINGS, "began with other settings");
    MUST(riffle_close(loader));
    loader = open_replica(settings_for(&pair, "journal=log replay=true"), 0, 1);
    MUST_FAIL(set(loader, 9, 1), RIFFLE_ERR_USAGE, "a replay makes only");
    MUST(riffle_close(loader));
    checker_free(&check);
}

static riffle_loader *resumed(const char *extra) {
    notices[0] = '\0';
    riffle_loader *loader = open_replica(settings_for(&pair, "%s", extra), 0, 1);
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    return loader;
}

Test(changes, run_time_weights_survive_a_resume_unless_the_settings_give_others_there) {
    write_sources(&pair, (storage){0});
    static const char passed[] = "schedule=[{at_tokens:\t8,weights:\t{code:\t1,web:\t9}}]";
    riffle_loader *loader = open_replica(settings_for(&pair, "%s", passed), 0, 1);
    MUST(riffle_seek(loader, 10, &problem));
    MUST(set(loader, 1, 1));
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
    static const struct {
        const char *extra, *notice;
        double share;
    } cases[] = {
        {passed, "", 0.5},
        {"sources.code.weight=7 schedule=[{at_tokens:\t8,weights:\t{code:\t1,web:\t9}}]",
         "entry at 8 tokens has passed, and overrides them", 0.5},
        {"schedule=[{at_tokens:\t8,weights:\t{code:\t1,web:\t9}},{at_tokens:\t81,weights:\t{web:"
         "\t1}}]",
         "`schedule` is another", 0.5},
        {"schedule=[{at_tokens:\t80,weights:\t{code:\t1}}]", "replace those set at run time", 1},
        {"", "replace those set at run time", 0.25}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        loader = resumed(cases[i].extra);
        cr_assert_eq(share_of_code(loader), cases[i].share, "case %zu", i);
        cr_assert(*cases[i].notice ? strstr(notices, cases[i].notice) != NULL : !*notices, "%s",
                  notices);
        MUST(riffle_close(loader));
    }
}

static bool sync_changes(riffle_loader *loader) {
    riffle_decision decision = RIFFLE_DECISION_INIT;
    notices[0] = '\0';
    MUST(riffle_sync(loader, &decision, &problem));
    return decision.weights_changed;
}

Test(changes, the_control_file_acts_once_for_each_edit_and_a_bad_one_is_reported_once) {
    static const char settings[] =
        "control=mix.yaml schedule=[{at_tokens:\t80,weights:\t{web:\t1}}]";
    static const char *const bad[][2] = {{"weights: {code: 1, wbe: 1}", "did you mean `web`"},
                                         {"weights:\n  code: -1\n", "mix.yaml:2: code: `-1`"},
                                         {"weights: {code: 0}", "every weight is 0"},
                                         {"weights: {code: 1", "not valid YAML"},
                                         {"code: 1", "the keys are weights"}};
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "%s", settings), 0, 1);
    cr_assert(!sync_changes(loader) && !*notices);
    write_text("mix.yaml", "");
    cr_assert(!sync_changes(loader) && !*notices);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        write_text("mix.yaml", bad[i][0]);
        cr_assert(!sync_changes(loader) && strstr(notices, bad[i][1]), "%s", notices);
        cr_assert(!sync_changes(loader) && !*notices && share_of_code(loader) == 0.25);
    }
    write_text("mix.yaml",
               "\xef\xbb\xbf# anneal\r\nWeights:\r\n  code: \"0.5\"\r\n\r\n  web: .5\r\n");
    cr_assert(sync_changes(loader) && share_of_code(loader) == 0.5);
    MUST(riffle_seek(loader, 12, &problem));
    cr_assert(!sync_changes(loader) && share_of_code(loader) == 0);
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
    loader = resumed(settings);
    cr_assert(!sync_changes(loader) && share_of_code(loader) == 0);
    MUST(riffle_close(loader));
}

Test(changes, with_no_communicator_the_trainer_carries_the_edit) {
    write_sources(&pair, (storage){0});
    write_text("mix.yaml", "weights: {code: 3, web: 1}");
    riffle_loader *first = open_replica(settings_for(&pair, "control=mix.yaml"), 0, 2);
    riffle_loader *second = open_replica(settings_for(&pair, "batch=1"), 1, 2);
    MUST_FAIL(riffle_sync(first, NULL, &problem), RIFFLE_ERR_USAGE, "riffle_control_read");
    const char *text;
    MUST(riffle_control_read(first, &text, &problem));
    MUST_FAIL(riffle_control_apply(second, "weights: {}", &problem), RIFFLE_ERR_USAGE, "very text");
    MUST(riffle_control_apply(second, text, &problem));
    MUST(riffle_control_apply(first, text, &problem));
    cr_assert(share_of_code(first) == 0.75 && share_of_code(second) == 0.75);
    MUST(riffle_control_read(first, &text, &problem));
    cr_assert_null(text);
    MUST(riffle_close(first));
    MUST(riffle_close(second));
}

Test(changes, restart_allows_another_stream_and_acts_once) {
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "batch=1"), 0, 1);
    MUST(riffle_seek(loader, 40, &problem));
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
    loader = open_replica(settings_for(&pair, "seq_len=16 sources.code.restart=true"), 0, 1);
    MUST_FAIL(riffle_restore(loader, "ckpt", 1, &problem), RIFFLE_ERR_SETTINGS,
              "`web`: `seq_len` is 16, but was 8");
    MUST(riffle_close(loader));

    /* 320 tokens were given, so 480 are reached after 10 of the longer samples. */
    static const char longer[] =
        "seq_len=16 seed=9 sources.code.restart=true sources.web.restart=1 "
        "schedule=[{at_tokens:\t480,weights:\t{code:\t1}}]";
    for (uint64_t position = 49; position <= 50; position++) {
        loader = resumed(longer);
        cr_assert_eq(strstr(notices, "`code` restarts") != NULL, position == 49);
        MUST(riffle_seek(loader, position, &problem));
        cr_assert_eq(share_of_code(loader), position == 49 ? 0.25 : 1);
        MUST(riffle_save(loader, "ckpt", 1, &problem));
        MUST(riffle_close(loader));
    }

    loader = open_replica(settings_for(&pair, "journal=ckpt/journal.jsonl replay=true"), 0, 1);
    checker check = checker_for(&pair, 40);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    int64_t inputs[8];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_SETTINGS, "a `seq_len` of 16");
    checker_free(&check);
    reference_job after = pair;
    after.seq_len = 16, after.seed = 9;
    size_t count, given = 0;
    reference_sample *order = reference_epoch(&after, 0, 0, &count);
    for (uint64_t number = 40; number < 60; number++) {
        riffle_sample *shown;
        MUST(riffle_show(loader, number, &shown, &problem));
        cr_assert_eq(shown->seq_len, 16);
        if (strcmp(shown->source, "code") == 0)
            cr_assert_eq(shown->pieces[0]->token, order[given++].cells->offset);
        riffle_sample_free(shown);
    }
    cr_assert_geq(given, 12);
    reference_free(order, count);
    MUST(riffle_close(loader));
}

static void append_text(const char *path, const char *text) {
    FILE *file = fopen(path, "a");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(changes, a_torn_journal_is_mended_and_a_damaged_or_lost_one_is_named) {
    static reference_events events = {2, {{10, .weights = {1, 1}}, {20, .weights = {5, 1}}}};
    write_sources(&pair, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&pair, "batch=1"), 0, 1);
    for (size_t i = 0; i < events.count; i++) {
        MUST(riffle_seek(loader, events.items[i].position, &problem));
        MUST(set(loader, (double)events.items[i].weights[0], 1));
        MUST(riffle_save(loader, "ckpt", 1, &problem));
        MUST(riffle_close(loader));
        append_text("ckpt/journal.jsonl", "{\"event\": \"weights\", \"posit");
        loader = resumed("");
    }
    checker check = checker_with_events(&pair, &events, 60);
    MUST(riffle_seek(loader, 3, &problem));
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));

    append_text("ckpt/journal.jsonl", "\n");
    riffle_config *config = settings_for(&pair, "journal=ckpt/journal.jsonl replay=true");
    MUST_FAIL(riffle_open(config, 0, 1, &loader, &problem), RIFFLE_ERR_CHECKPOINT,
              "journal.jsonl: line 6: it is cut short");
    riffle_config_destroy(config);

    cr_assert_eq(unlink("ckpt/journal.jsonl"), 0);
    loader = resumed("");
    MUST_FAIL(riffle_seek(loader, 19, &problem), RIFFLE_ERR_USAGE,
              "/ckpt/journal.jsonl does not hold what came before");
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}

/* `books` has one sample, and half a pass leaves it none. That is known only once its turn comes.
 */
Test(changes, what_follows_a_change_does_not_depend_on_whether_the_trainer_met_a_stop) {
    static const reference_job job = {
        .seq_len = 64,
        .sources = {{"books", 30, 1, .epochs = 1, .document_length = 4, .packing = "documents",
                     .repeat_percent = 50},
                    {"code", 900, .weight = 20},
                    {"web", 700, .weight = 31}}};
    static const reference_events events = {2, {{0, .weights = {1}}, {0, .weights = {1, 20, 31}}}};
    const riffle_weight weights[] = {{"books", 1}, {"code", 20}, {"web", 31}};
    write_sources(&job, (storage){0});
    checker stopped = checker_with_events(&job, &(reference_events){1, {events.items[0]}}, 1);
    checker check = checker_with_events(&job, &events, 200);
    cr_assert(stopped.ends);
    riffle_loader *loader = open_replica(settings_for(&job, "journal=log"), 0, 1);
    MUST(riffle_set_weights(loader, weights, 1, &problem));
    MUST_FOLLOW(&stopped, loader, 1);
    MUST(riffle_set_weights(loader, weights, 3, &problem));
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    loader = open_replica(settings_for(&job, "journal=log replay=true"), 0, 1);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&stopped);
    checker_free(&check);
}

Test(changes, a_stop_on_exhaustion_names_the_source_and_new_weights_lift_it) {
    write_sources(&pair, (storage){0});
    riffle_loader *loader =
        open_replica(settings_for(&pair, "on_exhausted=error sources.web.epochs=1 batch=5"), 0, 1);
    int64_t inputs[40];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    while (riffle_next(loader, &batch, &problem) == RIFFLE_OK)
        continue;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_EXHAUSTED,
              "`web` has given its 1 epoch at sample 117");
    MUST(set(loader, 1, 0));
    MUST(riffle_next(loader, &batch, &problem));
    cr_assert_eq(riffle_position(loader), 122);
    MUST(riffle_close(loader));
}
