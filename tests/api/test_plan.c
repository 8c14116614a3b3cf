/* riffle_plan against the reference stream, and reading settings back. */
#include "riffle_plan.h"
#include "tests/support/workspace.h"

TestSuite(plan, .init = workspace_enter, .fini = workspace_leave);

static riffle_forecast *plan_of(riffle_config *config, uint64_t tokens) {
    riffle_forecast *forecast;
    MUST(riffle_plan(config, tokens, 0, &forecast, &problem));
    riffle_config_destroy(config);
    return forecast;
}

static reference_job job_that_runs_out(void) {
    static const char *const names[REFERENCE_SOURCES_MAX] = {"a", "b", "c", "d", "e", "f"};
    reference_job job = {.seq_len = 4, .seed = random_below(1000)};
    for (uint64_t s = 0, count = 1 + random_below(REFERENCE_SOURCES_MAX); s < count; s++)
        job.sources[s] = (reference_source){.name = names[s],
                                            .tokens = 10 + random_below(300),
                                            .weight = 1 + random_below(9),
                                            .epochs = 1 + random_below(3)};
    return job;
}

Test(plan, each_source_runs_out_where_it_does_in_the_reference) {
    for (int trial = 0; trial < trials(40); trial++) {
        const reference_job job = job_that_runs_out();
        write_sources(&job, (storage){0});
        size_t count;
        reference_sample *samples = reference_stream(&job, NULL, 10000, &count, &(bool){0});
        const uint64_t budget = 1 + random_below(count);
        uint64_t given[REFERENCE_SOURCES_MAX] = {0}, ends[REFERENCE_SOURCES_MAX] = {0};
        for (size_t i = 0; i < count; i++) {
            given[samples[i].source] += i < budget;
            ends[samples[i].source] = 4 * (i + 1);
        }
        riffle_forecast *forecast = plan_of(settings_for(&job, "batch=1"), 4 * budget - 1);
        cr_assert_eq(forecast->samples, budget);
        cr_assert_eq(forecast->ends_at_tokens, 4 * count);
        for (size_t s = 0; job.sources[s].name; s++) {
            cr_assert_str_eq(forecast->sources[s]->name, job.sources[s].name);
            cr_assert_eq(forecast->sources[s]->samples_given, given[s]);
            cr_assert_eq(forecast->sources[s]->runs_out_at_tokens, ends[s]);
        }
        riffle_forecast_free(forecast);
        reference_free(samples, count);
    }
}

static const reference_job hundred_samples = {.seq_len = 8,
                                              .sources = {{.name = "web", .tokens = 801}}};

Test(plan, without_a_budget_it_takes_the_whole_stream_or_one_epoch_of_an_endless_one) {
    write_sources(&hundred_samples, (storage){0});
    riffle_forecast *endless = plan_of(settings_for(&hundred_samples, "batch=1"), 0);
    cr_assert(endless->tokens == 800 && endless->ends_at_tokens == RIFFLE_NEVER);
    cr_assert_eq(endless->sources[0]->first_epoch_ends_at_tokens, 800);
    cr_assert_eq(endless->sources[0]->runs_out_at_tokens, RIFFLE_NEVER);
    cr_assert_eq(endless->warning_count, 0);
    riffle_forecast *five = plan_of(settings_for(&hundred_samples, "sources.web.epochs=5"), 0);
    cr_assert(five->tokens == 4000 && five->ends_at_tokens == 4000 && five->warning_count == 1);
    cr_assert_not_null(strstr(five->warnings[0], "`web` would repeat: 5 epochs"));
    riffle_forecast_free(endless);
    riffle_forecast_free(five);
}

Test(plan, it_needs_no_gpu_and_no_other_rank_and_leaves_the_journal_alone) {
    write_sources(&hundred_samples, (storage){0});
    riffle_config *config = settings_for(
        &hundred_samples, "layout.tp=4 device=cuda fanout=nccl journal=run.jsonl replay=true");
    riffle_forecast *forecast = plan_of(config, 80);
    cr_assert(forecast->samples == 10 && !exists("run.jsonl"));
    riffle_forecast_free(forecast);
    MUST_FAIL(riffle_plan(NULL, 0, 0, &forecast, &problem), RIFFLE_ERR_USAGE, "`config` is NULL");
}

Test(plan, a_resume_goes_on_from_the_checkpoint_or_lists_why_it_cannot) {
    write_sources(&hundred_samples, (storage){0});
    riffle_loader *loader = open_replica(settings_for(&hundred_samples, "batch=1"), 0, 1);
    MUST(riffle_seek(loader, 25, &problem));
    MUST(riffle_save(loader, "ckpt", 3, &problem));
    MUST(riffle_close(loader));

    riffle_config *config = settings_for(&hundred_samples, "seq_len=16 sources.web.epochs=2");
    riffle_forecast *forecast;
    MUST(riffle_plan_resume(config, "ckpt", RIFFLE_NEWEST, 0, 0, &forecast, &problem));
    cr_assert(forecast->resume->refusal_count == 1 && forecast->samples == 0);
    cr_assert(forecast->resume->step == 3 && forecast->resume->tokens == 200);
    cr_assert_eq(forecast->sources[0]->mask->tokens, 800);
    riffle_forecast_free(forecast);

    MUST(riffle_config_set(config, "carry_over", "mask", &problem));
    MUST(riffle_plan_resume(config, "ckpt", 3, 0, 0, &forecast, &problem));
    cr_assert(forecast->resume->refusal_count == 0 && forecast->resume->notice_count == 1);
    cr_assert(forecast->samples == 25 + 50 + 50 && forecast->tokens == 200 + 800 + 800);
    cr_assert_eq(forecast->sources[0]->first_epoch_ends_at_tokens, 200 + 800);
    riffle_forecast_free(forecast);
    MUST_FAIL(riffle_plan_resume(config, "ckpt", 4, 0, 0, &forecast, &problem),
              RIFFLE_ERR_CHECKPOINT, "no checkpoint of step 4");
    MUST_FAIL(riffle_plan_resume(config, NULL, 3, 0, 0, &forecast, &problem), RIFFLE_ERR_USAGE,
              "`dir` is NULL");
    riffle_config_destroy(config);
}

static const char *value_of(const riffle_config *config, const char *key) {
    static char value[4200];
    MUST(riffle_config_get(config, key, value, sizeof value, &problem));
    return value;
}

Test(plan, settings_are_read_back_in_one_spelling) {
    riffle_config *config = settings_for(&hundred_samples, "seq_len=4Ki layout.cp=2 timeout=2.50");
    cr_assert_str_eq(value_of(config, "seq_len"), "4096");
    cr_assert_str_eq(value_of(config, "layout.cp"), "2");
    cr_assert_str_eq(value_of(config, "timeout"), "2.5");
    cr_assert_str_eq(value_of(config, "shuffle"), "global");
    cr_assert_str_eq(value_of(config, "journal"), "");
    cr_assert_str_eq(value_of(config, "sources.web.dataset"), "");
    MUST(riffle_config_set(config, "sources.web.dataset", "unset", &problem));
    cr_assert_str_eq(value_of(config, "sources.0.dataset"), "unset");
    MUST(riffle_config_set(config, "journal", "/runs/a.jsonl", &problem));
    cr_assert_str_eq(value_of(config, "journal"), "/runs/a.jsonl");

    char small[5];
    MUST(riffle_config_get(config, "seq_len", small, 5, &problem));
    MUST_FAIL(riffle_config_get(config, "seq_len", small, 4, &problem), RIFFLE_ERR_USAGE, "of 5");
    MUST_FAIL(riffle_config_get(config, "sources", small, 5, &problem), RIFFLE_ERR_USAGE,
              "several values");
    MUST_FAIL(riffle_config_get(config, "sed", small, 5, &problem), RIFFLE_ERR_SETTINGS, "`seed`");
    riffle_config_destroy(config);
}
