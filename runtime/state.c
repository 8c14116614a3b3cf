#include "runtime/state.h"

#include "runtime/settings/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MALFORMED(err)                                                                             \
    FAIL(err, RIFFLE_ERR_CHECKPOINT, "a field of the saved state is missing or out of range")

riffle_status state_history_init(state_history *self, const catalog *catalog, riffle_error *err) {
    *self = (state_history){.origin.cursors = calloc(catalog->spec.source_count, sizeof(uint64_t))};
    return self->origin.cursors ? RIFFLE_OK : FAIL_MEMORY(err);
}

void state_history_clear(state_history *self) {
    free(self->origin.cursors);
    json_decref(self->absent_sources);
    *self = (state_history){0};
}

static json_t *format_option(const option *table, const char *key, const void *owner) {
    const option *found;
    riffle_error unused;
    char buffer[OPTION_TEXT_SIZE];
    if (option_find(table, key, &found, &unused) != RIFFLE_OK)
        return NULL;
    return json_string(option_format(found, owner, buffer));
}

/* The settings that a resume must not change. As text, since a seed can exceed JSON's integers. */
static json_t *render_settings(const catalog *catalog) {
    static const char *const keys[] = {"seq_len", "seed",          "packing",
                                       "shuffle", "block_samples", "window_blocks"};
    const size_t count = LENGTH_OF(keys) - (catalog->job.shuffle == SHUFFLE_BLOCKS ? 0 : 2);
    const riffle_config config = {.job = catalog->job};
    json_t *settings = json_object();
    for (size_t i = 0; i < count; i++)
        if (json_object_set_new(settings, keys[i], format_option(job_options, keys[i], &config))) {
            json_decref(settings);
            return NULL;
        }
    return settings;
}

/* What makes a source the same source. */
static json_t *render_content(const catalog *catalog, uint32_t s) {
    const decimal *range = catalog->sources[s].range;
    const source_settings given = {.range = {range[0], range[1]}};
    return json_pack("{so sI so}", "range", format_option(source_options, "range", &given),
                     "tokens", (json_int_t)catalog->corpus.sources.items[s].tokens, "fingerprint",
                     json_sprintf("%016" PRIx64, catalog->fingerprints[s]));
}

/* In lowest terms, and 0 for a source that has run out. NULL when out of memory. */
static uint64_t *weights_in_force(const stream_spec *spec, const uint64_t *cursors) {
    uint64_t *weights = calloc(spec->source_count, sizeof *weights);
    if (!weights)
        return NULL;
    for (uint32_t s = 0; s < spec->source_count; s++)
        if (cursors[s] < stream_source_limit(&spec->sources[s], spec->seq_len))
            weights[s] = spec->sources[s].weight;
    reduce_to_lowest_terms(weights, spec->source_count);
    return weights;
}

static json_int_t epochs_to_json(uint64_t epochs) {
    return epochs == EPOCHS_ENDLESS ? 0 : (json_int_t)epochs;
}

static json_t *render_sources(const catalog *catalog, const state_history *history,
                              const stream_state *now) {
    uint64_t *in_force = weights_in_force(&catalog->spec, now->cursors);
    json_t *all = history->absent_sources ? json_deep_copy(history->absent_sources) : json_object();
    bool whole = in_force != NULL;
    for (uint32_t s = 0; whole && s < catalog->spec.source_count; s++) {
        const stream_source *source = &catalog->spec.sources[s];
        json_t *entry = json_pack("{sI sI sI sI sI so}", "cursor", (json_int_t)now->cursors[s],
                                  "cursor_at_last_change", (json_int_t)history->origin.cursors[s],
                                  "weight", (json_int_t)source->weight, "weight_in_force",
                                  (json_int_t)in_force[s], "epochs", epochs_to_json(source->epochs),
                                  "content", render_content(catalog, s));
        whole = json_object_set_new(all, source->name, entry) == 0;
    }
    free(in_force);
    if (whole)
        return all;
    json_decref(all);
    return NULL;
}

json_t *state_render(const catalog *catalog, const state_history *history,
                     const stream_state *now) {
    const uint64_t tokens = now->position * catalog->spec.seq_len;
    return json_pack("{si sI sI sI s{sI sI} so so}", "stream_version", STREAM_VERSION, "position",
                     (json_int_t)now->position, "tokens", (json_int_t)tokens, "phase",
                     (json_int_t)now->phase, "last_change", "position",
                     (json_int_t)history->origin.position, "phase",
                     (json_int_t)history->origin.phase, "settings", render_settings(catalog),
                     "sources", render_sources(catalog, history, now));
}

static bool get_count(const json_t *object, const char *key, uint64_t max, uint64_t *count) {
    const json_t *value = json_object_get(object, key);
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && *count <= max;
}

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "unset";
}

static bool same_at(const json_t *a, const json_t *b, const char *key) {
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static riffle_status check_settings(json_t *current, const json_t *saved, riffle_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(current, key, value) {
        if (!same_at(current, saved, key))
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "`%s` is %s, but was %s at the save, and that is another stream; set it "
                        "back, or start afresh in another checkpoint folder",
                        key, json_string_value(value), text_at(saved, key));
    }
    return RIFFLE_OK;
}

static riffle_status check_content(const char *name, const json_t *current, const json_t *saved,
                                   riffle_error *err) {
    if (!same_at(current, saved, "range"))
        error_set(err, RIFFLE_ERR_SETTINGS,
                  "source `%s`: `range` is %s, but was %s at the save; set it back", name,
                  text_at(current, "range"), text_at(saved, "range"));
    else if (!same_at(current, saved, "tokens"))
        error_set(err, RIFFLE_ERR_DATA,
                  "source `%s`: its content changed: it has %lld tokens, but had %lld at the save; "
                  "put the old files back",
                  name, json_integer_value(json_object_get(current, "tokens")),
                  json_integer_value(json_object_get(saved, "tokens")));
    else if (!same_at(current, saved, "fingerprint"))
        error_set(err, RIFFLE_ERR_DATA,
                  "source `%s`: its content changed: it has other tokens than at the save; put the "
                  "old files back",
                  name);
    else
        return RIFFLE_OK;
    error_append(err, ", or give the source a new name to read it from its start");
    return err->status;
}

/* One restore under way. */
typedef struct parser {
    const catalog *catalog;
    const json_t *saved_sources;
    state_history *history;
    stream_state *now;
    uint64_t *saved_in_force; /* by today's sources */
    bool changed, weights_changed;
    riffle_error news;
} parser;

static void note_change(parser *self, const char *name, const char *what) {
    error_append(&self->news, "%s`%s` %s", self->changed ? ", " : "", name, what);
    self->changed = true;
}

/* Under a new name, the old source's samples would all come again. */
static riffle_status parse_new_source(parser *self, const char *name, const json_t *content,
                                      riffle_error *err) {
    const char *old_name;
    json_t *entry;
    json_object_foreach(self->history->absent_sources, old_name, entry) {
        if (json_equal(content, json_object_get(entry, "content")))
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "source `%s` holds the tokens that were `%s` at the save, and would repeat "
                        "them; give it that name again",
                        name, old_name);
    }
    note_change(self, name, "is new");
    return RIFFLE_OK;
}

static riffle_status parse_source(parser *self, uint32_t s, const json_t *content,
                                  riffle_error *err) {
    const stream_source *source = &self->catalog->spec.sources[s];
    const json_t *entry = json_object_get(self->saved_sources, source->name);
    self->now->cursors[s] = 0;
    if (!entry)
        return parse_new_source(self, source->name, content, err);
    TRY(check_content(source->name, content, json_object_get(entry, "content"), err));
    uint64_t weight, epochs;
    if (!get_count(entry, "cursor", self->now->position, &self->now->cursors[s]) ||
        !get_count(entry, "cursor_at_last_change", self->now->cursors[s],
                   &self->history->origin.cursors[s]) ||
        !get_count(entry, "weight", COUNT_MAX, &weight) ||
        !get_count(entry, "weight_in_force", COUNT_MAX, &self->saved_in_force[s]) ||
        !get_count(entry, "epochs", COUNT_MAX, &epochs))
        return MALFORMED(err);
    if (json_object_get(entry, "absent"))
        note_change(self, source->name, "is back");
    else if ((json_int_t)epochs != epochs_to_json(source->epochs))
        note_change(self, source->name, "has other epochs");
    else if (weight != source->weight)
        note_change(self, source->name, "has another share");
    return RIFFLE_OK;
}

/* A source that is not listed keeps its cursor, for when it comes back. */
static riffle_status set_aside_absent(parser *self, riffle_error *err) {
    json_t *absent = self->history->absent_sources = json_deep_copy(self->saved_sources), *entry;
    if (!absent)
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < self->catalog->spec.source_count; s++)
        json_object_del(absent, self->catalog->sources[s].name);
    const char *name;
    json_object_foreach(absent, name, entry) {
        if (json_object_get(entry, "absent"))
            continue;
        note_change(self, name, "is gone");
        self->weights_changed |= json_integer_value(json_object_get(entry, "weight_in_force")) != 0;
        if (json_object_update_new(entry, json_pack("{sb si}", "absent", 1, "weight_in_force", 0)))
            return MALFORMED(err);
    }
    return RIFFLE_OK;
}

static riffle_status parse_sources(parser *self, riffle_error *err) {
    const stream_spec *spec = &self->catalog->spec;
    TRY(set_aside_absent(self, err));
    for (uint32_t s = 0; s < spec->source_count; s++) {
        json_t *content = render_content(self->catalog, s);
        const riffle_status status =
            content ? parse_source(self, s, content, err) : FAIL_MEMORY(err);
        json_decref(content);
        TRY(status);
    }
    if (!self->changed)
        return RIFFLE_OK;
    const size_t bytes = spec->source_count * sizeof(uint64_t);
    uint64_t *in_force = weights_in_force(spec, self->now->cursors);
    if (!in_force)
        return FAIL_MEMORY(err);
    if (self->weights_changed || memcmp(in_force, self->saved_in_force, bytes) != 0)
        self->now->phase = stream_entry_phase(spec->order.seed, self->now->position);
    free(in_force);
    self->history->origin.position = self->now->position;
    self->history->origin.phase = self->now->phase;
    memcpy(self->history->origin.cursors, self->now->cursors, bytes);
    return RIFFLE_OK;
}

static riffle_status parse_job(const catalog *catalog, const json_t *saved, stream_state *origin,
                               stream_state *now, riffle_error *err) {
    uint64_t version;
    if (!get_count(saved, "stream_version", COUNT_MAX, &version))
        return MALFORMED(err);
    if (version != STREAM_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it is of stream version %" PRIu64 ", and this Riffle gives %d; upgrade",
                    version, STREAM_VERSION);
    json_t *settings = render_settings(catalog);
    const riffle_status status =
        settings ? check_settings(settings, json_object_get(saved, "settings"), err)
                 : FAIL_MEMORY(err);
    json_decref(settings);
    TRY(status);
    const json_t *last_change = json_object_get(saved, "last_change");
    if (!get_count(saved, "position", stream_position_limit(catalog->spec.seq_len),
                   &now->position) ||
        !get_count(saved, "phase", COUNT_MAX, &now->phase) ||
        !get_count(last_change, "position", now->position, &origin->position) ||
        !get_count(last_change, "phase", COUNT_MAX, &origin->phase) ||
        !json_is_object(json_object_get(saved, "sources")))
        return MALFORMED(err);
    return RIFFLE_OK;
}

riffle_status state_parse(const catalog *catalog, json_t *saved, const notifier *notices,
                          state_history *history, stream_state *now, riffle_error *err) {
    TRY(parse_job(catalog, saved, &history->origin, now, err));
    parser self = {.catalog = catalog,
                   .saved_sources = json_object_get(saved, "sources"),
                   .history = history,
                   .now = now,
                   .saved_in_force = calloc(catalog->spec.source_count, sizeof(uint64_t))};
    const riffle_status status = self.saved_in_force ? parse_sources(&self, err) : FAIL_MEMORY(err);
    free(self.saved_in_force);
    if (status == RIFFLE_OK && self.changed)
        notify(notices, "the mixture changes at sample %" PRIu64 ": %s", now->position,
               self.news.message);
    return status;
}
