#include "runtime/settings/document.h"

#include "base/files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MERGE_DEPTH_MAX = 16, NODE_COST = 16 };

/* Open MPI aborts on a longer hint. */
enum { HINT_NAME_MAX = 35, HINT_VALUE_MAX = 255, HINTS_MAX = 256 };

static riffle_status apply(document *self, const option *target, void *owner, yaml_node_t *node,
                           riffle_error *err);

/* Aliases can make a small file a huge tree, so each visit to a node is taken from a budget. */
static riffle_status visit(document *self, int index, yaml_node_t **node, riffle_error *err) {
    *node = yaml_document_get_node(&self->yaml, index);
    const size_t cost =
        NODE_COST + ((*node)->type == YAML_SCALAR_NODE ? (*node)->data.scalar.length : 0);
    if (cost > self->budget)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "its aliases expand to too much; use globs");
    self->budget -= cost;
    return RIFFLE_OK;
}

static riffle_status text_of(const yaml_node_t *node, const char **text, riffle_error *err) {
    if (node->type != YAML_SCALAR_NODE)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "give a single value, not a list or mapping");
    *text = (const char *)node->data.scalar.value;
    return RIFFLE_OK;
}

static riffle_status text_at(document *self, int index, const char **text, riffle_error *err) {
    yaml_node_t *node;
    TRY(visit(self, index, &node, err));
    return text_of(node, text, err);
}

static bool is_null(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return false;
    const char *text = (const char *)node->data.scalar.value;
    return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

static ptrdiff_t item_count(const yaml_node_t *node) {
    return node->data.sequence.items.top - node->data.sequence.items.start;
}

/* Puts the file, the line and the key before an error's message. Only the innermost node does so,
 * since it is the most exact. */
static riffle_status add_location(document *self, riffle_status status, const yaml_node_t *node,
                                  const char *key, riffle_error *err) {
    if (status == RIFFLE_OK || self->located)
        return status;
    self->located = true;
    if (key)
        error_prepend(err, "%s: ", key);
    if (self->file)
        error_prepend(err, "%s:%zu: ", self->file, node->start_mark.line + 1);
    return status;
}

static riffle_status apply_mapping(document *self, const option *table, void *owner,
                                   yaml_node_t *node, int depth, riffle_error *err);

/* YAML's merge key `<<`. Of several mappings the first wins, so they are applied last to first. */
static riffle_status apply_merge(document *self, const option *table, void *owner, int index,
                                 int depth, riffle_error *err) {
    yaml_node_t *node;
    TRY(visit(self, index, &node, err));
    if (depth > MERGE_DEPTH_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`<<` merges are nested too deep");
    if (node->type != YAML_SEQUENCE_NODE)
        return apply_mapping(self, table, owner, node, depth, err);
    for (ptrdiff_t i = item_count(node) - 1; i >= 0; i--)
        TRY(apply_merge(self, table, owner, node->data.sequence.items.start[i], depth + 1, err));
    return RIFFLE_OK;
}

static riffle_status apply_pair(document *self, const option *table, void *owner,
                                const yaml_node_pair_t *pair, uint64_t *seen, riffle_error *err) {
    const char *key;
    const option *target;
    yaml_node_t *value;
    TRY(text_at(self, pair->key, &key, err));
    if (strcmp(key, "<<") == 0)
        return RIFFLE_OK;
    TRY(option_find(table, key, &target, err));
    const uint64_t bit = UINT64_C(1) << (target - table);
    if (*seen & bit)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`%s` is given twice; remove one%s", target->name,
                    table == source_options ? ", or begin the next source with `- `" : "");
    *seen |= bit;
    TRY(visit(self, pair->value, &value, err));
    return add_location(self, apply(self, target, owner, value, err), value, target->name, err);
}

static riffle_status apply_mapping(document *self, const option *table, void *owner,
                                   yaml_node_t *node, int depth, riffle_error *err) {
    if (node->type != YAML_MAPPING_NODE)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "expected keys with values, as in `%s: ...`",
                    table == source_options ? "path" : table->name);
    const yaml_node_pair_t *start = node->data.mapping.pairs.start;
    const yaml_node_pair_t *end = node->data.mapping.pairs.top;
    for (const yaml_node_pair_t *pair = start; pair < end; pair++) {
        const char *key;
        TRY(text_at(self, pair->key, &key, err));
        if (strcmp(key, "<<") == 0)
            TRY(apply_merge(self, table, owner, pair->value, depth + 1, err));
    }
    uint64_t seen = 0;
    for (const yaml_node_pair_t *pair = start; pair < end; pair++)
        TRY(add_location(self, apply_pair(self, table, owner, pair, &seen, err),
                         yaml_document_get_node(&self->yaml, pair->key), NULL, err));
    return RIFFLE_OK;
}

static riffle_status read_range(document *self, const yaml_node_t *node, decimal range[2],
                                riffle_error *err) {
    const bool is_pair = node->type == YAML_SEQUENCE_NODE && item_count(node) == 2;
    for (int i = 0; i < 2 && is_pair; i++) {
        const char *text;
        TRY(text_at(self, node->data.sequence.items.start[i], &text, err));
        TRY(value_decimal(text, &range[i], err));
    }
    if (!is_pair || decimal_compare(range[0], range[1]) >= 0 ||
        decimal_compare(range[1], (decimal){.digits = 1}) > 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "give two rising fractions of 1, as in [0, 0.99]");
    return RIFFLE_OK;
}

static riffle_status add_pattern(path_setting *path, const yaml_node_t *node, riffle_error *err) {
    const char *text;
    TRY(text_of(node, &text, err));
    if (!*text)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it is empty; name a file, a folder or a glob");
    return string_list_add(&path->patterns, err, "%s", text);
}

static riffle_status read_paths(document *self, const yaml_node_t *node, path_setting *path,
                                riffle_error *err) {
    TRY(string_copy(&path->base, self->base, err));
    if (node->type != YAML_SEQUENCE_NODE)
        return add_pattern(path, node, err);
    for (ptrdiff_t i = 0; i < item_count(node); i++) {
        yaml_node_t *item;
        TRY(visit(self, node->data.sequence.items.start[i], &item, err));
        TRY(add_pattern(path, item, err));
    }
    return RIFFLE_OK;
}

riffle_status hints_set(string_list *hints, const char *name, const char *value,
                        riffle_error *err) {
    if (!*name || !*value || strlen(name) > HINT_NAME_MAX || strlen(value) > HINT_VALUE_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "hint `%.80s` needs a name of 1 to %d bytes and a value of 1 to %d", name,
                    HINT_NAME_MAX, HINT_VALUE_MAX);
    json_t *as_json = json_pack("[ss]", name, value); /* the form in which ranks compare hints */
    json_decref(as_json);
    if (!as_json)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "the hint's name or value is not UTF-8 text");
    size_t at = 0;
    while (at < hints->count && strcmp(hints->items[at], name) != 0)
        at += 2;
    if (at / 2 == HINTS_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "more than %d hints", HINTS_MAX);
    TRY(ARRAY_RESERVE(hints, at + 2, err));
    char *copy;
    TRY(string_copy(&copy, value, err));
    if (at < hints->count) {
        free(hints->items[at + 1]);
    } else if ((hints->items[at] = strdup(name))) {
        hints->count += 2;
    } else {
        free(copy);
        return FAIL_MEMORY(err);
    }
    hints->items[at + 1] = copy;
    return RIFFLE_OK;
}

static riffle_status read_hints(document *self, const yaml_node_t *node, string_list *hints,
                                riffle_error *err) {
    if (node->type != YAML_MAPPING_NODE)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "give names with values, as in {cb_nodes: 4}");
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name, *value;
        TRY(text_at(self, pair->key, &name, err));
        TRY(text_at(self, pair->value, &value, err));
        TRY(hints_set(hints, name, value, err));
    }
    return RIFFLE_OK;
}

static riffle_status read_sources(document *self, const yaml_node_t *node, source_list *sources,
                                  riffle_error *err) {
    if (node->type != YAML_SEQUENCE_NODE)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "give a list: begin each source with `- `, as in `- path: tokens.h5`");
    for (ptrdiff_t i = 0; i < item_count(node); i++) {
        yaml_node_t *item;
        TRY(visit(self, node->data.sequence.items.start[i], &item, err));
        TRY(source_list_add(sources, err));
        TRY(add_location(self,
                         apply_mapping(self, source_options, &sources->items[i], item, 0, err),
                         item, "sources", err));
    }
    return RIFFLE_OK;
}

static riffle_status read_file_name(document *self, const yaml_node_t *node, char **file,
                                    riffle_error *err) {
    const char *text, *base = self->base, *home = getenv("HOME");
    TRY(text_of(node, &text, err));
    if (!*text)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it is empty; name a file, or give `null` for none");
    if (strncmp(text, "~/", 2) == 0 && home) {
        base = home;
        text += 2;
    }
    char path[PATH_MAX];
    TRY(*text == '/' ? path_format(path, err, "%s", text)
                     : path_format(path, err, "%s/%s", base, text));
    return string_copy(file, path, err);
}

/* A folder with the name of one of these words is given as ./memory. */
static riffle_status read_cache(document *self, const yaml_node_t *node, char **place,
                                riffle_error *err) {
    const char *text;
    int is_on;
    TRY(text_of(node, &text, err));
    if (strcasecmp(text, CACHE_IN_MEMORY) == 0)
        return string_copy(place, CACHE_IN_MEMORY, err);
    const bool is_flag = value_flag(text, &is_on, err) == RIFFLE_OK;
    if (strcasecmp(text, CACHE_NONE) == 0 || (is_flag && !is_on))
        return string_copy(place, CACHE_NONE, err);
    if (strchr(text, '$'))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "variables are not expanded; have the job script pass the folder, or export it "
                    "as RIFFLE_SCRATCH");
    if (is_flag || !*text || strcasecmp(text, "auto") == 0 || strcasecmp(text, "ram") == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "say where: `memory`, a folder on each node's own disk, or `none`");
    return read_file_name(self, node, place, err);
}

static riffle_status read_weight(document *self, const yaml_node_pair_t *pair, weight_list *weights,
                                 riffle_error *err) {
    const char *name, *value;
    named_weight weight = {0};
    TRY(text_at(self, pair->key, &name, err));
    riffle_status status = text_at(self, pair->value, &value, err);
    if (status == RIFFLE_OK)
        status = value_decimal(value, &weight.value, err);
    TRY(add_location(self, status, yaml_document_get_node(&self->yaml, pair->key), name, err));
    TRY(ARRAY_PUSH(weights, weight, err));
    return string_copy(&weights->items[weights->count - 1].name, name, err);
}

static riffle_status read_weights(document *self, const yaml_node_t *node, weight_list *weights,
                                  riffle_error *err) {
    if (node->type != YAML_MAPPING_NODE)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "give sources with their weights, as in {web: 0.4, code: 0.6}");
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++)
        TRY(read_weight(self, pair, weights, err));
    return RIFFLE_OK;
}

static riffle_status read_schedule_entry(document *self, yaml_node_t *node, schedule_list *schedule,
                                         riffle_error *err) {
    TRY(ARRAY_PUSH(schedule, (schedule_entry){.at_tokens = COUNT_WORD}, err));
    schedule_entry *entry = &schedule->items[schedule->count - 1];
    TRY(apply_mapping(self, schedule_options, entry, node, 0, err));
    if (entry->at_tokens == COUNT_WORD || entry->weights.count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "an entry needs both `at_tokens` and `weights`");
    if (schedule->count > 1 && entry->at_tokens <= entry[-1].at_tokens)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`at_tokens` %" PRIu64 " comes after %" PRIu64
                    "; put the entries in rising order, each at a count of its own",
                    entry->at_tokens, entry[-1].at_tokens);
    return RIFFLE_OK;
}

static riffle_status read_schedule(document *self, const yaml_node_t *node, schedule_list *schedule,
                                   riffle_error *err) {
    if (node->type != YAML_SEQUENCE_NODE)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "give a list: begin each entry with `- `, as in `- at_tokens: 1e12`");
    size_t weights = 0;
    for (ptrdiff_t i = 0; i < item_count(node); i++) {
        yaml_node_t *item;
        TRY(visit(self, node->data.sequence.items.start[i], &item, err));
        TRY(add_location(self, read_schedule_entry(self, item, schedule, err), item, "schedule",
                         err));
        if ((weights += schedule->items[i].weights.count) > SCHEDULE_WEIGHTS_MAX)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "more than %d weights in all; use fewer entries, or riffle_set_weights",
                        SCHEDULE_WEIGHTS_MAX);
    }
    return RIFFLE_OK;
}

static riffle_status read_compound(document *self, option_kind kind, yaml_node_t *node, void *field,
                                   riffle_error *err) {
    switch (kind) {
    case OPTION_RANGE:
        return read_range(self, node, field, err);
    case OPTION_PATHS:
        return read_paths(self, node, field, err);
    case OPTION_HINTS:
        return read_hints(self, node, field, err);
    case OPTION_LAYOUT:
        return apply_mapping(self, layout_options, field, node, 0, err);
    case OPTION_FILE:
        return read_file_name(self, node, field, err);
    case OPTION_CACHE:
        return read_cache(self, node, field, err);
    case OPTION_WEIGHTS:
        return read_weights(self, node, field, err);
    case OPTION_SCHEDULE:
        return read_schedule(self, node, field, err);
    default:
        return read_sources(self, node, field, err);
    }
}

/* A compound value is built beside the old one, and takes its place only when it is whole. */
static riffle_status apply_compound(document *self, const option *target, void *owner,
                                    yaml_node_t *node, riffle_error *err) {
    union {
        decimal range[2];
        path_setting path;
        string_list hints;
        layout_settings layout;
        source_list sources;
        char *file;
        weight_list weights;
        schedule_list schedule;
    } fresh;
    memset(&fresh, 0, sizeof fresh);
    const option standalone = {.kind = target->kind};
    option_reset(&standalone, &fresh);
    const riffle_status status = read_compound(self, target->kind, node, &fresh, err);
    if (status != RIFFLE_OK) {
        option_reset(&standalone, &fresh);
        return status;
    }
    option_reset(target, owner);
    memcpy(option_field(target, owner), &fresh, target->size);
    return RIFFLE_OK;
}

static riffle_status apply(document *self, const option *target, void *owner, yaml_node_t *node,
                           riffle_error *err) {
    if (is_null(node)) {
        option_reset(target, owner);
        return RIFFLE_OK;
    }
    if (!option_is_scalar(target))
        return apply_compound(self, target, owner, node, err);
    const char *text;
    TRY(text_of(node, &text, err));
    return option_parse(target, owner, text, err);
}

riffle_status document_apply_text(const option *table, void *owner, const char *text, size_t bytes,
                                  const char *file, const char *base, riffle_error *err) {
    document self;
    TRY(document_parse(&self, text, bytes, file, base, err));
    yaml_node_t *root = yaml_document_get_root_node(&self.yaml);
    riffle_status status = RIFFLE_OK;
    if (root && !is_null(root))
        status = apply_mapping(&self, table, owner, root, 0, err);
    status = add_location(&self, status, root, NULL, err);
    yaml_document_delete(&self.yaml);
    return status;
}

riffle_status document_apply_value(const option *target, void *owner, const char *text,
                                   bool may_be_yaml, riffle_error *err) {
    char here[PATH_MAX];
    TRY(path_absolute(".", here, err));
    const bool is_yaml = may_be_yaml && !option_is_scalar(target) && !option_is_one_path(target) &&
                         (*text == '[' || *text == '{');
    document self;
    TRY(is_yaml ? document_parse(&self, text, strlen(text), NULL, here, err)
                : document_of_text(&self, text, here, err));
    const riffle_status status =
        apply(&self, target, owner, yaml_document_get_root_node(&self.yaml), err);
    yaml_document_delete(&self.yaml);
    return status;
}
