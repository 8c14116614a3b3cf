#include "runtime/history/change.h"

#include "runtime/history/state.h"

#include <stdlib.h>
#include <string.h>

void entry_destroy(entry *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->settings.schedule_count; i++)
        free(self->settings.schedule[i].weights.shares);
    free(self->settings.schedule);
    free(self->settings.epochs);
    free(self->change.start.cursors);
    free(self->change.at_last_change.cursors);
    free(self->change.weights.shares);
    if (self->change.kind != CHANGE_WEIGHTS)
        free(self->change.skips);
    free(self->origin_weights.shares);
    free(self->state);
    free(self->missing_source);
    free(self);
}

static int lightest_first(const void *a, const void *b, void *sources) {
    const share *x = a, *y = b;
    const stream_source *all = sources;
    const int by_weight = compare_u64(x->weight, y->weight);
    return by_weight ? by_weight : strcmp(all[x->source].name, all[y->source].name);
}

/* From an object of whole weights by name, for the sources that take part under `rules`. */
static riffle_status read_weighting(const catalog *catalog, const segment_settings *settings,
                                    const json_t *weights, weighting *out, riffle_error *err) {
    if (settings->lacks_sources)
        return RIFFLE_OK;
    if (json_object_size(weights) == 0)
        return STATE_MALFORMED(err);
    if (!(out->shares = calloc(json_object_size(weights), sizeof(share))))
        return FAIL_MEMORY(err);
    const uint32_t count = catalog->spec.source_count;
    uint64_t room = COUNT_MAX, weight;
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)weights, name, value) {
        uint32_t s = catalog_find(catalog, name, 0);
        while (s < count && settings->epochs[s] == 0)
            s = catalog_find(catalog, name, s + 1);
        if (s == count || !state_count(value, room, &weight) || weight == 0)
            return STATE_MALFORMED(err);
        room -= weight;
        out->shares[out->count++] = (share){s, weight};
    }
    qsort_r(out->shares, out->count, sizeof(share), lightest_first, catalog->stream_sources);
    weighting_reduce(out);
    return RIFFLE_OK;
}

static riffle_status parse_source(const catalog *catalog, const json_t *state, const char *name,
                                  entry *self, riffle_error *err) {
    const json_t *saved = json_object_get(json_object_get(state, "sources"), name);
    uint32_t s;
    TRY(state_match_source(catalog, state, name, &s, err));
    if (s == catalog->spec.source_count) {
        self->settings.lacks_sources = true;
        free(self->missing_source);
        return (self->missing_source = strdup(name)) ? RIFFLE_OK : FAIL_MEMORY(err);
    }
    const stream_source *source = &catalog->stream_sources[s];
    uint64_t epochs;
    if (!state_count_at(saved, "epochs", COUNT_MAX, &epochs) ||
        !state_read_cursor(source, saved, &state_now, &self->change.start.cursors[s]) ||
        !state_read_cursor(source, saved, &state_origin, &self->change.at_last_change.cursors[s]))
        return STATE_MALFORMED(err);
    self->settings.epochs[s] = epochs ? epochs : EPOCHS_ENDLESS;
    return RIFFLE_OK;
}

static riffle_status parse_sources(const catalog *catalog, const json_t *state, entry *self,
                                   riffle_error *err) {
    const uint32_t count = catalog->spec.source_count;
    self->settings.epochs = calloc(count, sizeof(uint64_t));
    self->change.start.cursors = calloc(count, sizeof(cursor));
    self->change.at_last_change.cursors = calloc(count, sizeof(cursor));
    if (!self->settings.epochs || !self->change.start.cursors ||
        !self->change.at_last_change.cursors)
        return FAIL_MEMORY(err);
    const char *name;
    json_t *saved;
    json_object_foreach(json_object_get(state, "sources"), name, saved) {
        if (!state_is_absent(saved))
            TRY(parse_source(catalog, state, name, self, err));
    }
    if (self->settings.lacks_sources)
        memset(self->settings.epochs, 0, count * sizeof(uint64_t));
    return RIFFLE_OK;
}

static riffle_status parse_schedule(const catalog *catalog, const json_t *schedule,
                                    segment_settings *settings, riffle_error *err) {
    if (!(settings->schedule = calloc(json_array_size(schedule) + 1, sizeof(scheduled_weights))))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < json_array_size(schedule); i++) {
        const json_t *item = json_array_get(schedule, i);
        scheduled_weights *next = &settings->schedule[settings->schedule_count++];
        if (!state_count_at(item, "at_tokens", COUNT_MAX, &next->at_tokens) ||
            (i > 0 && next->at_tokens <= next[-1].at_tokens))
            return STATE_MALFORMED(err);
        TRY(read_weighting(catalog, settings, json_object_get(item, "weights"), &next->weights,
                           err));
    }
    return RIFFLE_OK;
}

static bool read_span(const json_t *object, span *out) {
    return state_count_at(object, "first", COUNT_MAX, &out->first) &&
           state_count_at(object, "count", COUNT_MAX - out->first, &out->count) && out->count > 0;
}

static riffle_status parse_skips(const json_t *skips, change *into, riffle_error *err) {
    const size_t count = json_array_size(skips);
    if (count > SKIPS_WAITING_MAX)
        return STATE_MALFORMED(err);
    if (!(into->skips = calloc(count + 1, sizeof(span))))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < count; i++)
        if (!read_span(json_array_get(skips, i), &into->skips[i]))
            return STATE_MALFORMED(err);
    into->skip_count = spans_merge(into->skips, count);
    return RIFFLE_OK;
}

static bool read_setting(const json_t *state, const char *key, uint64_t *value) {
    const char *text = json_string_value(json_object_get(json_object_get(state, "settings"), key));
    *value = text ? strtoull(text, NULL, 10) : 0;
    return text != NULL;
}

static bool read_job(const json_t *state, entry *self) {
    const json_t *last_change = json_object_get(state, "last_change");
    stream_point *start = &self->change.start, *origin = &self->change.at_last_change;
    segment_settings *settings = &self->settings;
    uint64_t tokens;
    if (!read_setting(state, "seed", &settings->seed) ||
        !read_setting(state, "seq_len", &settings->seq_len) ||
        settings->seq_len - 1 >= SEQ_LEN_MAX ||
        !state_count_at(state, "tokens", COUNT_MAX, &tokens) ||
        !state_count_at(state, "position", tokens, &start->position) ||
        !state_count_at(state, "phase", COUNT_MAX, &start->phase) ||
        !state_count_at(last_change, "position", start->position, &origin->position) ||
        !state_count_at(last_change, "phase", COUNT_MAX, &origin->phase) ||
        start->position - origin->position > tokens / settings->seq_len)
        return false;
    settings->position = origin->position;
    settings->tokens = tokens - (start->position - origin->position) * settings->seq_len;
    settings->stops_when_exhausted = json_is_true(json_object_get(state, "stops_when_exhausted"));
    return true;
}

static riffle_status parse_moment(const catalog *catalog, const json_t *state, const moment *when,
                                  const entry *self, weighting *out, riffle_error *err) {
    json_t *weights = state_weights(state, when->weight);
    const riffle_status status =
        weights ? read_weighting(catalog, &self->settings, weights, out, err) : FAIL_MEMORY(err);
    json_decref(weights);
    return status;
}

static riffle_status parse_segment(const catalog *catalog, const json_t *line, entry *self,
                                   riffle_error *err) {
    const json_t *state = json_object_get(line, "state");
    change *segment = &self->change;
    self->segment = self;
    segment->settings = &self->settings;
    segment->start.weights = &segment->weights;
    segment->at_last_change.weights = &self->origin_weights;
    if (!json_is_true(json_object_get(line, "changes")))
        self->change_id = self->links.last_change;
    TRY(state_check_version(state, err));
    if (!read_job(state, self))
        return STATE_MALFORMED(err);
    segment->position = segment->start.position;
    TRY(parse_sources(catalog, state, self, err));
    TRY(parse_moment(catalog, state, &state_now, self, &segment->weights, err));
    TRY(parse_moment(catalog, state, &state_origin, self, &self->origin_weights, err));
    TRY(parse_schedule(catalog, json_object_get(state, "schedule"), &self->settings, err));
    TRY(parse_skips(json_object_get(state, "skips"), segment, err));
    return (self->state = json_dumps(state, JSON_COMPACT)) ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status parse_skip(const json_t *line, const change *previous, change *into,
                                riffle_error *err) {
    span *skips = into->skips = calloc(previous->skip_count + 1, sizeof(span));
    if (!skips)
        return FAIL_MEMORY(err);
    size_t count = 1;
    if (!read_span(line, skips) || skips->first < into->position)
        return STATE_MALFORMED(err);
    for (size_t i = 0; i < previous->skip_count; i++)
        if (span_end(previous->skips[i]) > into->position)
            skips[count++] = previous->skips[i];
    into->skip_count = spans_merge(skips, count);
    if (into->skip_count > SKIPS_WAITING_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%d skips lie ahead already; ask for this one when some have passed",
                    SKIPS_WAITING_MAX);
    return RIFFLE_OK;
}

static riffle_status parse(const catalog *catalog, const json_t *line, const entry *previous,
                           entry *self, riffle_error *err) {
    self->links = journal_links_of(line);
    self->change_id = self->links.id;
    if (json_object_get(line, "state"))
        return parse_segment(catalog, line, self, err);
    if (!previous || !state_count_at(line, "position", COUNT_MAX, &self->change.position))
        return STATE_MALFORMED(err);
    self->segment = previous->segment;
    self->since_segment = previous->since_segment + 1;
    self->change.settings = previous->change.settings;
    const json_t *weights = json_object_get(line, "weights");
    self->change.kind = weights ? CHANGE_WEIGHTS : CHANGE_SKIP;
    if (!weights)
        return parse_skip(line, &previous->change, &self->change, err);
    self->change.skips = previous->change.skips;
    self->change.skip_count = previous->change.skip_count;
    return read_weighting(catalog, self->change.settings, weights, &self->change.weights, err);
}

riffle_status entry_parse(const catalog *catalog, const json_t *line, const entry *previous,
                          entry **out, riffle_error *err) {
    entry *self = calloc(1, sizeof *self);
    riffle_status status = self ? parse(catalog, line, previous, self, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK && previous && self->change.position < previous->change.position)
        status = STATE_MALFORMED(err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        entry_destroy(self);
    return status;
}

riffle_status entry_parse_origin(const catalog *catalog, const json_t *line, entry **out,
                                 riffle_error *err) {
    TRY(entry_parse(catalog, line, NULL, out, err));
    change *segment = &(*out)->change;
    memcpy(segment->start.cursors, segment->at_last_change.cursors,
           catalog->spec.source_count * sizeof(cursor));
    segment->start = (stream_point){segment->at_last_change.position, segment->at_last_change.phase,
                                    segment->at_last_change.weights, segment->start.cursors};
    segment->position = segment->at_last_change.position;
    (*out)->links.id = (*out)->change_id;
    return RIFFLE_OK;
}
