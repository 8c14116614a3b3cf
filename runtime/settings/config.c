#include "runtime/settings/config.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/settings/options.h"
#include "shuffle/source.h"

#include <stdlib.h>

#define TIMEOUT_MAX (UINT64_C(1000000000) * SECOND)

const char *source_name(const source_settings *source) {
    return source->name ? source->name : "default";
}

static int first_set(int choice, int otherwise) {
    return choice != CHOICE_UNSET ? choice : otherwise;
}

source_settings source_settled(const source_settings *source, const job_settings *job) {
    source_settings settled = *source;
    settled.epochs = source->epochs ? source->epochs : job->epochs;
    settled.packing = first_set(source->packing, job->packing);
    settled.tail = first_set(source->tail, job->tail);
    const bool has_groups = packing_has_groups((packing)settled.packing);
    settled.add_bos = first_set(source->add_bos, has_groups && source->bos != COUNT_WORD);
    /* Whoever drops the tail cannot take a masked label. */
    const bool masks = (settled.packing == PACKING_DOCUMENTS && settled.tail == TAIL_PAD) ||
                       settled.packing == PACKING_BEST_FIT;
    settled.mask_across_documents =
        first_set(source->mask_across_documents, first_set(job->mask_across_documents, masks));
    return settled;
}

void weight_list_clear(weight_list *weights) {
    for (size_t i = 0; i < weights->count; i++)
        free(weights->items[i].name);
    free(weights->items);
    *weights = (weight_list){0};
}

void schedule_list_clear(schedule_list *schedule) {
    for (size_t i = 0; i < schedule->count; i++)
        weight_list_clear(&schedule->items[i].weights);
    free(schedule->items);
    *schedule = (schedule_list){0};
}

void path_setting_clear(path_setting *path) {
    free(path->base);
    path->base = NULL;
    string_list_clear(&path->patterns);
}

bool path_setting_is_none(const path_setting *path) {
    return path->patterns.count == 1 && strcasecmp(path->patterns.items[0], "none") == 0;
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
    (*config)->default_gpu = -1;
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

void riffle_config_set_default_gpu(riffle_config *config, int gpu) {
    if (config)
        config->default_gpu = gpu;
}

void riffle_config_set_transform(riffle_config *config, riffle_transform transform, void *context) {
    if (config) {
        config->transform = transform;
        config->transform_context = context;
    }
}

void riffle_config_set_interrupt(riffle_config *config, int (*is_interrupted)(void *context),
                                 void *context) {
    if (config) {
        config->is_interrupted = is_interrupted;
        config->interrupt_context = context;
    }
}

uint64_t settings_timeout(const job_settings *job) {
    return min_u64(decimal_times(job->timeout.value, SECOND, NULL), TIMEOUT_MAX);
}
