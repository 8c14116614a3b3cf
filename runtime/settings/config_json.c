#include "runtime/settings/config_json.h"

#include "base/arithmetic.h"
#include "runtime/settings/config_check.h"
#include "runtime/settings/document.h"
#include "runtime/settings/weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool describe_one(json_t *all, const char *group, const char *name, const char *key,
                         const char *value) {
    json_t *dotted = json_sprintf("%s%s%s%s", group, name, *name ? "." : "", key);
    const bool added = json_object_set_new(all, json_string_value(dotted),
                                           json_string(value ? value : "unset")) == 0;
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

static bool describe_schedule(json_t *all, const schedule_list *schedule) {
    json_t *entries = schedule_to_json(schedule);
    char *text = json_dumps(entries, JSON_COMPACT | JSON_SORT_KEYS);
    const bool added = text && describe_one(all, "", "", "schedule", text);
    free(text);
    json_decref(entries);
    return added;
}

static bool describe_presence(json_t *all, const char *key, bool is_given) {
    return describe_one(all, "", "", key, is_given ? "given" : NULL);
}

/* JSON holds only UTF-8, so of any other path the ranks compare only that it is given. */
static bool describe_exclude(json_t *all, const source_settings *source) {
    json_t *path = json_string(source->exclude);
    const bool added = describe_one(all, "sources.", source_name(source), "exclude",
                                    source->exclude && !path ? "given" : source->exclude);
    json_decref(path);
    return added;
}

json_t *config_describe(const riffle_config *config) {
    json_t *all = json_object();
    bool whole = describe_table(all, "", "", job_options, config) &&
                 describe_table(all, "layout.", "", layout_options, &config->job.layout) &&
                 describe_schedule(all, &config->schedule) &&
                 describe_presence(all, "journal", config->journal) &&
                 describe_presence(all, "transform", config->transform);
    for (size_t i = 0; whole && i < config->sources.count; i++) {
        const source_settings *source = &config->sources.items[i];
        whole = describe_table(all, "sources.", source_name(source), source_options, source) &&
                describe_exclude(all, source);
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

static bool export_keys(json_t *to, const option *table, const void *owner, const char *const *keys,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        const option *found;
        char buffer[OPTION_TEXT_SIZE];
        if (option_find(table, keys[i], &found, &(riffle_error){0}) != RIFFLE_OK)
            return false;
        const char *text = option_format(found, owner, buffer);
        if (text && json_object_set_new(to, keys[i], json_string(text)) != 0)
            return false;
    }
    return true;
}

/* JSON holds only UTF-8, so any other path is left out. */
static json_t *export_paths(const path_setting *path) {
    json_t *all = json_array();
    for (size_t i = 0; i < path->patterns.count; i++) {
        const char *pattern = path->patterns.items[i];
        const bool is_relative = *pattern != '/' && strncmp(pattern, "~/", 2) != 0;
        json_array_append_new(all, is_relative ? json_sprintf("%s/%s", path->base, pattern)
                                               : json_string(pattern));
    }
    return all;
}

static bool export_part_paths(json_t *entry, const source_settings *source) {
    bool whole = true;
    for (file_part part = PART_MASK; part < PART_INDEX && whole; part++) {
        const path_setting *path = &source->parts[part].path;
        char key[32];
        snprintf(key, sizeof key, "%s_path", part_keys[part]);
        whole = path->patterns.count == 0 ||
                json_object_set_new(entry, key,
                                    path_setting_is_none(path) ? json_string("none")
                                                               : export_paths(path)) == 0;
    }
    return whole;
}

static json_t *export_source(const source_settings *source) {
    static const char *const keys[] = {"dataset",
                                       "dtype",
                                       "packing",
                                       "tail",
                                       "eos",
                                       "bos",
                                       "add_bos",
                                       "add_eos",
                                       "min_length",
                                       "max_length",
                                       "grows",
                                       "overlong",
                                       "loss_mask",
                                       "mask_across_documents",
                                       "mask_dataset",
                                       "labels_dataset",
                                       "padding_dataset",
                                       "positions_dataset",
                                       "ignore_label",
                                       "invert_mask",
                                       "partial_mask",
                                       "keep_unlabelled"};
    char from[DECIMAL_TEXT_SIZE], to[DECIMAL_TEXT_SIZE];
    decimal_format(source->range[0], from);
    decimal_format(source->range[1], to);
    json_t *entry = json_pack("{ss so s[ss]}", "name", source_name(source), "path",
                              export_paths(&source->path), "range", from, to);
    if (export_keys(entry, source_options, source, keys, LENGTH_OF(keys)) &&
        (source->holdout == 0 ||
         export_keys(entry, source_options, source, (const char *[]){"holdout"}, 1)) &&
        export_part_paths(entry, source))
        return entry;
    json_decref(entry);
    return NULL;
}

json_t *config_export_sources(const riffle_config *config) {
    static const char *const keys[] = {"seq_len", "seed", "shuffle", "block_samples",
                                       "window_blocks"};
    json_t *all = json_object();
    bool whole = export_keys(all, job_options, config, keys, LENGTH_OF(keys)) &&
                 json_object_set_new(all, "sources", json_array()) == 0;
    for (size_t i = 0; whole && i < config->sources.count; i++) {
        const source_settings resolved =
            source_resolve_defaults(&config->sources.items[i], &config->job);
        whole =
            json_array_append_new(json_object_get(all, "sources"), export_source(&resolved)) == 0;
    }
    if (whole)
        return all;
    json_decref(all);
    return NULL;
}

riffle_status config_from_json(const json_t *settings, riffle_config **config, riffle_error *err) {
    TRY(riffle_config_create(config, err));
    char *text = json_dumps(settings, JSON_INDENT(1));
    riffle_status status =
        text ? document_apply_text(job_options, *config, text, strlen(text), NULL, "/", err)
             : FAIL_MEMORY(err);
    free(text);
    if (status == RIFFLE_OK)
        status = config_check(*config, err);
    if (status != RIFFLE_OK) {
        riffle_config_destroy(*config);
        *config = NULL;
    }
    return status;
}
