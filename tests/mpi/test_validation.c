/* A validation loader beside the training's, on several ranks. */
#include "tests/mpi/ranks.h"

#include <stdio.h>
#include <stdlib.h>

enum { SEQ_LEN = 8, BATCH = 2, HOLDOUT = 300, TOKENS = 2000 };

static const reference_job job = {.seq_len = SEQ_LEN,
                                  .seed = 3,
                                  .sources = {{"code", TOKENS, .weight = 1, .document_length = 20},
                                              {"web", TOKENS, .weight = 9, .document_length = 20}}};

static riffle_loader *open_with(const char *extra) {
    return ranks_open(
        settings_for(&job, "batch=%d sources.web.holdout=%d %s", BATCH, HOLDOUT, extra),
        MPI_COMM_WORLD);
}

/* Adds up the ids of the labels that all replicas get, to the end of the stream. */
static int64_t sum_of_labels(riffle_loader *loader) {
    riffle_info info = RIFFLE_INFO_INIT;
    MUST(riffle_get_info(loader, &info, &problem));
    int64_t inputs[BATCH * SEQ_LEN], labels[BATCH * SEQ_LEN], sum = 0;
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    batch.labels = labels;
    while (riffle_next(loader, &batch, &problem) == RIFFLE_OK)
        for (int i = 0; info.tp_rank == 0 && info.stage == 0 && i < BATCH * info.row_len; i++)
            sum += labels[i] == RIFFLE_IGNORE_LABEL ? 0 : labels[i];
    cr_assert_eq(problem.status, RIFFLE_END, "%s", problem.message);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

/* `web` is the second source, so its bounds are read on a rank other than 0. */
RANKS_TEST(validation, each_layout_evaluates_again_and_again_beside_the_training,
           "ranks=4 threads") {
    ranks_write_sources(&job, (storage){.files = 2});
    uint64_t documents;
    uint64_t *starts = reference_bounds(&job.sources[1], &documents);
    int64_t expected = 0;
    for (uint64_t d = 0; starts[d + 1] <= HOLDOUT; d++)
        for (uint64_t offset = starts[d] + 1; offset < starts[d + 1]; offset++)
            expected += reference_token(1, offset);
    free(starts);
    const char *const layouts[] = {"engine=direct", "layout.tp=2", "layout.cp=2", "layout.pp=4"};
    riffle_loader *training = open_with("engine=collective");
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        char extra[128];
        snprintf(extra, sizeof extra, "split=validation sources.web.packing=best_fit %s",
                 layouts[i]);
        riffle_loader *validation = open_with(extra);
        for (int pass = 0; pass < 2; pass++) {
            MUST(riffle_seek(training, riffle_position(training) + 5, &problem));
            cr_assert_eq(sum_of_labels(validation), expected, "%s", layouts[i]);
            MUST(riffle_seek(validation, 0, &problem));
        }
        MUST(riffle_close(validation));
    }
    MUST(riffle_close(training));
}

RANKS_TEST(validation, an_overlap_in_one_process_is_refused_on_every_rank, "ranks=3") {
    ranks_write_sources(&job, (storage){0});
    uint64_t documents;
    uint64_t *starts = reference_bounds(&job.sources[0], &documents);
    const bool documents_first = starts[documents / 2] > TOKENS / 2;
    free(starts);
    const char *const format = "sources.code.range=%s sources.code.packing=%s";
    riffle_loader *first =
        rank != 1 ? NULL
                  : open_replica(settings_for(&job, format, "[0,0.5]",
                                              documents_first ? "documents" : "concat"),
                                 0, 1);
    riffle_config *config =
        settings_for(&job, format, "[0.5,1]", documents_first ? "concat" : "documents");
    riffle_loader *second;
    MUST_FAIL(riffle_open_mpi(config, MPI_COMM_WORLD, &second, &problem), RIFFLE_ERR_SETTINGS,
              "use `holdout`");
    MUST(riffle_close(first));
    MUST(riffle_close(ranks_open(config, MPI_COMM_WORLD)));
}
