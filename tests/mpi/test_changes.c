/* Changes of weights, skips and riffle_sync on several ranks, under any layout. */
#include "tests/mpi/ranks.h"
#include "tests/support/random_calls.h"

#include <stdlib.h>

static const reference_job pair = {
    .seq_len = 8, .sources = {{"code", 900, .weight = 1}, {"web", 700, .weight = 3}}};

/* Each fits 4 or 6 ranks, and a `seq_len` of 12, 24 or 36. */
static const char *random_layout(void) {
    static const char *const of_4[] = {"", "layout.tp=2", "layout.cp=2", "layout.pp=2",
                                       "layout.pp=4"};
    static const char *const of_6[] = {"", "layout.cp=3", "layout.pp=3", "layout.pp=3 layout.tp=2",
                                       "layout.tp=2"};
    return (size == 4 ? of_4 : of_6)[random_below(5)];
}

static riffle_loader *open_any(const reference_job *job, const char *extra) {
    static const char *const ways[] = {"", "", "engine=direct", "aggregate=true", "group_size=2"};
    const char *layout = random_layout(), *way = ways[random_below(5)];
    const char *forced = getenv("TEST_SETTINGS");
    const int batch = 1 + (int)random_below(4), read_ahead = (int)random_below(9000);
    return ranks_open(settings_for(job, "batch=%d read_ahead=%d %s %s %s %s", batch, read_ahead,
                                   layout, way, extra, forced ? forced : ""),
                      MPI_COMM_WORLD);
}

static void barrier(void) {
    MPI_Barrier(MPI_COMM_WORLD);
}

static uint64_t any_length(void) {
    return 12 * (1 + random_below(3));
}

RANKS_TEST(changes, any_series_under_any_layouts_matches_the_reference, "ranks=4 threads",
           "ranks=4 level=single unsanitized slow", "ranks=6 unsanitized",
           "ranks=4 device=cuda cuda slow",
           "ranks=4 device=cuda fanout=nccl engine=collective nccl") {
    const rank_operations together = {ranks_write_sources, open_any, barrier, any_length};
    for (int trial = 0; trial < trials(6); trial++)
        random_calls(&together, trial, 16);
}

RANKS_TEST(changes, sync_applies_an_edit_everywhere_and_agrees_on_stopping, "ranks=3 threads") {
    static reference_events events = {1, {{.weights = {9, 1}}}};
    static const char *const ways[] = {"", "engine=direct", "layout.pp=3"};
    ranks_write_sources(&pair, (storage){0});
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        /* Only rank 0 reads it. */
        riffle_loader *loader =
            ranks_open(settings_for(&pair, "control=%s %s", rank ? "none" : "mix.yaml", ways[way]),
                       MPI_COMM_WORLD);
        riffle_info info = RIFFLE_INFO_INIT;
        MUST(riffle_get_info(loader, &info, &problem));
        events.items->position = 4 * (uint64_t)info.replicas;
        checker check = checker_with_events(&pair, &events, 100);
        if (info.loads)
            MUST_FOLLOW(&check, loader, 4);
        if (rank == 0)
            write_text("mix.yaml", "weights: {code: 0.9, web: 0.1}");
        riffle_decision decision = RIFFLE_DECISION_INIT;
        MUST(riffle_sync(loader, &decision, &problem));
        cr_assert(decision.weights_changed && !decision.stop);
        decision.stop = rank == 1;
        MUST(riffle_sync(loader, &decision, &problem));
        cr_assert(!decision.weights_changed && decision.stop);
        if (info.loads)
            MUST_FOLLOW(&check, loader, SIZE_MAX);
        MUST(riffle_close(loader));
        checker_free(&check);
    }
}

RANKS_TEST(changes, ranks_that_disagree_are_refused_and_nothing_changes, "ranks=3 threads") {
    ranks_write_sources(&pair, (storage){0});
    checker check = checker_for(&pair, 200);
    riffle_loader *loader = ranks_open(settings_for(&pair, "batch=2"), MPI_COMM_WORLD);
    MUST_FOLLOW(&check, loader, 2);
    riffle_weight weights[] = {{"code", 1}, {"web", rank == 2 ? 2 : 1}};
    MUST_FAIL(riffle_set_weights(loader, weights, 2, &problem), RIFFLE_ERR_USAGE,
              "different changes");
    weights[1].source = rank == 1 ? "www" : "web";
    MUST_FAIL(riffle_set_weights(loader, weights, 2, &problem), RIFFLE_ERR_SETTINGS,
              "rank 1: there is no source `www`");
    MUST_FAIL(riffle_skip(loader, 50, 1 + (uint64_t)rank, &problem), RIFFLE_ERR_USAGE, "different");
    if (rank == 1)
        MUST_FOLLOW(&check, loader, 1);
    MUST_FAIL(riffle_sync(loader, NULL, &problem), RIFFLE_ERR_USAGE,
              "different samples, 12 and 18");
    MUST_FAIL(riffle_skip(loader, 50, 1, &problem), RIFFLE_ERR_USAGE, "different samples");
    MUST_FOLLOW(&check, loader, SIZE_MAX);
    MUST(riffle_close(loader));

    loader = ranks_open(settings_for(&pair, "engine=direct"), MPI_COMM_WORLD);
    if (rank == 1)
        MUST(riffle_skip(loader, 50, 1, &problem));
    MUST_FAIL(riffle_sync(loader, NULL, &problem), RIFFLE_ERR_USAGE, "different changes");
    MUST(riffle_close(loader));
    checker_free(&check);
}

RANKS_TEST(changes, an_exchange_group_shares_the_reading_of_lengths, "ranks=4") {
    const reference_job job = {
        .seq_len = 64, .sources = {{"web", 1000000, .document_length = 3, .packing = "best_fit"}}};
    ranks_write_sources(&job, (storage){0});
    uint64_t documents;
    free(reference_bounds(job.sources, &documents));
    riffle_loader *loader = ranks_open(settings_for(&job, "batch=1"), MPI_COMM_WORLD);
    const double before = ranks_bytes_read();
    MUST(riffle_seek(loader, 14000, &problem));
    const double share = (ranks_bytes_read() - before) / (8.0 * (double)documents);
    cr_assert(share > 0.2 && share < 0.35, "%g of the bounds, and no tokens", share);
    MUST(riffle_close(loader));
}

RANKS_TEST(changes, evaluation_gives_every_label_once_beside_training, "ranks=6 unsanitized") {
    enum { TOKENS = 3000, IDS = 2 * 24 };
    static const char *const ways[] = {"", "layout.cp=3", "layout.pp=3 layout.cp=2",
                                       "engine=direct"};
    const reference_job job = {
        .seq_len = 24,
        .sources = {{"web", TOKENS, .epochs = 1, .document_length = 20, .packing = "best_fit"}}};
    ranks_write_sources(&job, (storage){0});
    uint64_t documents, *bounds = reference_bounds(job.sources, &documents);
    checker check = checker_for(&job, 1000);
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
        riffle_loader *training = ranks_open(settings_for(&job, "%s", ways[way]), MPI_COMM_WORLD);
        riffle_loader *held_out =
            ranks_open(settings_for(&job, "batch=2 seed=1 %s", ways[way]), MPI_COMM_WORLD);
        riffle_info info = RIFFLE_INFO_INIT;
        MUST(riffle_get_info(held_out, &info, &problem));
        int64_t inputs[IDS], labels[IDS];
        int times[TOKENS] = {0};
        riffle_batch batch = RIFFLE_BATCH_INIT;
        batch.input_ids = inputs, batch.labels = labels;
        while (riffle_next(held_out, &batch, &problem) == RIFFLE_OK) {
            for (int i = 0; i < 2 * info.row_len && info.stage == info.stages - 1; i++)
                if (labels[i] >= 10)
                    times[labels[i] - 10]++;
            MUST_FOLLOW(&check, training, 1);
            barrier(); /* would hang if any rank made another number of calls */
        }
        MPI_Allreduce(MPI_IN_PLACE, times, TOKENS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        for (uint64_t d = 0; d < documents; d++)
            for (uint64_t at = bounds[d]; at < bounds[d + 1]; at++)
                cr_assert_eq(times[at], at > bounds[d] && reference_token(0, at) != REFERENCE_EOS);
        MUST(riffle_close(held_out));
        MUST(riffle_close(training));
    }
    checker_free(&check);
    free(bounds);
}
