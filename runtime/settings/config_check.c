#include "runtime/settings/config_check.h"

#include "runtime/settings/weights.h"
#include "shuffle/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *key_for_documents(const source_settings *source) {
    const bool truncates_rows =
        source->packing == PACKING_ROWS && source->overlong == OVERLONG_TRUNCATE;
    return source->add_bos                                       ? "add_bos"
           : source->add_eos                                     ? "add_eos"
           : source->min_length != 1                             ? "min_length"
           : source->max_length != COUNT_WORD                    ? "max_length"
           : source->overlong != OVERLONG_CUT && !truncates_rows ? "overlong"
                                                                 : NULL;
}

static riffle_status check_id(const char *key, uint64_t id, const job_settings *job,
                              riffle_error *err) {
    if (id >= COUNT_UNSET || id < job->vocab_size)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "`%s` is %" PRIu64 ", but `vocab_size` is %" PRIu64 "; check both", key, id,
                job->vocab_size);
}

static riffle_status check_packing(const source_settings *source, const job_settings *job,
                                   riffle_error *err) {
    const bool has_groups = packing_has_groups((packing)source->packing);
    if (!has_groups && key_for_documents(source))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`%s` needs `packing: documents` or `best_fit`; set one, or remove it",
                    key_for_documents(source));
    if (source->max_length < source->min_length)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`max_length` is below `min_length`, so no document passes; check both");
    if (source->repeat.value.digits == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`repeat` must be more than 0; to leave the source out, remove it");
    if (source->add_bos && source->bos == COUNT_WORD)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`add_bos` needs the id; give `bos`");
    if (source->tail == TAIL_DROP &&
        (source->packing == PACKING_BEST_FIT || source->packing == PACKING_ROWS))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`tail: drop` cannot remove the padding of `best_fit` or `rows`; use `packing: "
                    "documents`, or `tail: pad`");
    TRY(check_id("bos", source->bos, job, err));
    return check_id("eos", source->eos, job, err);
}

static riffle_status check_source(const source_list *sources, size_t index, riffle_error *err) {
    const source_settings *source = &sources->items[index], *first = sources->items;
    if (!source->name && sources->count > 1)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source %zu of %zu has no `name`; with several sources, give each one",
                    index + 1, sources->count);
    if (source->path.patterns.count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "source `%s` has no `path`; name its token files",
                    source_name(source));
    if (source->weight.given != first->weight.given)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source `%s` has a `weight` and `%s` has none; give one to all or to none",
                    source_name(source->weight.given ? source : first),
                    source_name(source->weight.given ? first : source));
    return RIFFLE_OK;
}

/* `names` has room for those of all sources. */
static riffle_status check_names(const riffle_config *config, const char **names,
                                 riffle_error *err) {
    const size_t count = config->sources.count;
    for (size_t i = 0; i < count; i++)
        names[i] = source_name(&config->sources.items[i]);
    qsort(names, count, sizeof *names, compare_by_name);
    for (size_t i = 1; i < count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS, "two sources are named `%s`; rename one",
                        names[i]);
    for (size_t i = 0; i < config->schedule.count; i++) {
        const schedule_entry *entry = &config->schedule.items[i];
        if (weights_check(&entry->weights, names, count, err) == RIFFLE_OK)
            continue;
        error_prepend(err, "`schedule`, at %" PRIu64 " tokens: ", entry->at_tokens);
        return err->status;
    }
    return RIFFLE_OK;
}

static riffle_status check_sources(const riffle_config *config, riffle_error *err) {
    const source_list *sources = &config->sources;
    if (sources->count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "there are no `sources`; add some, as in `sources: [{path: tokens.h5}]`");
    bool any_share = false;
    for (size_t i = 0; i < sources->count; i++) {
        const source_settings resolved = source_resolve_defaults(&sources->items[i], &config->job);
        TRY(check_source(sources, i, err));
        if (check_packing(&resolved, &config->job, err) != RIFFLE_OK) {
            error_prepend(err, "source `%s`: ", source_name(&resolved));
            return err->status;
        }
        any_share |= !resolved.weight.given || resolved.weight.value.digits > 0;
    }
    if (!any_share)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "every source's `weight` is 0; raise one");
    const char **names = calloc(sources->count, sizeof *names);
    const riffle_status status = names ? check_names(config, names, err) : FAIL_MEMORY(err);
    free(names);
    return status;
}

static riffle_status check_job(const job_settings *job, riffle_error *err) {
    if (job->seq_len == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`seq_len` is missing; add it, as in `seq_len: 4096`");
    if (job->seq_len * job->batch > BATCH_TOKENS_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`batch` times `seq_len` is over the limit of %" PRIu64
                    " tokens; `batch` counts the samples of one rank and one call",
                    BATCH_TOKENS_MAX);
    /* A replay is opened at each length that the run had, and takes the padding from the journal.
     */
    if (job->seq_len % job->pad_documents_to != 0 && !job->replay)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`seq_len` is %" PRIu64 ", which is no multiple of `pad_documents_to`, %" PRIu64
                    "; change one of them",
                    job->seq_len, job->pad_documents_to);
    if (job->fanout == FANOUT_NCCL && job->device != DEVICE_CUDA)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`fanout: nccl` needs `device: cuda`; set that, or `fanout: host`");
    if (settings_timeout(job) == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`timeout` must be more than 0 seconds");
    return check_id("pad_id", job->pad_id, job, err);
}

riffle_status config_check(const riffle_config *config, riffle_error *err) {
    riffle_status status = check_job(&config->job, err);
    if (status == RIFFLE_OK)
        status = check_sources(config, err);
    if (status == RIFFLE_OK && config->job.replay && !config->journal)
        status = FAIL(err, RIFFLE_ERR_SETTINGS, "`replay` needs the file; give `journal`");
    if (status != RIFFLE_OK && config->file)
        error_prepend(err, "%s: ", config->file);
    return status;
}
