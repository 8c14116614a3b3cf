/* Which stream follows a restore. */
#include "tests/support/checker.h"

#include <stdio.h>

TestSuite(resume, .init = workspace_enter, .fini = workspace_leave, LABELS("threads"));

static const reference_job small = {
    .seq_len = 8,
    .seed = 11,
    .sources = {{"code", 60, .weight = 2, .epochs = 2}, {"web", 100, .weight = 5}}};

static void carry_state(riffle_loader *from, riffle_loader *to) {
    void *bytes;
    size_t size;
    MUST(riffle_state_get(from, &bytes, &size, &problem));
    MUST(riffle_state_set(to, bytes, size, &problem));
    riffle_state_free(bytes);
    cr_assert_eq(riffle_position(to), riffle_position(from));
}

Test(resume, at_every_position_and_then_for_three_more_epochs) {
    write_sources(&small, (storage){0});
    checker check = checker_for(&small, 160);
    riffle_loader *first = open_replica(settings_for(&small, "batch=1"), 0, 1);
    for (int position = 0; position < 70; position++) {
        const int size = 1 + position % 5;
        riffle_loader *next =
            open_replica(settings_for(&small, "batch=%d", 1 + position % 3), size - 1, size);
        carry_state(first, next);
        MUST_FOLLOW(&check, next, SIZE_MAX);
        MUST(riffle_seek(next, 0, &problem));
        MUST_FOLLOW(&check, next, 3);
        MUST(riffle_close(next));
        MUST_FOLLOW(&check, first, 1);
    }
    MUST(riffle_close(first));
    checker_free(&check);
}

Test(resume, random_jobs_through_a_chain_of_resizes) {
    for (int trial = 0; trial < trials(30); trial++) {
        const reference_job job = random_job();
        write_sources(&job, (storage){0});
        checker check = checker_for(&job, 2000);
        riffle_loader *loader = open_replica(settings_for(&job, "batch=1"), 0, 1);
        for (int segment = 0; segment < 6; segment++) {
            const int size = 1 + (int)random_below(5);
            riffle_loader *next =
                open_replica(settings_for(&job, "batch=%d", 1 + (int)random_below(3)), 0, size);
            carry_state(loader, next);
            MUST(riffle_close(loader));
            loader = next;
            MUST_FOLLOW(&check, loader, random_below(20));
        }
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}

static void save_at_sample_20(void) {
    write_sources(&small, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&small, "batch=1"), 0, 1);
    MUST(riffle_seek(loader, 20, &problem));
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_close(loader));
}

static void must_refuse(riffle_config *config, riffle_status status, const char *words) {
    riffle_loader *loader = open_replica(config, 0, 1);
    MUST_FAIL(riffle_restore(loader, "ckpt", 1, &problem), status, words);
    cr_assert_eq(riffle_position(loader), 0);
    MUST(riffle_close(loader));
}

Test(resume, another_stream_is_refused_by_name) {
    save_at_sample_20();
    must_refuse(settings_for(&small, "seed=12"), RIFFLE_ERR_SETTINGS, "`seed` is 12, but was 11");
    must_refuse(settings_for(&small, "seq_len=64"), RIFFLE_ERR_SETTINGS, "`carry_over: join`");
    must_refuse(settings_for(&small, "shuffle=none"), RIFFLE_ERR_SETTINGS, "`shuffle`");
    must_refuse(settings_for(&small, "sources.web.range=[0,0.5]"), RIFFLE_ERR_SETTINGS, "`range`");
    must_refuse(settings_for(&small, "sources.web.name=www"), RIFFLE_ERR_SETTINGS, "were `web`");
}

Test(resume, new_content_under_an_old_path_is_refused) {
    save_at_sample_20();
    write_sources(&(reference_job){.sources = {{.name = "web", .tokens = 100}}}, (storage){0});
    must_refuse(settings_for(&small, "batch=1"), RIFFLE_ERR_DATA, "`web`: its content changed");
    write_sources(&(reference_job){.sources = {small.sources[0], {.name = "web", .tokens = 101}}},
                  (storage){0});
    must_refuse(settings_for(&small, "batch=1"), RIFFLE_ERR_DATA, "101 tokens, but had 100");
}

Test(resume, a_moved_and_resharded_copy_is_accepted) {
    save_at_sample_20();
    write_sources(&small, (storage){.files = 4, .width = 8, .chunk = 5});
    cr_assert_eq(rename("web", "moved"), 0);
    checker check = checker_for(&small, 100);
    riffle_loader *loader = open_replica(settings_for(&small, "sources.web.path=moved/*.h5"), 0, 1);
    MUST(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem));
    cr_assert_eq(riffle_position(loader), 20);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));
    checker_free(&check);
}

/* Each segment has other weights, and in every fourth `code` is not listed at all. */
Test(resume, through_changes_of_mixture_each_source_gives_a_gapless_prefix_of_its_order) {
    enum { SEGMENTS = 24, CALLS = 11, KNOWN = SEGMENTS * CALLS };
    const reference_job both = {.seq_len = 8,
                                .sources = {{"code", 200, .weight = 1}, {"web", 300, .weight = 1}}};
    const reference_job alone[] = {{.seq_len = 8, .sources = {both.sources[0]}},
                                   {.seq_len = 8, .sources = {both.sources[1]}}};
    write_sources(&both, (storage){0});
    checker orders[2];
    size_t given[2] = {0};
    for (int s = 0; s < 2; s++)
        orders[s] = checker_for(&alone[s], KNOWN);
    for (int segment = 0; segment < SEGMENTS; segment++) {
        const bool web_only = segment % 4 == 2;
        riffle_loader *loader =
            open_replica(settings_for(web_only ? &alone[1] : &both, "sources.web.weight=0.%d",
                                      1 + (int)random_below(3)),
                         0, 1);
        if (segment > 0)
            MUST(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem));
        int64_t inputs[8];
        int32_t source;
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = inputs, batch.sources = &source;
        for (int call = 0; call < CALLS; call++) {
            MUST(riffle_next(loader, &batch, &problem));
            source += web_only;
            const uint64_t first = orders[source].samples[given[source]++].cells->offset;
            cr_assert(inputs[0] == reference_token(source, first) &&
                      inputs[2] == reference_token(source, first + 2));
        }
        if (web_only)
            MUST_FAIL(riffle_seek(loader, 0, &problem), RIFFLE_ERR_SETTINGS, "needs source `code`");
        MUST(riffle_save(loader, "ckpt", (uint64_t)segment, &problem));
        MUST(riffle_close(loader));
    }
    checker_free(&orders[0]);
    checker_free(&orders[1]);
    cr_assert(given[0] > 50 && strstr(notices, "`code` is gone") &&
              strstr(notices, "`code` is back"));
}

Test(resume, damaged_bytes_never_pass_for_another_state) {
    write_sources(&small, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&small, "batch=1"), 0, 1);
    MUST(riffle_seek(loader, 20, &problem));
    void *state;
    size_t size;
    MUST(riffle_state_get(loader, &state, &size, &problem));
    MUST(riffle_seek(loader, 3, &problem));
    for (size_t i = 0; i + 1 < size; i++) {
        cr_assert_eq(riffle_state_set(loader, state, i, NULL), RIFFLE_ERR_CHECKPOINT, "cut at %zu",
                     i);
        ((char *)state)[i] ^= 1;
        cr_assert_eq(riffle_state_set(loader, state, size, NULL), RIFFLE_ERR_CHECKPOINT, "byte %zu",
                     i);
        ((char *)state)[i] ^= 1;
    }
    cr_assert_eq(riffle_position(loader), 3);
    riffle_state_free(state);
    MUST(riffle_close(loader));
}
