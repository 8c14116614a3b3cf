#include "runtime/settings/config.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "shuffle/source.h"

#include <stdlib.h>

#define TIMEOUT_MAX (UINT64_C(1000000000) * SECOND)

const char *source_name(const source_settings *source) {
    return source->name ? source->name : "default";
}

static int first_set(int choice, int otherwise) {
    return choice != CHOICE_UNSET ? choice : otherwise;
}

source_settings source_resolve_defaults(const source_settings *source, const job_settings *job) {
    source_settings resolved = *source;
    resolved.epochs = source->epochs ? source->epochs : job->epochs;
    resolved.packing = first_set(source->packing, job->packing);
    resolved.tail = first_set(source->tail, job->tail);
    resolved.carry_over = first_set(source->carry_over, job->carry_over);
    if (source->holdout == COUNT_UNSET)
        resolved.holdout = 0;
    if (source->group_documents == COUNT_UNSET)
        resolved.group_documents = job->group_documents;
    const bool has_groups = packing_has_groups((packing)resolved.packing);
    resolved.add_bos = first_set(source->add_bos, has_groups && source->bos != COUNT_WORD);
    /* `tail: drop` is for trainers that accept no masked label, so it turns this default off. */
    const bool masks = (resolved.packing == PACKING_DOCUMENTS && resolved.tail == TAIL_PAD) ||
                       resolved.packing == PACKING_BEST_FIT;
    resolved.mask_across_documents =
        first_set(source->mask_across_documents, first_set(job->mask_across_documents, masks));
    return resolved;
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

uint64_t settings_timeout(const job_settings *job) {
    return min_u64(decimal_times(job->timeout.value, SECOND, NULL), TIMEOUT_MAX);
}
