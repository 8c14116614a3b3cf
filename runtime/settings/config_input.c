/* The public calls on a riffle_config: creating one, loading a file, and setting or reading one key
 * at a time. They run on the caller's thread. */
#include "base/files.h"
#include "runtime/settings/document.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static riffle_status apply_text(riffle_config *config, const char *text, size_t bytes,
                                riffle_error *err) {
    char absolute[PATH_MAX], folder[PATH_MAX];
    TRY(path_absolute(config->file, absolute, err));
    path_parent(absolute, folder);
    return document_apply_text(job_options, config, text, bytes, config->file, folder, err);
}

static riffle_status apply_file(riffle_config *config, const char *path, riffle_error *err) {
    TRY(string_copy(&config->file, path, err));
    char *text;
    size_t bytes;
    const riffle_status reading = file_read_with_timeout(
        path, SETTINGS_BYTES_MAX, 0, settings_timeout(&config->job), &text, &bytes, err);
    if (reading == RIFFLE_ERR_MEMORY || reading == RIFFLE_ERR_TIMEOUT)
        return reading;
    if (reading != RIFFLE_OK)
        return err->status = RIFFLE_ERR_SETTINGS;
    const riffle_status status = apply_text(config, text, bytes, err);
    free(text);
    return status;
}

riffle_status riffle_config_load(const char *path, riffle_config **config, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(riffle_config_create(config, err));
    riffle_status status = REQUIRE(path, err);
    if (status == RIFFLE_OK)
        status = apply_file(*config, path, err);
    if (status != RIFFLE_OK) {
        riffle_config_destroy(*config);
        *config = NULL;
    }
    return status;
}

/* What a key such as "sources.web.weight" stands for. */
typedef struct setting {
    const option *option;
    void *owner;      /* the struct that has its field */
    size_t source;    /* its number, for a key of a source; else 0 */
    const char *hint; /* the name after "mpi_hints.", or NULL */
    char key[2048];   /* a copy to cut up; no good key is as long */
} setting;

/* By name, or else by its number in the list. The search begins at the source that was set last, so
 * that setting a key of each of many sources in turn does not take quadratic time. */
static riffle_status find_source(const riffle_config *config, const char *name, size_t *found,
                                 riffle_error *err) {
    const source_list *sources = &config->sources;
    for (size_t i = 0; i < sources->count; i++) {
        *found = (config->last_set_source + i) % sources->count;
        if (strcmp(source_name(&sources->items[*found]), name) == 0)
            return RIFFLE_OK;
    }
    char number[24];
    *found = strtoull(name, NULL, 10);
    snprintf(number, sizeof number, "%zu", *found);
    if (*found < sources->count && strcmp(number, name) == 0)
        return RIFFLE_OK;
    nearest best = {.typed = name};
    for (size_t i = 0; i < sources->count; i++)
        nearest_offer(&best, source_name(&sources->items[i]));
    error_set(err, RIFFLE_ERR_SETTINGS, "there is no source `%s`", name);
    if (best.word)
        error_append(err, "; did you mean `%s`?", best.word);
    return RIFFLE_ERR_SETTINGS;
}

/* `rest` is NAME.KEY, and the name may have dots of its own. */
static riffle_status find_in_source(const riffle_config *config, char *rest, setting *out,
                                    riffle_error *err) {
    char *dot = strrchr(rest, '.');
    if (!dot)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "write sources.NAME.KEY, as in sources.web.weight");
    *dot = '\0';
    TRY(find_source(config, rest, &out->source, err));
    out->owner = &config->sources.items[out->source];
    return option_find(source_options, dot + 1, &out->option, err);
}

static riffle_status find_setting(const riffle_config *config, const char *key, setting *out,
                                  riffle_error *err) {
    snprintf(out->key, sizeof out->key, "%s", key);
    char *rest = out->key;
    out->owner = (void *)config;
    out->source = 0;
    out->hint = NULL;
    TRY(option_find(job_options, strsep(&rest, "."), &out->option, err));
    if (!rest)
        return RIFFLE_OK;
    switch (out->option->kind) {
    case OPTION_SOURCES:
        return find_in_source(config, rest, out, err);
    case OPTION_HINTS:
        out->hint = rest;
        return RIFFLE_OK;
    case OPTION_LAYOUT:
        out->owner = option_field(out->option, config);
        return option_find(layout_options, rest, &out->option, err);
    default:
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`%s` has no keys inside it", out->option->name);
    }
}

riffle_status riffle_config_set(riffle_config *config, const char *key, const char *value,
                                riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(key, err));
    TRY(REQUIRE(value, err));
    setting found;
    riffle_status status = find_setting(config, key, &found, err);
    if (status == RIFFLE_OK)
        status = found.hint ? hints_set(&config->mpi_hints, found.hint, value, err)
                            : document_apply_value(found.option, found.owner, value, true, err);
    if (status == RIFFLE_OK)
        config->last_set_source = found.source;
    else
        error_prepend(err, "%.200s: ", key);
    return status;
}

static riffle_status write_value(const setting *found, char *value, size_t size,
                                 riffle_error *err) {
    if (!option_is_scalar(found->option) && !option_is_one_path(found->option))
        return FAIL(err, RIFFLE_ERR_USAGE, "`%s` holds several values, which cannot be read back",
                    found->option->name);
    char buffer[OPTION_TEXT_SIZE];
    const char *text = option_format(found->option, found->owner, buffer);
    const size_t needed = (size_t)snprintf(value, size, "%s", text ? text : "") + 1;
    return needed <= size ? RIFFLE_OK
                          : FAIL(err, RIFFLE_ERR_USAGE, "its value needs a `size` of %zu", needed);
}

riffle_status riffle_config_get(const riffle_config *config, const char *key, char *value,
                                size_t size, riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(key, err));
    TRY(REQUIRE(value, err));
    setting found;
    riffle_status status = find_setting(config, key, &found, err);
    if (status == RIFFLE_OK)
        status = write_value(&found, value, size, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%.200s: ", key);
    return status;
}

static riffle_status set_literally(source_settings *source, const char *key, const char *value,
                                   riffle_error *err) {
    const option *target;
    TRY(option_find(source_options, key, &target, err));
    return document_apply_value(target, source, value, false, err);
}

riffle_status riffle_config_add_source(riffle_config *config, const char *name, const char *path,
                                       riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(name, err));
    TRY(REQUIRE(path, err));
    source_list *sources = &config->sources;
    TRY(source_list_add(sources, err));
    source_settings *source = &sources->items[sources->count - 1];
    riffle_status status = set_literally(source, "name", name, err);
    if (status == RIFFLE_OK)
        status = set_literally(source, "path", path, err);
    if (status != RIFFLE_OK) {
        error_prepend(err, "source `%.200s`: ", name);
        source_settings_clear(source);
        sources->count--;
    }
    return status;
}
