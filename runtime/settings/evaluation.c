#include "runtime/settings/evaluation.h"

static source_settings source_for_evaluation(const source_settings *given,
                                             const job_settings *job) {
    /* Some defaults depend on `tail`. They are resolved first, so that labels are masked as they
     * are in training. */
    source_settings source = source_resolve_defaults(given, job);
    source.tail = TAIL_PAD;
    source.epochs = 1;
    source.repeat.value = (decimal){.digits = 1};
    source.weight = (optional_decimal){0};
    source.restart = 0;
    if (job->split == SPLIT_VALIDATION) {
        source.range[0] = (decimal){0};
        source.range[1] = (decimal){.digits = 1};
    }
    return source;
}

riffle_status evaluation_settings(const riffle_config *config, riffle_config *out,
                                  riffle_error *err) {
    *out = *config;
    out->sources = (source_list){0};
    out->schedule = (schedule_list){0};
    out->journal = out->control = NULL;
    out->job.evaluation = true;
    out->job.replay = false;
    out->job.last_call = LAST_CALL_FILL;
    out->job.on_exhausted = ON_EXHAUSTED_DROP;
    for (size_t i = 0; i < config->sources.count; i++) {
        const source_settings source =
            source_for_evaluation(&config->sources.items[i], &config->job);
        if (config->job.split != SPLIT_VALIDATION || source.holdout > 0)
            TRY(ARRAY_PUSH(&out->sources, source, err));
    }
    if (out->sources.count > 0 || config->sources.count == 0)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s%s`split: validation` gives the tokens that are held out, but no source has a "
                "`holdout`; give it one, or use `evaluation: true` for whole sources",
                config->file ? config->file : "", config->file ? ": " : "");
}
