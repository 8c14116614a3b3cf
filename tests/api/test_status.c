/* The status file of a C trainer, whose thread works beside the trainer's and the saver's. */
#include "tests/support/fake_clock.h"
#include "tests/support/workspace.h"

#include <jansson.h>

static const reference_job job = {
    .seq_len = 8, .sources = {{.name = "code", .tokens = 500}, {.name = "web", .tokens = 900}}};

static void set_up(void) {
    workspace_enter();
    write_sources(&job, (storage){0});
}

TestSuite(status, .init = set_up, .fini = workspace_leave, LABELS("threads"));

static void take_batch(riffle_loader *loader) {
    int64_t ids[8];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = ids;
    MUST(riffle_next(loader, &batch, &problem));
}

static double reported(const char *key) {
    char *text;
    MUST(riffle_folder_status("ckpt", &text, &problem));
    json_t *report = json_loads(text, 0, NULL);
    riffle_state_free(text);
    cr_assert(json_is_number(json_object_get(report, key)), "%s", key);
    const double value = json_number_value(json_object_get(report, key));
    json_decref(report);
    return value;
}

Test(status, the_rate_is_that_of_the_last_minutes) {
    riffle_loader *loader = open_replica(settings_for(&job, "batch=1 timeout=1e9"), 0, 4);
    MUST(riffle_claim_folder(loader, "ckpt", 0, &problem));
    fake_clock_set_speed(0);
    /* Each call gives the job 32 tokens: for an hour every 4 s, and then every 16 s. */
    for (int call = 0; call < 900 + 50; call++) {
        fake_clock_advance(call < 900 ? 4 : 16);
        take_batch(loader);
    }
    MUST(riffle_save_wait(loader, &problem));
    fake_clock_set_speed(1);
    cr_assert_float_eq(reported("tokens_per_second"), 2, 1e-3);
    cr_assert_eq(reported("position"), 4 * 950);
    MUST(riffle_close(loader));
}

/* A summary and a restore both free entries of the timeline, at which a snapshot points. */
Test(status, news_is_written_while_the_timeline_is_replaced) {
    riffle_loader *loader = open_replica(settings_for(&job, "batch=1 timeout=1e9"), 0, 1);
    MUST(riffle_save(loader, "ckpt", 0, &problem));
    for (int call = 1; call <= 1100; call++) {
        fake_clock_advance(call > 1010 && call < 1040 ? 11 : 0); /* the summary comes at 1,024 */
        take_batch(loader);
        MUST(riffle_set_weights(loader, (riffle_weight[]){{"code", 1}, {"web", 2 + call % 2}}, 2,
                                &problem));
    }
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST(riffle_save_wait(loader, &problem));
    cr_assert_eq(reported("position"), 1100);
    cr_assert_eq(reported("change_count"), 1 + 1100);
    take_batch(loader);
    MUST(riffle_restore(loader, "ckpt", 0, &problem));
    take_batch(loader);
    MUST(riffle_close(loader));
    cr_assert_eq(reported("position"), 1);
}

Test(status, null_arguments_are_refused) {
    char *text;
    MUST_FAIL(riffle_folder_status(NULL, &text, &problem), RIFFLE_ERR_USAGE, "`dir` is NULL");
    MUST_FAIL(riffle_folder_status(".", NULL, &problem), RIFFLE_ERR_USAGE, "`json` is NULL");
}
