/* What riffle_next gives on one rank, for any settings and any way of storing the tokens. */
#include "tests/support/checker.h"

#include <pthread.h>
#include <unistd.h>

TestSuite(batches, .init = workspace_enter, .fini = workspace_leave, LABELS("threads"));

static const reference_job two_sources = {
    .seq_len = 16,
    .seed = 3,
    .sources = {{"code", 900, .weight = 1, .epochs = 1},
                {"web", 2500, .weight = 1, .epochs = 2, .has_eos = true}}};

Test(batches, random_jobs_match_the_reference) {
    for (int trial = 0; trial < trials(150); trial++) {
        const reference_job job = random_job();
        write_sources(&job,
                      (storage){.files = 1 + (int)random_below(3), .width = 2 << random_below(2)});
        checker check = checker_for(&job, 1500);
        check.id_type = trial % 2 ? RIFFLE_INT32 : RIFFLE_INT64;
        const int size = 1 + (int)random_below(12), batch = 1 + (int)random_below(6);
        const uint64_t read_ahead = trial % 8 ? random_below(20000) : 8 << 20;
        const uint64_t block_cache = random_below(2) ? random_below(3000) : 1 << 20;
        static const char *const caches[] = {"none", "memory", "none", ".", "none"};
        riffle_config *config =
            settings_for(&job, "batch=%d read_ahead=%lu block_cache=%lu cache=%s", batch,
                         read_ahead, block_cache, caches[trial % 5]);
        riffle_loader *loader = open_replica(config, (int)random_below((uint64_t)size), size);
        MUST_FOLLOW(&check, loader, SIZE_MAX);
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}

Test(batches, cut_sequence_by_sequence_match_the_reference) {
    for (int trial = 0; trial < trials(40); trial++) {
        const int cp = 2 + (int)random_below(3), batch = 1 + (int)random_below(5);
        const reference_job drawn = random_job_to_cut(cp);
        write_sources(&drawn, (storage){.width = 2 << random_below(2)});
        checker check = checker_for(&drawn, 300);
        check.id_type = trial % 2 ? RIFFLE_INT32 : RIFFLE_INT64;
        check.split = SPLIT_DOCUMENTS;
        riffle_config *config =
            settings_for(&drawn, "batch=%d layout.cp=%d cp_split=documents read_ahead=%dKi", batch,
                         cp, trial % 8);
        riffle_loader *loader = open_replica(config, (int)random_below(2 * (uint64_t)cp), 2 * cp);
        MUST_FOLLOW(&check, loader, SIZE_MAX);
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}

Test(batches, do_not_depend_on_how_tokens_are_stored) {
    static const storage ways[] = {{.width = 2, .is_signed = true},
                                   {.width = 2, .big_endian = true},
                                   {.width = 4, .is_signed = true},
                                   {.width = 8, .is_signed = true, .big_endian = true},
                                   {.files = 70},
                                   {.chunk = 7},
                                   {.chunk = 100000},
                                   {.width = 4, .chunk = 100, .gzip = true, .files = 12}};
    checker check = checker_for(&two_sources, 1000);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        write_sources(&two_sources, ways[i]);
        riffle_loader *loader = open_replica(settings_for(&two_sources, "batch=5"), 0, 1);
        MUST_FOLLOW(&check, loader, SIZE_MAX);
        MUST(riffle_close(loader));
    }
    checker_free(&check);
}

Test(batches, seek_goes_both_ways_and_a_refusal_changes_nothing) {
    write_sources(&two_sources, (storage){0});
    checker check = checker_for(&two_sources, 1000);
    riffle_loader *loader = open_replica(settings_for(&two_sources, "batch=2"), 1, 3);
    for (int i = 0; i < 100; i++) {
        const uint64_t position = random_below(check.count + 1);
        MUST(riffle_seek(loader, position, &problem));
        cr_assert_eq(riffle_position(loader), position);
        MUST_FOLLOW(&check, loader, random_below(9));
        MUST_FAIL(riffle_seek(loader, check.count + 1, &problem), RIFFLE_ERR_USAGE,
                  "the stream ends at");
        MUST(riffle_quiesce(loader, &problem));
        MUST_FOLLOW(&check, loader, 2);
    }
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(batches, each_replica_sees_both_halves_of_an_even_mix) {
    write_sources(&two_sources, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&two_sources, "batch=1"), 0, 2);
    int64_t inputs[16];
    int32_t source, from_web = 0;
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs, batch.sources = &source;
    for (int i = 0; i < 50; i++) {
        MUST(riffle_next(loader, &batch, &problem));
        from_web += source;
    }
    cr_assert(from_web > 12 && from_web < 38, "%d of 50", from_web);
    MUST(riffle_close(loader));
}

Test(batches, a_source_that_runs_out_gets_one_notice_and_the_counts_add_up) {
    write_sources(&two_sources, (storage){.files = 2});
    checker check = checker_for(&two_sources, 1000);
    riffle_loader *loader = open_replica(settings_for(&two_sources, "batch=4"), 0, 1);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    cr_assert(strstr(notices, "`code` has given its 1 epoch") && strchr(notices, '\n')[1] == '\0',
              "%s", notices);
    riffle_source_info web = RIFFLE_SOURCE_INFO_INIT;
    MUST(riffle_get_source(loader, 1, &web, &problem));
    cr_assert_str_eq(web.name, "web");
    cr_assert(web.files == 2 && web.tokens == 2500 && web.samples == 157 &&
              web.samples_given == 314);
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    MUST(riffle_stats(loader, &statistics, &problem));
    cr_assert_eq(statistics.batches, (57 + 314 + 3) / 4);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(batches, blocks_are_read_whole_and_once) {
    const reference_job job = {.seq_len = 16,
                               .shuffle = "blocks",
                               .block_samples = 50,
                               .window_blocks = 4,
                               .sources = {{"web", 16 * 2000 + 1, .epochs = 1}}};
    write_sources(&job, (storage){0});
    checker check = checker_for(&job, 3000);
    riffle_loader *loader = open_replica(settings_for(&job, "read_ahead=0"), 0, 1);
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    riffle_statistics statistics = RIFFLE_STATISTICS_INIT;
    MUST(riffle_stats(loader, &statistics, &problem));
    cr_assert_eq(statistics.ranges_read, 40);
    cr_assert_eq(statistics.bytes_read, 40UL * 801 * 2);
    MUST(riffle_close(loader));
    checker_free(&check);
}

Test(batches, a_file_cut_short_is_an_error_and_never_zeros) {
    checker check = checker_for(&two_sources, 1000);
    for (uint64_t chunk = 0; chunk <= 64; chunk += 64) {
        write_sources(&two_sources, (storage){.chunk = chunk});
        riffle_loader *loader = open_replica(settings_for(&two_sources, "read_ahead=0"), 0, 1);
        MUST_FOLLOW(&check, loader, 10);
        MUST(riffle_quiesce(loader, &problem));
        cr_assert_eq(truncate("web/part-0.h5", 4000), 0);
        for (int again = 0; again < 2; again++) {
            const char *mismatch = checker_follow(&check, loader, SIZE_MAX);
            cr_assert(mismatch && strstr(mismatch, "web/part-0.h5"), "%s", mismatch);
        }
        MUST(riffle_save(loader, chunk ? "b" : "a", 1, &problem));
        MUST(riffle_close(loader));
    }
    checker_free(&check);
}

static void *follow_to_the_end(void *loader) {
    checker check = checker_for(&two_sources, 1000);
    const bool differs = checker_follow(&check, loader, SIZE_MAX) != NULL;
    checker_free(&check);
    return riffle_close(loader) != RIFFLE_OK || differs ? loader : NULL;
}

Test(batches, loaders_on_several_threads_share_hdf5_safely) {
    write_sources(&two_sources, (storage){.chunk = 64, .gzip = true, .files = 3});
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        riffle_config *config = settings_for(&two_sources, "read_ahead=0");
        riffle_config_set_notice_handler(config, NULL, NULL);
        cr_assert_eq(
            pthread_create(&threads[i], NULL, follow_to_the_end, open_replica(config, i, 3)), 0);
    }
    for (int i = 0; i < 3; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        cr_assert_null(failed);
    }
}

Test(batches, misuse_is_an_error_and_no_crash) {
    write_sources(&two_sources, (storage){0});
    riffle_config *config = settings_for(&two_sources, "batch=1");
    riffle_loader *loader;
    MUST_FAIL(riffle_open(config, 2, 2, &loader, &problem), RIFFLE_ERR_USAGE, "no rank 2 of 2");
    MUST_FAIL(riffle_open(NULL, 0, 1, &loader, &problem), RIFFLE_ERR_SETTINGS, "NULL");
    cr_assert_null(loader);
    loader = open_replica(config, 0, 1);
    riffle_batch batch = RIFFLE_BATCH_INIT;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "input_ids");
    MUST_FAIL(riffle_next(loader, &(riffle_batch){0}, &problem), RIFFLE_ERR_USAGE,
              "RIFFLE_BATCH_INIT");
    MUST_FAIL(riffle_save(loader, "", 1, &problem), RIFFLE_ERR_USAGE, "empty");
    cr_assert_eq(riffle_next(NULL, &batch, NULL), RIFFLE_ERR_USAGE);
    cr_assert_eq(riffle_position(loader), 0);
    MUST(riffle_close(loader));
    MUST(riffle_close(NULL));
}

Test(batches, buffers_that_do_not_fit_the_settings_are_refused) {
    write_sources(&two_sources, (storage){0});
    riffle_loader *loader =
        open_replica(settings_for(&two_sources, "batch=4 seq_len=16 layout.cp=2"), 0, 2);
    int32_t ids[4][8], bounds[4 * 16 + 1];
    const riffle_batch fitting = {.size = sizeof fitting,
                                  .id_type = RIFFLE_INT32,
                                  .input_ids = ids,
                                  .cu_seqlens = bounds,
                                  .rows = 4,
                                  .row_len = 8,
                                  .ids_bytes = sizeof ids,
                                  .cu_seqlens_bytes = sizeof bounds};
    riffle_batch batch = fitting;
    batch.rows = 12;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "12 rows, but `batch` is 4");
    batch = fitting;
    batch.row_len = 16;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "this rank rows of 8");
    batch = fitting;
    batch.id_type = RIFFLE_INT64;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "int64 ids take 256");
    batch = fitting;
    batch.ids_bytes *= 2;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "int32 ids take 128");
    batch = fitting;
    batch.cu_seqlens_bytes--;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "260 may be written");
    batch.cu_seqlens = NULL, batch.cu_seqlens_padded = bounds;
    MUST_FAIL(riffle_next(loader, &batch, &problem), RIFFLE_ERR_USAGE, "260 may be written");
    cr_assert_eq(riffle_position(loader), 0);
    batch = fitting;
    MUST(riffle_next(loader, &batch, &problem));
    cr_assert_eq(batch.row_count, 4);
    MUST(riffle_close(loader));
}
