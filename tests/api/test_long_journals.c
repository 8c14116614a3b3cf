/* Runs with so many changes that summaries are made, and that opening leaves the journal unread. */
#include "base/arithmetic.h"
#include "base/files.h"
#include "tests/support/workspace.h"

#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const reference_job pair = {
    .seq_len = 8, .seed = 5, .sources = {{"code", 900, .weight = 1}, {"web", 700, .weight = 3}}};

static void set_up(void) {
    workspace_enter();
    write_sources(&pair, (storage){0});
}

TestSuite(long_journals, .init = set_up, .fini = workspace_leave, LABELS("threads"));

enum { ONE_SUMMARY = 1100, SHORT = 300 };

/* A hash of the next sample. */
static uint64_t take(riffle_loader *loader) {
    int64_t inputs[8];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    MUST(riffle_next(loader, &batch, &problem));
    return (uint64_t)inputs[0] << 32 | (uint64_t)inputs[7];
}

/* Sets new weights before each of the samples up to `end`, and notes what they were. */
static void change_at_each_step(riffle_loader *loader, uint64_t end, uint64_t *samples) {
    for (uint64_t step = riffle_position(loader); step < end; step++) {
        const riffle_weight weights[] = {{"code", (double)(2 + step % 5)}, {"web", 3}};
        MUST(riffle_set_weights(loader, weights, 2, &problem));
        samples[step] = take(loader);
    }
}

static void assert_gives(riffle_loader *loader, uint64_t end, const uint64_t *samples) {
    for (uint64_t step = riffle_position(loader); step < end; step++)
        cr_assert_eq(take(loader), samples[step], "sample %lu", step);
    MUST(riffle_close(loader));
}

static riffle_loader *open_with(const char *extra) {
    return open_replica(settings_for(&pair, "%s", extra), 0, 1);
}

static void run_and_save(const char *extra, uint64_t end, uint64_t *samples) {
    riffle_loader *loader = open_with(extra);
    change_at_each_step(loader, end, samples);
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
}

static off_t size_of(const char *path) {
    struct stat info;
    cr_assert_eq(stat(path, &info), 0);
    return info.st_size;
}

static atomic_size_t json_allocations;

static void *count_allocation(size_t bytes) {
    json_allocations++;
    return malloc(bytes);
}

/* Parsing is what costs, and each value that it finds is an allocation. */
static size_t cost_of_a_resume(uint64_t position) {
    json_allocations = 0;
    riffle_loader *loader = open_with("journal=log");
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    cr_assert_eq(riffle_position(loader), position);
    const size_t cost = json_allocations;
    take(loader);
    MUST(riffle_close(loader));
    return cost;
}

Test(long_journals, the_cost_of_a_resume_does_not_grow_with_the_journal) {
    static uint64_t samples[ONE_SUMMARY];
    json_set_alloc_funcs(count_allocation, free);
    run_and_save("journal=log", SHORT, samples);
    const size_t early = cost_of_a_resume(SHORT);
    remove_tree("ckpt");
    cr_assert_eq(unlink("log"), 0);
    run_and_save("journal=log", ONE_SUMMARY, samples);
    cr_assert_lt(cost_of_a_resume(ONE_SUMMARY), early + early / 4);
    /* A hole takes no room on the disk. */
    cr_assert_eq(truncate("log", (off_t)40 << 30), 0);
    cr_assert_lt(cost_of_a_resume(ONE_SUMMARY), early + early / 4);
}

Test(long_journals, a_fresh_start_follows_one_whatever_its_first_call) {
    static uint64_t samples[ONE_SUMMARY];
    run_and_save("journal=log", ONE_SUMMARY, samples);
    const off_t before = size_of("log");
    assert_gives(open_with("journal=log"), ONE_SUMMARY, samples);
    cr_assert_not_null(strstr(notices, "its changes happen again"));

    riffle_loader *loader = open_with("journal=log");
    void *state;
    size_t bytes;
    MUST(riffle_state_get(loader, &state, &bytes, &problem));
    riffle_state_free(state);
    MUST(riffle_seek(loader, ONE_SUMMARY - 90, &problem));
    assert_gives(loader, ONE_SUMMARY, samples);

    /* These are the journal's first weights, so they void nothing. */
    loader = open_with("journal=log");
    change_at_each_step(loader, 1, samples);
    assert_gives(loader, SHORT, samples);

    loader = open_with("journal=log");
    riffle_sample *shown;
    MUST(riffle_show(loader, SHORT, &shown, &problem));
    cr_assert_eq((uint64_t)shown->input_ids[0] << 32 | (uint64_t)shown->input_ids[7],
                 samples[SHORT]);
    riffle_sample_free(shown);
    MUST(riffle_close(loader));
    cr_assert_eq(size_of("log"), before);
}

Test(long_journals, that_of_another_run_refuses_a_fresh_start_but_not_a_resume) {
    static uint64_t samples[SHORT];
    run_and_save("journal=log", SHORT, samples);
    const off_t before = size_of("log");
    riffle_loader *loader = open_with("journal=log sources.code.epochs=99");
    MUST(riffle_sync(loader, NULL, &problem));
    for (int attempt = 0; attempt < 2; attempt++)
        MUST_FAIL(riffle_seek(loader, 1, &problem), RIFFLE_ERR_SETTINGS,
                  "began with other settings");
    MUST(riffle_save_wait(loader, &problem));
    cr_assert_eq(size_of("log"), before);
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    MUST(riffle_seek(loader, 0, &problem));
    assert_gives(loader, SHORT, samples);
}

Test(long_journals, a_fresh_start_opens_the_sources_that_a_resume_added) {
    static uint64_t samples[SHORT + 60];
    reference_job three = pair;
    three.sources[2] = (reference_source){"wiki", 500, .weight = 9};
    write_sources(&three, (storage){0});
    run_and_save("journal=log", SHORT, samples);
    riffle_loader *loader = open_replica(settings_for(&three, "journal=log"), 0, 1);
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    for (size_t step = SHORT; step < SHORT + 60; step++)
        samples[step] = take(loader);
    MUST(riffle_close(loader));
    assert_gives(open_with("journal=log"), SHORT + 60, samples);

    /* Past 4 MiB, opening leaves even this journal unread, in case a resume follows. */
    char *text;
    size_t bytes;
    MUST(file_read_whole("log", 1 << 20, &text, &bytes, &problem));
    const int first_line = (int)strcspn(text, "\n");
    FILE *padded = fopen("log", "w");
    fprintf(padded, "%.*s\n%*s", first_line, text, 5 << 20, "");
    fputs(text + first_line, padded);
    cr_assert_eq(fclose(padded), 0);
    free(text);
    loader = open_with("journal=log");
    MUST(riffle_seek(loader, SHORT - 1, &problem));
    MUST_FAIL(
        riffle_seek(loader, SHORT + 1, &problem), RIFFLE_ERR_SETTINGS,
        "needs source `wiki` as it was then; open a loader with `journal` and `replay: true`");
    MUST(riffle_close(loader));
    assert_gives(open_with("journal=log replay=true"), SHORT + 60, samples);
}

Test(long_journals, a_rank_that_sees_less_of_it_than_there_was_does_not_start) {
    static uint64_t samples[SHORT];
    run_and_save("journal=log", SHORT, samples);
    riffle_loader *loader = open_with("journal=log");
    cr_assert_eq(truncate("log", 5000), 0);
    MUST_FAIL(riffle_seek(loader, 1, &problem), RIFFLE_ERR_IO, "log is missing here, or shorter");
    MUST(riffle_close(loader));
}

Test(long_journals, a_new_folder_gets_the_whole_of_one_and_its_end_replays_from_a_summary) {
    static uint64_t samples[ONE_SUMMARY];
    riffle_loader *loader = open_with("batch=1");
    MUST(riffle_save(loader, "first", 0, &problem));
    MUST(riffle_save_wait(loader, &problem));
    change_at_each_step(loader, ONE_SUMMARY, samples);
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_seek(loader, 0, &problem));
    MUST(riffle_close(loader));
    loader = open_with("journal=ckpt/journal.jsonl replay=true");
    cr_assert_eq(riffle_position(loader), 0);
    assert_gives(loader, ONE_SUMMARY, samples);

    char *text;
    size_t bytes;
    MUST(file_read_whole("ckpt/journal.jsonl", 1 << 20, &text, &bytes, &problem));
    write_text("end", strstr(text, "{\"event\": \"summary\""));
    free(text);
    loader = open_with("journal=end replay=true");
    cr_assert_eq(riffle_position(loader), 1023);
    MUST(riffle_restore(loader, "ckpt", 1, &problem));
    MUST(riffle_seek(loader, 1023, &problem));
    assert_gives(loader, ONE_SUMMARY, samples);
}

Test(long_journals, a_fresh_start_follows_a_source_that_was_edited_and_put_back) {
    static uint64_t samples[SHORT + 40];
    run_and_save("journal=log", SHORT, samples);
    for (size_t step = SHORT; step < SHORT + 40;) {
        riffle_loader *loader =
            open_with(step == SHORT ? "journal=log sources.web.eos=7" : "journal=log");
        MUST(riffle_restore(loader, "ckpt", 1, &problem));
        for (int i = 0; i < 20; i++)
            samples[step++] = take(loader);
        MUST(riffle_save(loader, "ckpt", 1, &problem));
        MUST(riffle_close(loader));
    }
    assert_gives(open_with("journal=log"), SHORT + 40, samples);
}

/* The share of `code` in the state of a loader that has the journal, and has not been used. */
static double share_before_the_first_use(void) {
    riffle_loader *fresh = open_with("journal=log"), *other = open_with("batch=1");
    void *state;
    size_t bytes;
    MUST(riffle_state_get(fresh, &state, &bytes, &problem));
    MUST(riffle_state_set(other, state, bytes, &problem));
    riffle_state_free(state);
    riffle_source_info code = RIFFLE_SOURCE_INFO_INIT;
    MUST(riffle_get_source(other, 0, &code, &problem));
    MUST(riffle_close(fresh));
    MUST(riffle_close(other));
    return code.share;
}

/* Before the last change at sample 0 come no others, many, or enough for a summary. */
Test(long_journals, a_state_from_before_the_first_use_has_the_changes_at_sample_0) {
    static uint64_t samples[SHORT];
    const int counts[] = {0, SHORT, ONE_SUMMARY};
    for (size_t i = 0; i < LENGTH_OF(counts); i++) {
        riffle_loader *loader = open_with("journal=log");
        for (int change = 0; change < counts[i]; change++) {
            const riffle_weight weights[] = {{"code", 1}, {"web", 10 + change}};
            MUST(riffle_set_weights(loader, weights, 2, &problem));
        }
        change_at_each_step(loader, SHORT, samples);
        MUST(riffle_close(loader));
        cr_assert_eq(share_before_the_first_use(), 2.0 / (2 + 3), "after %d others", counts[i]);
        cr_assert_eq(unlink("log"), 0);
    }
}

static uint64_t bytes_read_by_this_process(void) {
    char *text;
    size_t bytes;
    if (file_read_whole("/proc/self/io", KIB, &text, &bytes, &problem) != RIFFLE_OK)
        cr_skip_test("this kernel does not count the bytes that a process reads");
    const uint64_t count = strtoull(text + strlen("rchar:"), NULL, 10);
    free(text);
    return count;
}

Test(long_journals, opening_reads_only_the_first_lines_of_one, LABELS("unsanitized")) {
    static uint64_t samples[SHORT];
    run_and_save("journal=log", SHORT, samples);
    cr_assert_eq(truncate("log", 5 * MIB), 0);
    const uint64_t before = bytes_read_by_this_process();
    MUST(riffle_close(open_with("journal=log")));
    cr_assert_lt(bytes_read_by_this_process() - before, MIB / 2);
}
