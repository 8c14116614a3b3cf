#include "runtime/history/state.h"

#include "ckpt/json_parts.h"
#include "runtime/catalog/source_identity.h"
#include "runtime/settings/weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const moment state_now = {"cursor", "place", "weight_now"};
const moment state_origin = {"cursor_at_last_change", "place_at_last_change",
                             "weight_at_last_change"};

bool state_count(const json_t *value, uint64_t max, uint64_t *count) {
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && *count <= max;
}

bool state_count_at(const json_t *object, const char *key, uint64_t max, uint64_t *count) {
    return state_count(json_object_get(object, key), max, count);
}

bool state_is_absent(const json_t *saved) {
    return json_object_get(saved, "absent") != NULL;
}

riffle_status state_check_version(const json_t *state, riffle_error *err) {
    uint64_t version;
    if (!state_count_at(state, "stream_version", COUNT_MAX, &version) ||
        !json_is_object(json_object_get(state, "sources")))
        return STATE_MALFORMED(err);
    if (version != STREAM_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it is of stream version %" PRIu64 ", and this Riffle gives %d; upgrade",
                    version, STREAM_VERSION);
    return RIFFLE_OK;
}

bool state_read_cursor(const stream_source *source, const json_t *saved, const moment *when,
                       cursor *out) {
    *out = (cursor){0};
    if (!state_count_at(saved, when->cursor, COUNT_MAX, &out->given))
        return false;
    const json_t *written = json_object_get(saved, when->place);
    if (!source_has_groups(source) || (!written && out->given == 0))
        return true;
    sample_index *next = &out->next;
    return state_count_at(written, "epoch", COUNT_MAX, &next->epoch) &&
           state_count_at(written, "group", source_groups(source) - 1, &next->group) &&
           state_count_at(written, "group_samples", COUNT_MAX, &next->group_samples) &&
           state_count_at(written, "sample", max_u64(next->group_samples, 1) - 1, &next->index);
}

json_t *state_weights(const json_t *state, const char *key) {
    json_t *weights = json_object(), *saved;
    const char *name;
    json_object_foreach(json_object_get(state, "sources"), name, saved) {
        json_t *weight = json_object_get(saved, json_object_get(saved, key) ? key : "weight");
        if (!state_is_absent(saved) && json_integer_value(weight) != 0 &&
            json_object_set(weights, name, weight) != 0)
            return if_whole(weights, false);
    }
    return weights;
}

json_t *state_weights_by_settings(const json_t *state, size_t *passed) {
    const json_t *schedule = json_object_get(state, "schedule");
    const json_int_t tokens = json_integer_value(json_object_get(state, "tokens"));
    *passed = 0;
    while (*passed < json_array_size(schedule) &&
           json_integer_value(json_object_get(json_array_get(schedule, *passed), "at_tokens")) <=
               tokens)
        ++*passed;
    if (*passed == 0)
        return state_weights(state, "weight");
    return json_deep_copy(json_object_get(json_array_get(schedule, *passed - 1), "weights"));
}

/* An absent source's content has the job's part too, as that was when it left. */
char *state_identity(const json_t *state, const char *name) {
    const json_t *content =
        json_object_get(json_object_get(json_object_get(state, "sources"), name), "content");
    const bool is_whole = json_object_get(content, "seq_len") != NULL;
    return identity_of_parts(is_whole ? content : json_object_get(state, "settings"), content);
}

bool state_has_labelling(const json_t *saved, const char *labelling) {
    const char *own = json_string_value(json_object_get(saved, "labelling"));
    return !own || strcmp(own, labelling) == 0;
}

riffle_status state_match_source(const catalog *catalog, const json_t *state, const char *name,
                                 uint32_t *source, riffle_error *err) {
    char *identity = state_identity(state, name);
    if (!identity)
        return FAIL_MEMORY(err);
    uint32_t s = catalog_find(catalog, name, 0);
    const json_t *saved = json_object_get(json_object_get(state, "sources"), name);
    while (s < catalog->spec.source_count &&
           (strcmp(catalog->sources[s].identity, identity) != 0 ||
            !state_has_labelling(saved, catalog->sources[s].labelling)))
        s = catalog_find(catalog, name, s + 1);
    free(identity);
    *source = s;
    return RIFFLE_OK;
}

/* With no weights given, shares follow token counts. */
static json_t *listed_weights(const catalog *catalog) {
    weight_list list = {calloc(catalog->listed, sizeof(named_weight)), catalog->listed, 0};
    for (uint32_t s = 0; list.items && s < catalog->listed; s++) {
        const source_settings *source = &catalog->sources[s].settings;
        const decimal tokens = {.digits = catalog->fingerprints[s].tokens.count};
        list.items[s] =
            (named_weight){source->name, source->weight.given ? source->weight.value : tokens};
    }
    json_t *weights = list.items ? weights_to_json(&list) : NULL;
    free(list.items);
    return weights;
}

static bool add_fresh_sources(const catalog *catalog, json_t *state) {
    json_t *weights = listed_weights(catalog), *sources = json_object_get(state, "sources");
    bool whole = weights != NULL;
    for (uint32_t s = 0; whole && s < catalog->listed; s++) {
        const source_settings *source = &catalog->sources[s].settings;
        json_t *saved =
            json_pack("{si si sI sI sI ss so}", state_now.cursor, 0, state_origin.cursor, 0,
                      "weight", json_integer_value(json_object_get(weights, source->name)),
                      "epochs", (json_int_t)(source->epochs == COUNT_WORD ? 0 : source->epochs),
                      "restart", (json_int_t)source->restart, "labelling",
                      catalog->sources[s].labelling, "content", identity_own_part(catalog, s));
        whole = json_object_set_new(sources, source->name, saved) == 0;
    }
    json_decref(weights);
    return whole;
}

static bool set_count(json_t *object, const char *key, uint64_t count) {
    return json_object_set_new(object, key, json_integer((json_int_t)count)) == 0;
}

/* A schedule may begin at 0 tokens. */
static bool set_first_weights(json_t *state) {
    size_t passed;
    json_t *weights = state_weights_by_settings(state, &passed), *saved;
    bool whole = weights != NULL;
    const char *name;
    json_object_foreach(json_object_get(state, "sources"), name, saved) {
        const uint64_t weight = (uint64_t)json_integer_value(json_object_get(weights, name));
        whole = whole && set_count(saved, state_now.weight, weight) &&
                set_count(saved, state_origin.weight, weight) &&
                set_count(saved, "weight_in_force", weight);
    }
    json_decref(weights);
    return whole;
}

json_t *state_of_settings(const catalog *catalog, const riffle_config *config) {
    json_t *state =
        json_pack("{si si si si s{si si} so sb so s[] s{}}", "stream_version", STREAM_VERSION,
                  "position", 0, "tokens", 0, "phase", 0, "last_change", "position", 0, "phase", 0,
                  "settings", identity_job_part(catalog->stream_sources), "stops_when_exhausted",
                  config->job.on_exhausted == ON_EXHAUSTED_ERROR, "schedule",
                  schedule_to_json(&config->schedule), "skips", "sources");
    return if_whole(state, state && add_fresh_sources(catalog, state) && set_first_weights(state));
}

static json_t *saved_source(const catalog *catalog, const json_t *state, uint32_t s) {
    return json_object_get(json_object_get(state, "sources"), catalog->stream_sources[s].name);
}

static bool put_weights(const catalog *catalog, const segment_settings *settings, json_t *state,
                        const char *key, const weighting *weights) {
    bool whole = true;
    for (uint32_t s = 0; whole && s < catalog->spec.source_count; s++)
        whole = settings->epochs[s] == 0 || set_count(saved_source(catalog, state, s), key, 0);
    for (size_t i = 0; whole && i < weights->count; i++)
        whole = set_count(saved_source(catalog, state, weights->shares[i].source), key,
                          weights->shares[i].weight);
    return whole;
}

static bool put_cursor(const stream_source *source, json_t *saved, const moment *when,
                       const cursor *at) {
    const sample_index *next = &at->next;
    return set_count(saved, when->cursor, at->given) &&
           (!source_has_groups(source) ||
            json_object_set_new(saved, when->place,
                                json_pack("{sI sI sI sI}", "epoch", (json_int_t)next->epoch,
                                          "group", (json_int_t)next->group, "sample",
                                          (json_int_t)next->index, "group_samples",
                                          (json_int_t)next->group_samples)) == 0);
}

static bool put_point(const catalog *catalog, const segment_settings *settings, json_t *state,
                      json_t *header, const moment *when, const stream_point *at) {
    bool whole = set_count(header, "position", at->position) &&
                 set_count(header, "phase", at->phase) &&
                 put_weights(catalog, settings, state, when->weight, at->weights);
    for (uint32_t s = 0; whole && s < catalog->spec.source_count; s++)
        whole = settings->epochs[s] == 0 ||
                put_cursor(&catalog->stream_sources[s], saved_source(catalog, state, s), when,
                           &at->cursors[s]);
    return whole;
}

static bool put_weights_in_force(const catalog *catalog, const segment_settings *settings,
                                 json_t *state, const stream_point *now) {
    weighting in_force = {.shares = calloc(now->weights->count + 1, sizeof(share))};
    if (!in_force.shares)
        return false;
    weights_in_force(&catalog->spec, settings, now, &in_force);
    const bool whole = put_weights(catalog, settings, state, "weight_in_force", &in_force);
    free(in_force.shares);
    return whole;
}

static json_t *render_skips(const change *last, uint64_t from) {
    json_t *skips = json_array();
    bool whole = true;
    for (const span *skip = last->skips; whole && skip < last->skips + last->skip_count; skip++)
        whole = span_end(*skip) <= from ||
                json_array_append_new(skips, json_pack("{sI sI}", "first", (json_int_t)skip->first,
                                                       "count", (json_int_t)skip->count)) == 0;
    return if_whole(skips, whole);
}

json_t *state_render(const catalog *catalog, const stream_state *at) {
    const segment_settings *settings = at->last->settings;
    const stream_point now = stream_state_now(at),
                       at_last_change = stream_state_at_last_change(at, &catalog->spec);
    json_t *state = json_loads(entry_of(at->last)->segment->state, 0, NULL);
    return if_whole(state,
                    set_count(state, "tokens", segment_tokens_at(settings, now.position)) &&
                        put_point(catalog, settings, state, state, &state_now, &now) &&
                        put_point(catalog, settings, state, json_object_get(state, "last_change"),
                                  &state_origin, &at_last_change) &&
                        put_weights_in_force(catalog, settings, state, &now) &&
                        json_object_set_new(state, "skips",
                                            render_skips(at->last, at_last_change.position)) == 0);
}
