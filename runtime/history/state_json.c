#include "runtime/history/state_json.h"

#include "ckpt/checksummed_json.h"
#include "runtime/history/json_fields.h"
#include "runtime/history/past_json.h"
#include "runtime/settings/config_json.h"
#include "runtime/settings/weights.h"

#include <inttypes.h>
#include <stdio.h>

enum { FILE_HASH_DIGITS = 8 };

const char *const event_names[] = {"start", "resume", "summary", "weights", "skip"};

static const struct {
    const char *cursor, *group, *weight;
} point_keys[STATE_POINTS] = {
    {"cursor", "place", "weight_now"},
    {"cursor_at_last_change", "place_at_last_change", "weight_at_last_change"}};

/* Encoding. Each function gives NULL, or false, when out of memory. ---------------------------- */

static json_t *encode_weights(const weight_table *weights) {
    json_t *all = json_object();
    bool whole = true;
    for (size_t i = 0; whole && i < weights->count; i++)
        whole = put(all, weights->items[i].name, number(weights->items[i].weight));
    return if_whole(all, whole);
}

/* As text, since a seed can exceed JSON's integers. */
static json_t *encode_settings(const source_identity *identity, size_t first, size_t end) {
    json_t *all = json_object();
    bool whole = true;
    for (size_t i = first; whole && i < end; i++) {
        char buffer[OPTION_TEXT_SIZE];
        const char *text = identity_format_setting(identity, i, buffer);
        whole = !text || put(all, identity_setting_name(i), json_string(text));
    }
    return if_whole(all, whole);
}

/* The job's settings stand once in a state. An absent source has its own, as they were when it
 * left. */
static json_t *encode_content(const source_state *source) {
    const source_identity *identity = &source->identity;
    json_t *all =
        encode_settings(identity, source->is_absent ? 0 : IDENTITY_JOB_SETTINGS, IDENTITY_SETTINGS);
    return if_whole(
        all, put(all, "tokens", number(identity->tokens)) &&
                 put(all, "fingerprint", json_sprintf("%016" PRIx64, identity->fingerprint)) &&
                 (!identity->drops_unlabelled || put(all, "drops_unlabelled", json_true())) &&
                 (identity->packing == PACKING_CONCAT ||
                  put(all, "documents", number(identity->documents))) &&
                 past_encode(source, all));
}

static bool encode_source_point(const source_state *source, state_point which, json_t *all) {
    const struct source_point *at = &source->at[which];
    const sample_index *next = &at->cursor.next;
    return put(all, point_keys[which].cursor, number(at->cursor.given)) &&
           put(all, point_keys[which].weight, number(at->weight)) &&
           (!at->has_group || put(all, point_keys[which].group,
                                  json_pack("{so so so so}", "epoch", number(next->epoch), "group",
                                            number(next->group), "sample", number(next->index),
                                            "group_samples", number(next->group_samples))));
}

static json_t *encode_source(const source_state *source) {
    json_t *all = json_pack("{so so so so ss so}", "weight", number(source->weight),
                            "weight_in_force", number(source->weight_in_force), "epochs",
                            number(source->epochs), "restart", number(source->restart), "labelling",
                            source->labelling, "content", encode_content(source));
    return if_whole(all, encode_source_point(source, AT_NOW, all) &&
                             encode_source_point(source, AT_LAST_CHANGE, all) &&
                             (!source->is_absent || put(all, "absent", json_true())));
}

/* The part that a checkpoint and a journal's line have in common. */
static json_t *encode_state(const run_state *self) {
    const struct run_point *now = &self->at[AT_NOW], *last = &self->at[AT_LAST_CHANGE];
    json_t *all = json_pack(
        "{si so so so s{so so} so sb s[] s[] s{}}", "stream_version", STREAM_VERSION, "position",
        number(now->position), "tokens", number(self->tokens), "phase", number(now->phase),
        "last_change", "position", number(last->position), "phase", number(last->phase), "settings",
        encode_settings(&self->sources->identity, 0, IDENTITY_JOB_SETTINGS), "stops_when_exhausted",
        self->stops_when_exhausted, "schedule", "skips", "sources");
    bool whole = true;
    for (size_t i = 0; whole && i < self->schedule_count; i++)
        whole = json_array_append_new(json_object_get(all, "schedule"),
                                      json_pack("{so so}", "at_tokens",
                                                number(self->schedule[i].at_tokens), "weights",
                                                encode_weights(&self->schedule[i].weights))) == 0;
    for (size_t i = 0; whole && i < self->skip_count; i++)
        whole = json_array_append_new(json_object_get(all, "skips"),
                                      json_pack("{so so}", "first", number(self->skips[i].first),
                                                "count", number(self->skips[i].count))) == 0;
    for (size_t i = 0; whole && i < self->source_count; i++)
        whole = put(json_object_get(all, "sources"), self->sources[i].name,
                    encode_source(&self->sources[i]));
    return if_whole(all, whole);
}

/* Of the first `count` sources, where they have several files. */
static json_t *encode_files(const run_state *self, size_t count) {
    json_t *all = json_object();
    bool whole = true;
    for (const source_state *source = self->sources; whole && source < self->sources + count;
         source++) {
        char tokens[FILE_GROUPS_MAX * FILE_HASH_DIGITS + 1];
        for (uint64_t i = 0; i < source->files.groups; i++)
            snprintf(tokens + i * FILE_HASH_DIGITS, FILE_HASH_DIGITS + 1, "%08" PRIx32,
                     source->files.tokens[i]);
        whole =
            source->files.groups == 0 ||
            put(all, source->name,
                json_pack("{so ss}", "sizes", json_of_id(source->files.sizes), "tokens", tokens));
    }
    return if_whole(all, whole);
}

json_t *state_encode(const run_state *self) {
    json_t *all = encode_state(self);
    return if_whole(all, put(all, "journal",
                             json_pack("{so so}", "entry", json_of_id(self->line_id), "last_change",
                                       json_of_id(self->change_id))) &&
                             put(all, "control", json_of_id(self->control)) &&
                             put(all, "files", encode_files(self, self->source_count)));
}

/* The part of a line that its id is a hash of. */
static json_t *encode_event(const event *self) {
    json_t *all =
        json_pack("{ss so}", "event", event_names[self->kind], "position", number(self->position));
    if (self->kind == EVENT_WEIGHTS)
        return if_whole(all, put(all, "weights", encode_weights(&self->weights)));
    if (self->kind == EVENT_SKIP)
        return if_whole(all, put(all, "first", number(self->skip.first)) &&
                                 put(all, "count", number(self->skip.count)));
    return if_whole(all, put(all, "changes", json_boolean(self->changes)) &&
                             put(all, "state", encode_state(&self->state)));
}

riffle_status event_assign_id(event *self, riffle_error *err) {
    json_t *all = encode_event(self);
    self->links.id = journal_id_of(all, self->links.parent);
    json_decref(all);
    return self->links.id ? RIFFLE_OK : FAIL_MEMORY(err);
}

riffle_status event_encode(const event *self, uint64_t generation, json_t *settings, char **line,
                           riffle_error *err) {
    json_t *all = encode_event(self);
    const bool whole = journal_put_header(all, &self->links, generation) &&
                       journal_put_stamp(all, &self->stamp) &&
                       (!event_has_state(self) ||
                        (put(all, "settings", json_incref(settings)) &&
                         put(all, "files", encode_files(&self->state, self->state.listed))));
    const riffle_status status =
        whole ? checksummed_json_encode(all, 0, line, err) : FAIL_MEMORY(err);
    json_decref(all);
    return status;
}

/* Decoding. A function that gives false has found a field missing or out of range. ------------- */

static bool decode_span(const json_t *object, span *out) {
    return get_count(object, "first", &out->first) && get_count(object, "count", &out->count) &&
           out->count > 0 && span_end(*out) <= COUNT_MAX;
}

static riffle_status decode_weights(json_t *all, arena *memory, weight_table *out,
                                    riffle_error *err) {
    TRY_ALLOCATE(memory, out->items, json_object_size(all), err);
    const char *name;
    json_t *value;
    json_object_foreach(all, name, value) {
        struct whole_weight *item = &out->items[out->count++];
        if (!get_count(all, name, &item->weight) || item->weight == 0)
            return STATE_MALFORMED(err);
        if (!(item->name = arena_text(memory, name)))
            return FAIL_MEMORY(err);
    }
    qsort(out->items, out->count, sizeof *out->items, compare_by_name);
    return RIFFLE_OK;
}

/* A key that this release does not know may change the order, so it must not be passed over. */
static bool decode_identity(const json_t *job, const json_t *content, source_identity *out) {
    const char *fingerprint = get_text(content, "fingerprint");
    out->fingerprint = json_id_at(content, "fingerprint");
    out->drops_unlabelled = json_is_true(json_object_get(content, "drops_unlabelled"));
    size_t known = 2 + (size_t)out->drops_unlabelled + past_count_keys(content);
    const size_t keys = json_object_size(content) + (job != content ? json_object_size(job) : 0);
    for (size_t i = 0; i < IDENTITY_SETTINGS; i++) {
        const json_t *owner = i < IDENTITY_JOB_SETTINGS ? job : content;
        const char *text = get_text(owner, identity_setting_name(i));
        known += text != NULL;
        if (!identity_parse_setting(out, i, text))
            return false;
    }
    known += out->packing != PACKING_CONCAT && get_count(content, "documents", &out->documents);
    const bool has_order = out->packing != CHOICE_UNSET && out->shuffle != CHOICE_UNSET &&
                           (out->shuffle != SHUFFLE_BLOCKS || (out->block_samples != COUNT_UNSET &&
                                                               out->window_blocks != COUNT_UNSET));
    return fingerprint && has_order && get_count(content, "tokens", &out->tokens) &&
           out->seq_len != COUNT_UNSET && known == keys;
}

static bool decode_source_point(const json_t *all, state_point which, struct source_point *out) {
    const json_t *group = json_object_get(all, point_keys[which].group);
    sample_index *next = &out->cursor.next;
    out->has_group = group != NULL;
    return get_count(all, point_keys[which].cursor, &out->cursor.given) &&
           get_count(all, point_keys[which].weight, &out->weight) &&
           (!group ||
            (get_count(group, "epoch", &next->epoch) && get_count(group, "group", &next->group) &&
             get_count(group, "group_samples", &next->group_samples) &&
             get_count(group, "sample", &next->index) &&
             next->index < max_u64(next->group_samples, 1)));
}

/* The first release wrote no `files`, and then the order of the shards goes unchecked. */
static void decode_files(const json_t *all, file_order *out) {
    const char *tokens = get_text(all, "tokens");
    out->sizes = json_id_at(all, "sizes");
    out->groups = tokens ? min_u64(strlen(tokens) / FILE_HASH_DIGITS, FILE_GROUPS_MAX) : 0;
    for (uint64_t i = 0; i < out->groups; i++) {
        char digits[FILE_HASH_DIGITS + 1] = "";
        memcpy(digits, tokens + i * FILE_HASH_DIGITS, FILE_HASH_DIGITS);
        out->tokens[i] = (uint32_t)strtoul(digits, NULL, 16);
    }
}

static bool decode_source(const json_t *all, const json_t *job, source_state *out) {
    const json_t *content = json_object_get(all, "content");
    const char *labelling = get_text(all, "labelling");
    out->is_absent = json_object_get(all, "absent") != NULL;
    return labelling &&
           snprintf(out->labelling, LABELLING_SIZE, "%s", labelling) < LABELLING_SIZE &&
           decode_identity(out->is_absent ? content : job, content, &out->identity) &&
           get_count(all, "weight", &out->weight) &&
           get_count(all, "weight_in_force", &out->weight_in_force) &&
           get_count(all, "epochs", &out->epochs) && get_count(all, "restart", &out->restart) &&
           decode_source_point(all, AT_NOW, &out->at[AT_NOW]) &&
           decode_source_point(all, AT_LAST_CHANGE, &out->at[AT_LAST_CHANGE]);
}

static riffle_status decode_sources(const json_t *state, const json_t *files, run_state *out,
                                    riffle_error *err) {
    json_t *all = json_object_get(state, "sources"), *saved;
    TRY_ALLOCATE(&out->memory, out->sources, json_object_size(all), err);
    const char *name;
    json_object_foreach(all, name, saved) {
        source_state *source = &out->sources[out->source_count++];
        if (!(source->name = arena_text(&out->memory, name)))
            return FAIL_MEMORY(err);
        if (!decode_source(saved, json_object_get(state, "settings"), source))
            return STATE_MALFORMED(err);
        TRY(past_decode(json_object_get(saved, "content"), &out->memory, source, err));
        decode_files(json_object_get(files, name), &source->files);
    }
    state_sort_sources(out);
    return out->listed > 0 ? RIFFLE_OK : STATE_MALFORMED(err);
}

static riffle_status decode_schedule(const json_t *all, run_state *out, riffle_error *err) {
    TRY_ALLOCATE(&out->memory, out->schedule, out->schedule_count = json_array_size(all), err);
    for (size_t i = 0; i < out->schedule_count; i++) {
        const json_t *item = json_array_get(all, i);
        schedule_step *step = &out->schedule[i];
        if (!get_count(item, "at_tokens", &step->at_tokens) ||
            (i > 0 && step->at_tokens <= step[-1].at_tokens))
            return STATE_MALFORMED(err);
        TRY(decode_weights(json_object_get(item, "weights"), &out->memory, &step->weights, err));
    }
    return RIFFLE_OK;
}

static bool decode_run_point(const json_t *all, struct run_point *out) {
    return get_count(all, "position", &out->position) && get_count(all, "phase", &out->phase);
}

static riffle_status decode_state(const json_t *all, const json_t *files, run_state *out,
                                  riffle_error *err) {
    uint64_t version;
    if (get_count(all, "stream_version", &version) && version != STREAM_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it is of stream version %" PRIu64 ", and this Riffle gives %d; upgrade",
                    version, STREAM_VERSION);
    struct run_point *now = &out->at[AT_NOW], *last = &out->at[AT_LAST_CHANGE];
    if (version != STREAM_VERSION || !get_count(all, "tokens", &out->tokens) ||
        !decode_run_point(all, now) ||
        !decode_run_point(json_object_get(all, "last_change"), last) ||
        now->position > out->tokens || last->position > now->position)
        return STATE_MALFORMED(err);
    out->stops_when_exhausted = json_is_true(json_object_get(all, "stops_when_exhausted"));
    const json_t *skips = json_object_get(all, "skips");
    TRY_ALLOCATE(&out->memory, out->skips, out->skip_count = json_array_size(skips), err);
    for (size_t i = 0; i < out->skip_count; i++)
        if (!decode_span(json_array_get(skips, i), &out->skips[i]))
            return STATE_MALFORMED(err);
    TRY(decode_schedule(json_object_get(all, "schedule"), out, err));
    return decode_sources(all, files, out, err);
}

riffle_status state_decode(const json_t *all, run_state *out, riffle_error *err) {
    out->line_id = json_id_at(json_object_get(all, "journal"), "entry");
    out->change_id = json_id_at(json_object_get(all, "journal"), "last_change");
    out->control = json_id_at(all, "control");
    return decode_state(all, json_object_get(all, "files"), out, err);
}

static riffle_status decode_event(const json_t *all, event *out, riffle_error *err) {
    const char *name = get_text(all, "event");
    while (name && out->kind < EVENT_SKIP && strcmp(name, event_names[out->kind]) != 0)
        out->kind++;
    out->links = journal_links_of(all);
    out->stamp = journal_stamp_of(all);
    out->changes = !event_has_state(out) || json_is_true(json_object_get(all, "changes"));
    if (!name || strcmp(name, event_names[out->kind]) != 0 ||
        !get_count(all, "position", &out->position))
        return STATE_MALFORMED(err);
    if (out->kind == EVENT_WEIGHTS)
        return decode_weights(json_object_get(all, "weights"), &out->memory, &out->weights, err);
    if (out->kind == EVENT_SKIP)
        return decode_span(all, &out->skip) ? RIFFLE_OK : STATE_MALFORMED(err);
    TRY(decode_state(json_object_get(all, "state"), json_object_get(all, "files"), &out->state,
                     err));
    return out->position == out->state.at[AT_NOW].position ? RIFFLE_OK : STATE_MALFORMED(err);
}

riffle_status event_decode(const char *line, size_t bytes, event *out, riffle_error *err) {
    json_t *all;
    TRY(checksummed_json_decode(line, bytes, &all, err));
    const riffle_status status = decode_event(all, out, err);
    json_decref(all);
    return status;
}

/* A line without `keep_unlabelled` is from a release that read fewer masks and no position ids. It
 * gets the settings that give the same samples. */
static bool upgrade_settings(json_t *source, const char *labelling) {
    if (json_object_get(source, "keep_unlabelled"))
        return true;
    if (strcmp(text_at(source, "add_bos"), "false") == 0)
        json_object_del(source, "bos");
    return json_object_update_new(source, json_pack("{sb sb sb ss}", "keep_unlabelled", true,
                                                    "invert_mask", false, "partial_mask", true,
                                                    "positions_dataset", "none")) == 0 &&
           (strstr(labelling, LABELLING_STORED_MASK) || put(source, "loss_mask", json_false()));
}

static riffle_status decode_settings(json_t *all, const source_state *wanted, riffle_config **out,
                                     riffle_error *err) {
    json_t *source;
    size_t index;
    json_array_foreach(json_object_get(all, "sources"), index, source) {
        if (strcmp(text_at(source, "name"), wanted->name) != 0)
            continue;
        if (!upgrade_settings(source, wanted->labelling) ||
            !put(all, "mix_tokenizers", json_true()) ||
            !put(all, "sources", json_pack("[O]", source)))
            return FAIL_MEMORY(err);
        return config_from_json(all, out, err);
    }
    return FAIL(err, RIFFLE_ERR_CHECKPOINT, "the journal does not say where its files are");
}

riffle_status event_decode_settings(const char *line, size_t bytes, const source_state *source,
                                    riffle_config **out, riffle_error *err) {
    json_t *all;
    TRY(checksummed_json_decode(line, bytes, &all, err));
    const riffle_status status =
        decode_settings(json_object_get(all, "settings"), source, out, err);
    json_decref(all);
    return status;
}

bool events_have_changing_resume(const char *text) {
    static const char *const changes = "\"changes\": true";
    for (const char *at = text; (at = strstr(at, "\"event\": \"resume\"")); at++)
        if (memmem(at, strcspn(at, "\n"), changes, strlen(changes)))
            return true;
    return false;
}
