/* An evaluation beside a training run, and two loaders in one process. Which tokens each split has
 * is tested through the command, in tests/cli/test_validation.py. */
#include "riffle_plan.h"
#include "runtime/catalog/fingerprint.h"
#include "runtime/catalog/open.h"
#include "tests/support/workspace.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static const reference_job job = {
    .seq_len = 8, .seed = 5, .sources = {{"web", 3000, .document_length = 20}}};

static void set_up(void) {
    workspace_enter();
    write_sources(&job, (storage){.files = 3});
}

TestSuite(validation, .init = set_up, .fini = workspace_leave, LABELS("threads"));

#define HOLDOUT "sources.web.holdout=200 "

static riffle_loader *open_with(const char *extra) {
    return open_replica(settings_for(&job, "%s", extra), 0, 1);
}

static riffle_status copy_state(riffle_loader *from, riffle_loader *to) {
    void *state;
    size_t bytes;
    MUST(riffle_state_get(from, &state, &bytes, &problem));
    const riffle_status status = riffle_state_set(to, state, bytes, &problem);
    riffle_state_free(state);
    return status;
}

static int64_t labels_to_the_end(riffle_loader *loader) {
    int64_t inputs[64], count = 0;
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = inputs;
    while (riffle_next(loader, &batch, &problem) == RIFFLE_OK)
        count += batch.label_count;
    cr_assert_eq(problem.status, RIFFLE_END, "%s", problem.message);
    return count;
}

Test(validation, an_evaluation_refuses_changes_and_folders) {
    riffle_loader *loader = open_with(HOLDOUT "split=validation");
    MUST_FAIL(riffle_set_weights(loader, &(riffle_weight){"web", 1}, 1, &problem), RIFFLE_ERR_USAGE,
              "takes no weights");
    MUST_FAIL(riffle_skip(loader, 1, 1, &problem), RIFFLE_ERR_USAGE, "skips nothing");
    const char *const words = "uses no checkpoint folder";
    MUST_FAIL(riffle_save(loader, "ckpt", 1, &problem), RIFFLE_ERR_USAGE, words);
    MUST_FAIL(riffle_save_on_this_rank(loader, "ckpt", 1, &problem), RIFFLE_ERR_USAGE, words);
    MUST_FAIL(riffle_claim_folder(loader, "ckpt", 1, &problem), RIFFLE_ERR_USAGE, words);
    MUST_FAIL(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem), RIFFLE_ERR_USAGE, words);
    cr_assert_eq(labels_to_the_end(loader), 199);
    MUST(riffle_close(loader));
    cr_assert(!exists("ckpt"));
}

Test(validation, neither_loader_takes_the_state_of_the_other) {
    riffle_loader *training = open_with(HOLDOUT "sources.web.restart=1");
    const char *const kinds[] = {HOLDOUT "split=validation", HOLDOUT "evaluation=true"};
    MUST(riffle_seek(training, 3, &problem));
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        riffle_loader *evaluation = open_with(kinds[i]);
        MUST_FAIL(copy_state(training, evaluation), RIFFLE_ERR_SETTINGS, "of a training run");
        MUST_FAIL(copy_state(evaluation, training), RIFFLE_ERR_SETTINGS, "of an evaluation");
        cr_assert(riffle_position(evaluation) == 0 && riffle_position(training) == 3);
        MUST(riffle_close(evaluation));
    }
    MUST(riffle_close(training));
}

Test(validation, an_evaluation_goes_on_from_its_state_only_if_nothing_has_changed) {
    riffle_loader *saved = open_with(HOLDOUT "split=validation");
    MUST(riffle_seek(saved, 10, &problem));
    const struct {
        const char *settings;
        int64_t labels_left, labels;
    } cases[] = {{HOLDOUT "split=validation sources.web.weight=3", 199 - 10 * 8, 199},
                 {HOLDOUT "split=validation seq_len=32", 199, 199},
                 {"sources.web.holdout=300 split=validation", 299, 299},
                 {HOLDOUT "evaluation=true", 2799, 2799}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        riffle_loader *loader = open_with(cases[i].settings);
        MUST(copy_state(saved, loader));
        cr_assert_eq(labels_to_the_end(loader), cases[i].labels_left, "%s", cases[i].settings);
        MUST(riffle_seek(loader, 0, &problem));
        cr_assert_eq(labels_to_the_end(loader), cases[i].labels);
        MUST(riffle_close(loader));
    }
    MUST(riffle_close(saved));
}

/* Two sets of settings whose ranges meet at one half, and share tokens. Which of the two packings
 * must take the first half for that depends on the documents' lengths. */
static void overlapping_halves(riffle_config *halves[2]) {
    uint64_t documents;
    uint64_t *starts = reference_bounds(job.sources, &documents);
    const uint64_t by_documents = starts[documents / 2], by_tokens = job.sources->tokens / 2;
    free(starts);
    cr_assert_neq(by_documents, by_tokens);
    const bool documents_first = by_documents > by_tokens;
    halves[0] = settings_for(&job, "sources.web.range=[0,0.5] sources.web.packing=%s",
                             documents_first ? "documents" : "concat");
    halves[1] = settings_for(&job, "sources.web.range=[0.5,1] sources.web.packing=%s",
                             documents_first ? "concat" : "documents");
}

static riffle_status open_and_close(const riffle_config *config) {
    riffle_loader *loader;
    const riffle_status status = riffle_open(config, 0, 1, &loader, &problem);
    MUST(riffle_close(loader));
    return status;
}

Test(validation, ranges_that_meet_but_share_tokens_are_refused_while_both_would_be_open) {
    riffle_config *halves[2];
    overlapping_halves(halves);
    for (int first = 0; first < 2; first++) {
        riffle_loader *loader;
        MUST(riffle_open(halves[first], 0, 1, &loader, &problem));
        MUST_FAIL(open_and_close(halves[!first]), RIFFLE_ERR_SETTINGS, "use `holdout`");
        cr_assert(strstr(problem.message, "[0, 0.5]") && strstr(problem.message, "[0.5, 1]"));
        MUST(open_and_close(halves[first]));
        MUST(riffle_close(open_with("batch=1")));
        riffle_forecast *forecast;
        MUST(riffle_plan(halves[!first], 0, 0, &forecast, &problem));
        riffle_forecast_free(forecast);
        MUST(riffle_close(loader));
        MUST(open_and_close(halves[!first]));
    }
    riffle_config_destroy(halves[0]);
    riffle_config_destroy(halves[1]);
}

Test(validation, the_files_decide_whether_two_loaders_overlap_and_not_their_names) {
    riffle_config *halves[2];
    overlapping_halves(halves);
    riffle_loader *loader = open_replica(halves[0], 0, 1);
    cr_assert_eq(symlink("web", "link"), 0);
    MUST(riffle_config_set(halves[1], "sources.0.name", "other", &problem));
    MUST(riffle_config_set(halves[1], "sources.0.path", "link", &problem));
    MUST_FAIL(open_and_close(halves[1]), RIFFLE_ERR_SETTINGS, "source `other`");
    cr_assert_not_null(strstr(problem.message, "source `web`"));

    reference_job twin = job;
    twin.sources->name = "twin";
    write_sources(&twin, (storage){.files = 3});
    MUST(riffle_config_set(halves[1], "sources.0.path", "twin", &problem));
    MUST(open_and_close(halves[1]));
    riffle_config_destroy(halves[1]);
    MUST(riffle_close(loader));
}

Test(validation, ranges_that_meet_under_one_packing_are_allowed) {
    const char *const packings[] = {"concat", "documents"};
    for (size_t i = 0; i < LENGTH_OF(packings); i++) {
        const char *const format = "sources.web.range=%s sources.web.packing=%s";
        riffle_loader *first =
            open_replica(settings_for(&job, format, "[0,0.5]", packings[i]), 0, 1);
        MUST(riffle_close(open_replica(settings_for(&job, format, "[0.5,1]", packings[i]), 0, 1)));
        MUST(riffle_close(first));
    }
}

/* Opens each of the two while the other is open. */
static void must_refuse_together(const char *one, const char *other, const char *words) {
    for (int turn = 0; turn < 2; turn++) {
        riffle_loader *loader = open_with(turn ? one : other);
        riffle_config *second = settings_for(&job, "%s", turn ? other : one);
        MUST_FAIL(open_and_close(second), RIFFLE_ERR_SETTINGS, words);
        MUST(riffle_close(loader));
        MUST(open_and_close(second));
        riffle_config_destroy(second);
    }
}

/* After a growth, the training would take the first 90% of the new files, and the other loader the
 * last 10% of all. */
Test(validation, a_source_that_grows_cannot_be_split_by_range) {
    must_refuse_together("sources.web.range=[0,0.9] sources.web.grows=true",
                         "sources.web.range=[0.9,1]", "moves when its source grows");
    riffle_loader *loader = open_with("sources.web.range=[0,0.9] sources.web.grows=true");
    MUST(riffle_close(open_with("sources.web.range=[0,0.9] sources.web.grows=true")));
    MUST(riffle_close(loader));
}

Test(validation, training_must_hold_out_all_that_a_validation_loader_gives) {
    must_refuse_together("batch=1", HOLDOUT "split=validation", "trains on 200 tokens");
    must_refuse_together("sources.web.holdout=150", HOLDOUT "split=validation",
                         "trains on 50 tokens");
    riffle_loader *loader = open_with(HOLDOUT "split=validation");
    MUST(riffle_close(open_with("sources.web.holdout=300")));
    MUST(riffle_close(open_with("sources.web.range=[0.5,1]")));
    MUST(riffle_close(open_with("evaluation=true")));
    MUST(riffle_close(loader));
}

static void *try_to_open(void *config) {
    riffle_loader *loader;
    riffle_open(config, 0, 1, &loader, NULL);
    return loader;
}

Test(validation, of_two_that_overlap_and_open_at_once_one_is_refused) {
    riffle_config *halves[2];
    overlapping_halves(halves);
    for (int trial = 0; trial < trials(8); trial++) {
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, try_to_open, halves[0]), 0);
        void *first, *second = try_to_open(halves[1]);
        pthread_join(thread, &first);
        cr_assert_neq(!first, !second);
        MUST(riffle_close(first ? first : second));
    }
    riffle_config_destroy(halves[0]);
    riffle_config_destroy(halves[1]);
}

static void open_catalog(catalog *out, const char *path, const char *packing) {
    riffle_config *config = settings_for(
        &job, HOLDOUT "sources.web.range=[0,0.9] sources.web.path=%s sources.web.packing=%s", path,
        packing);
    communicator *alone;
    MUST(comm_alone(0, 1, &alone, &problem));
    MUST(catalog_open(out, config, NULL, alone, &problem));
    comm_destroy(alone);
    riffle_config_destroy(config);
}

Test(validation, a_source_that_grew_has_its_old_fingerprint_at_its_old_size) {
    const char *const packings[] = {"concat", "documents"};
    for (size_t i = 0; i < LENGTH_OF(packings); i++) {
        catalog before, after;
        open_catalog(&before, "web/*0.h5", packings[i]);
        open_catalog(&after, "web", packings[i]);
        const corpus_source *old = before.corpus.sources.items;
        source_fingerprint found;
        fingerprinter *hasher;
        MUST(fingerprinter_create(&after, &hasher, &problem));
        MUST(fingerprint_at_size(hasher, 0, (source_size){old->tokens, old->documents}, &found,
                                 &problem));
        fingerprinter_destroy(hasher);
        cr_assert_eq(found.hash, before.fingerprints->hash);
        cr_assert_eq(found.range.count, before.stream_sources->range.count);
        cr_assert_neq(found.hash, after.fingerprints->hash);
        catalog_clear(&before);
        catalog_clear(&after);
    }
}
