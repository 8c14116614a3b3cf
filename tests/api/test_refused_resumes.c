/* A resume that could not give each label once is refused by name, and the run stays as it was. */
#include "tests/support/checker.h"

#include <stdio.h>

TestSuite(refused_resumes, .init = workspace_enter, .fini = workspace_leave);

static const char *const packings[] = {NULL, "documents", "best_fit", "rows"};

/* Its files are part-0 to part-3, of which the last two are shards of 200 tokens. */
static reference_job growing(const char *packing) {
    return (reference_job){.seq_len = 8,
                           .sources = {{"code", 300, .weight = 1},
                                       {"web", 800, .weight = 2, .document_length = 5,
                                        .packing = packing, .overlong = packing ? "truncate" : NULL,
                                        .grows = true, .shards = {200, 200}}}};
}

static void write_files(const reference_job *job) {
    write_sources(job, (storage){.files = 2});
}

static void move(const char *from, const char *to) {
    cr_assert_eq(rename(from, to), 0, "%s", from);
}

/* The run takes up its last shard at sample 20, and is saved at 40. */
static checker save_run(const reference_job *job, reference_events *events) {
    reference_job first = *job;
    first.sources[1].shards[1] = 0;
    remove_tree("ckpt");
    for (uint64_t step = 1; step <= 2; step++) {
        write_files(step == 1 ? &first : job);
        riffle_loader *loader = open_replica(settings_for(job, "batch=1"), 0, 1);
        if (step == 2)
            MUST(riffle_restore(loader, "ckpt", 1, &problem));
        MUST(riffle_seek(loader, 20 * step, &problem));
        MUST(riffle_save(loader, "ckpt", step, &problem));
        MUST(riffle_close(loader));
    }
    *events = (reference_events){1, {{20, .resumes = true, *job}}};
    checker check = checker_with_events(&first, events, 400);
    check.job = job;
    return check;
}

static void must_refuse(riffle_config *config, riffle_status status, const char *words) {
    riffle_loader *loader = open_replica(config, 0, 1);
    MUST_FAIL(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem), status, words);
    cr_assert_not_null(strstr(problem.message, "`web`"), "%s", problem.message);
    cr_assert_eq(riffle_position(loader), 0);
    MUST(riffle_close(loader));
}

/* With the files put right, the run goes on, and its journal replays from the start. */
static void must_be_as_it_was(checker *check) {
    write_files(check->job);
    riffle_loader *loader = open_replica(settings_for(check->job, "batch=3"), 0, 1);
    MUST(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem));
    cr_assert_eq(riffle_position(loader), 40);
    MUST_FOLLOW(check, loader, SIZE_MAX);
    MUST(riffle_seek(loader, 0, &problem));
    MUST_FOLLOW(check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
}

static void lose_the_last_file(reference_job *job) {
    job->sources[1].shards[1] = 0;
    write_files(job);
}

static void add_a_file(reference_job *job) {
    job->sources[1].shards[2] = 200;
    write_files(job);
}

static void add_a_file_without_grows(reference_job *job) {
    add_a_file(job);
    job->sources[1].grows = false;
}

static void swap_two_files(reference_job *job) {
    write_files(job);
    move("web/part-2.h5", "swapped");
    move("web/part-3.h5", "web/part-2.h5");
    move("swapped", "web/part-3.h5");
}

static void add_a_file_in_the_middle(reference_job *job) {
    add_a_file(job);
    move("web/part-4.h5", "added");
    move("web/part-3.h5", "web/part-4.h5");
    move("added", "web/part-3.h5");
}

/* Another source's tokens count from another start. */
static void replace_a_file(reference_job *job, const char *path) {
    write_sources(&(reference_job){.sources = {job->sources[1]}}, (storage){.files = 2});
    move(path, "other");
    add_a_file(job);
    move("other", path);
}

static void replace_the_first_file(reference_job *job) {
    replace_a_file(job, "web/part-0.h5");
}

static void replace_the_last_old_file(reference_job *job) {
    replace_a_file(job, "web/part-3.h5");
}

Test(refused_resumes, a_source_may_only_gain_files_at_its_end) {
    static const struct {
        void (*edit)(reference_job *job);
        const char *words;
    } cases[] = {{lose_the_last_file, "1000 tokens, but had 1200"},
                 {add_a_file_without_grows, "`grows: true`"},
                 {swap_two_files, "changed"},
                 {add_a_file_in_the_middle, "changed"},
                 {replace_the_first_file, "changed"},
                 {replace_the_last_old_file, "changed"}};
    static reference_events events;
    for (size_t p = 0; p < sizeof packings / sizeof *packings; p++) {
        const reference_job job = growing(packings[p]);
        checker check = save_run(&job, &events);
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
            reference_job edited = job;
            cases[i].edit(&edited);
            must_refuse(settings_for(&edited, "batch=1"), RIFFLE_ERR_DATA, cases[i].words);
            must_be_as_it_was(&check);
        }
        checker_free(&check);
    }
}

Test(refused_resumes, a_longer_length_needs_carry_over_under_concat_with_a_global_shuffle) {
    static reference_events events;
    const reference_job job = growing(NULL);
    checker check = save_run(&job, &events);
    must_refuse(settings_for(&job, "seq_len=9 sources.code.carry_over=join"), RIFFLE_ERR_SETTINGS,
                "`carry_over");
    must_be_as_it_was(&check);
    checker_free(&check);
}
