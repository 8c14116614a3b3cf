/* The public ways to give settings: a file, or one key at a time. */
#include "base/files.h"
#include "base/watchdog.h"
#include "runtime/settings/document.h"
#include "runtime/settings/values.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static riffle_status apply_text(riffle_config *config, const char *text, size_t bytes,
                                riffle_error *err) {
    char absolute[PATH_MAX], folder[PATH_MAX];
    TRY(path_absolute(config->file, absolute, err));
    path_parent(absolute, folder);
    document settings;
    TRY(document_parse(&settings, text, bytes, config->file, folder, err));
    const riffle_status status = document_apply_all(&settings, job_options, config, err);
    document_close(&settings);
    return status;
}

static riffle_status apply_file(riffle_config *config, const char *path, riffle_error *err) {
    if (!(config->file = strdup(path)))
        return FAIL_MEMORY(err);
    char *text;
    size_t bytes;
    const riffle_status reading = watchdog_read_file(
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

static riffle_status apply_json(riffle_config *config, const json_t *settings, riffle_error *err) {
    char *text = json_dumps(settings, JSON_INDENT(1));
    document parsed;
    riffle_status status =
        text ? document_parse(&parsed, text, strlen(text), NULL, "/", err) : FAIL_MEMORY(err);
    free(text);
    TRY(status);
    status = document_apply_all(&parsed, job_options, config, err);
    document_close(&parsed);
    return status;
}

riffle_status config_from_json(const json_t *settings, riffle_config **config, riffle_error *err) {
    TRY(riffle_config_create(config, err));
    riffle_status status = apply_json(*config, settings, err);
    if (status == RIFFLE_OK)
        status = config_check(*config, err);
    if (status != RIFFLE_OK) {
        riffle_config_destroy(*config);
        *config = NULL;
    }
    return status;
}

static riffle_status set_option(const option *table, void *owner, const char *key,
                                const char *value, bool may_be_yaml, riffle_error *err) {
    const option *target;
    char here[PATH_MAX];
    TRY(option_find(table, key, &target, err));
    TRY(path_absolute(".", here, err));
    document text;
    TRY(may_be_yaml && !option_is_scalar(target) && target->kind != OPTION_FILE &&
                (*value == '[' || *value == '{')
            ? document_parse(&text, value, strlen(value), NULL, here, err)
            : document_of_text(&text, value, here, err));
    const riffle_status status = document_apply_one(&text, target, owner, err);
    document_close(&text);
    return status;
}

/* By name, or else by its place in the list. */
static riffle_status find_source(const source_list *sources, const char *name,
                                 source_settings **found, riffle_error *err) {
    nearest best = {.typed = name};
    for (size_t i = 0; i < sources->count; i++) {
        *found = &sources->items[i];
        if (strcmp(source_name(*found), name) == 0)
            return RIFFLE_OK;
    }
    for (size_t i = 0; i < sources->count; i++) {
        char place[24];
        snprintf(place, sizeof place, "%zu", i);
        *found = &sources->items[i];
        if (strcmp(place, name) == 0)
            return RIFFLE_OK;
        nearest_offer(&best, source_name(*found));
    }
    error_set(err, RIFFLE_ERR_SETTINGS, "there is no source `%s`", name);
    if (best.word)
        error_append(err, "; did you mean `%s`?", best.word);
    return RIFFLE_ERR_SETTINGS;
}

/* `rest` is NAME.KEY, and the name may have dots of its own. */
static riffle_status set_in_source(riffle_config *config, char *rest, const char *value,
                                   riffle_error *err) {
    char *dot = strrchr(rest, '.');
    if (!dot)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "write sources.NAME.KEY, as in sources.web.weight");
    *dot = '\0';
    source_settings *source;
    TRY(find_source(&config->sources, rest, &source, err));
    return set_option(source_options, source, dot + 1, value, true, err);
}

static riffle_status set_dotted(riffle_config *config, char *key, const char *value,
                                riffle_error *err) {
    char *rest = key;
    strsep(&rest, ".");
    if (!rest)
        return set_option(job_options, config, key, value, true, err);
    const option *outer;
    TRY(option_find(job_options, key, &outer, err));
    switch (outer->kind) {
    case OPTION_SOURCES:
        return set_in_source(config, rest, value, err);
    case OPTION_HINTS:
        return hints_set(&config->mpi_hints, rest, value, err);
    case OPTION_LAYOUT:
        return set_option(layout_options, &config->job.layout, rest, value, true, err);
    default:
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`%s` has no keys inside it", outer->name);
    }
}

riffle_status riffle_config_set(riffle_config *config, const char *key, const char *value,
                                riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(config, err));
    TRY(REQUIRE(key, err));
    TRY(REQUIRE(value, err));
    char *parts = strdup(key);
    const riffle_status status = parts ? set_dotted(config, parts, value, err) : FAIL_MEMORY(err);
    free(parts);
    if (status != RIFFLE_OK)
        error_prepend(err, "%.200s: ", key);
    return status;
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
    riffle_status status = set_option(source_options, source, "name", name, false, err);
    if (status == RIFFLE_OK)
        status = set_option(source_options, source, "path", path, false, err);
    if (status != RIFFLE_OK) {
        error_prepend(err, "source `%.200s`: ", name);
        source_settings_clear(source);
        sources->count--;
    }
    return status;
}
