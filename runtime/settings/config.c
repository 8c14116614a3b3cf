#include "runtime/settings/config.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/settings/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TIMEOUT_MAX (UINT64_C(1000000000) * SECOND)

const char *source_name(const source_settings *source) {
    return source->name ? source->name : "default";
}

void path_setting_clear(path_setting *path) {
    free(path->base);
    path->base = NULL;
    string_list_clear(&path->patterns);
}

void source_settings_clear(source_settings *source) {
    options_reset(source_options, source);
}

riffle_status source_list_add(source_list *sources, riffle_error *err) {
    if (sources->count == SOURCES_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "more than %d sources; give files that share a weight as one source's `path`",
                    SOURCES_MAX);
    source_settings source = {0};
    options_reset(source_options, &source);
    return ARRAY_PUSH(sources, source, err);
}

void source_list_clear(source_list *sources) {
    for (size_t i = 0; i < sources->count; i++)
        source_settings_clear(&sources->items[i]);
    free(sources->items);
    *sources = (source_list){0};
}

riffle_status riffle_config_create(riffle_config **config, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    *config = calloc(1, sizeof **config);
    if (!*config)
        return FAIL_MEMORY(err);
    options_reset(job_options, *config);
    (*config)->notices.handler = notice_to_stderr;
    return RIFFLE_OK;
}

void riffle_config_destroy(riffle_config *config) {
    if (!config)
        return;
    options_reset(job_options, config);
    free(config->file);
    free(config);
}

void riffle_config_set_notice_handler(riffle_config *config, riffle_notice_handler handler,
                                      void *context) {
    if (config)
        config->notices = (notifier){handler, context};
}

void riffle_config_set_nccl_comm(riffle_config *config, void *comm) {
    if (config)
        config->nccl_comm = comm;
}

uint64_t settings_timeout(const job_settings *job) {
    return min_u64(decimal_times(job->timeout.value, SECOND, NULL), TIMEOUT_MAX);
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

static riffle_status check_names_differ(const source_list *sources, json_t *seen,
                                        riffle_error *err) {
    for (size_t i = 0; i < sources->count; i++) {
        const char *name = source_name(&sources->items[i]);
        if (json_object_get(seen, name))
            return FAIL(err, RIFFLE_ERR_SETTINGS, "two sources are named `%s`; rename one", name);
        if (json_object_set_new(seen, name, json_true()) != 0)
            return FAIL_MEMORY(err);
    }
    return RIFFLE_OK;
}

static riffle_status check_sources(const source_list *sources, riffle_error *err) {
    if (sources->count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "there are no `sources`; add some, as in `sources: [{path: tokens.h5}]`");
    bool any_share = false;
    for (size_t i = 0; i < sources->count; i++) {
        TRY(check_source(sources, i, err));
        any_share |= !sources->items[i].weight.given || sources->items[i].weight.value.digits > 0;
    }
    if (!any_share)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "every source's `weight` is 0; raise one");
    json_t *seen = json_object();
    const riffle_status status = check_names_differ(sources, seen, err);
    json_decref(seen);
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
    if (job->fanout == FANOUT_NCCL && job->device != DEVICE_CUDA)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`fanout: nccl` needs `device: cuda`; set that, or `fanout: host`");
    if (settings_timeout(job) == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`timeout` must be more than 0 seconds");
    return RIFFLE_OK;
}

riffle_status config_check(const riffle_config *config, riffle_error *err) {
    riffle_status status = check_job(&config->job, err);
    if (status == RIFFLE_OK)
        status = check_sources(&config->sources, err);
    if (status != RIFFLE_OK && config->file)
        error_prepend(err, "%s: ", config->file);
    return status;
}

static bool describe_one(json_t *all, const char *group, const char *name, const char *key,
                         const char *value) {
    json_t *dotted = json_sprintf("%s%s%s%s", group, name, *name ? "." : "", key);
    const bool added = json_object_set_new(all, json_string_value(dotted), json_string(value)) == 0;
    json_decref(dotted);
    return added;
}

static bool describe_table(json_t *all, const char *group, const char *name, const option *table,
                           const void *owner) {
    char buffer[OPTION_TEXT_SIZE];
    for (; table->name; table++)
        if ((option_is_scalar(table) || table->kind == OPTION_RANGE) &&
            !describe_one(all, group, name, table->name, option_format(table, owner, buffer)))
            return false;
    return true;
}

json_t *config_describe(const riffle_config *config) {
    json_t *all = json_object();
    bool whole = describe_table(all, "", "", job_options, config) &&
                 describe_table(all, "layout.", "", layout_options, &config->job.layout);
    for (size_t i = 0; whole && i < config->sources.count; i++) {
        const source_settings *source = &config->sources.items[i];
        whole = describe_table(all, "sources.", source_name(source), source_options, source);
    }
    char *const *hints = config->mpi_hints.items;
    for (size_t i = 0; whole && i < config->mpi_hints.count; i += 2)
        whole = describe_one(all, "mpi_hints.", "", hints[i], hints[i + 1]);
    const riffle_coordinates *at = &config->coordinates;
    if (whole && at->size != 0)
        whole = json_object_set_new(all, "coordinates",
                                    json_sprintf("dp %d x tp %d x cp %d x pp %d", at->replicas,
                                                 at->tp_size, at->cp_size, at->stages)) == 0;
    if (whole)
        return all;
    json_decref(all);
    return NULL;
}
