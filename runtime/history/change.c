#include "runtime/history/change.h"

void entry_destroy(entry *self) {
    if (self)
        event_clear(&self->event);
    free(self);
}

static int lightest_first(const void *a, const void *b, void *sources) {
    const share *x = a, *y = b;
    const stream_source *all = sources;
    const int by_weight = compare_u64(x->weight, y->weight);
    return by_weight ? by_weight : strcmp(all[x->source].name, all[y->source].name);
}

/* A replay's catalog can have several sources of one name, of which one takes part in a segment. */
static uint32_t find_active(const catalog *catalog, const segment_settings *settings,
                            const char *name) {
    uint32_t s = catalog_find(catalog, name, 0);
    while (s < catalog->spec.source_count && settings->plans[s].epochs == 0)
        s = catalog_find(catalog, name, s + 1);
    return s;
}

static riffle_status number_weights(const catalog *catalog, entry *self, const weight_table *given,
                                    weighting *out, riffle_error *err) {
    if (self->change.settings->lacks_sources)
        return RIFFLE_OK;
    TRY_ALLOCATE(&self->event.memory, out->shares, given->count, err);
    uint64_t sum = 0;
    for (const struct whole_weight *item = given->items; item < given->items + given->count;
         item++) {
        const uint32_t s = find_active(catalog, self->change.settings, item->name);
        if (s == catalog->spec.source_count || (sum += item->weight) > COUNT_MAX)
            return STATE_MALFORMED(err);
        out->shares[out->count++] = (share){s, item->weight};
    }
    qsort_r(out->shares, out->count, sizeof(share), lightest_first, catalog->stream_sources);
    weighting_reduce(out);
    return out->count > 0 ? RIFFLE_OK : STATE_MALFORMED(err);
}

/* If one source is missing, none takes part, and the stream stops at the segment. */
static riffle_status match_sources(const catalog *catalog, entry *self, segment_settings *out,
                                   riffle_error *err) {
    const run_state *state = &self->event.state;
    for (const source_state *source = state->sources; source < state->sources + state->listed;
         source++) {
        const uint32_t s = state_match_source(catalog, source);
        if (s == catalog->spec.source_count) {
            self->missing_source = source->name;
            continue;
        }
        TRY(source_state_plan(source, &catalog->stream_sources[s], &self->event.memory,
                              &out->plans[s], err));
        TRY(source_plan_check_samples(&out->plans[s], err));
    }
    out->lacks_sources = self->missing_source != NULL;
    if (out->lacks_sources)
        memset(out->plans, 0, catalog->spec.source_count * sizeof *out->plans);
    return RIFFLE_OK;
}

static riffle_status number_point(const catalog *catalog, entry *self, state_point which,
                                  stream_point *out, riffle_error *err) {
    const run_state *state = &self->event.state;
    arena *memory = &self->event.memory;
    weighting *weights;
    weight_table named = {0};
    TRY_ALLOCATE(memory, weights, 1, err);
    TRY_ALLOCATE(memory, named.items, state->listed, err);
    *out = (stream_point){state->at[which].position, state->at[which].phase, weights, NULL};
    TRY_ALLOCATE(memory, out->cursors, catalog->spec.source_count, err);
    for (size_t i = 0; i < state->listed && !self->missing_source; i++) {
        const source_state *source = &state->sources[i];
        const uint32_t s = find_active(catalog, self->change.settings, source->name);
        if (!source_plan_fits(&self->change.settings->plans[s], &source->at[which].cursor))
            return STATE_MALFORMED(err);
        out->cursors[s] = source->at[which].cursor;
        if (source->at[which].weight > 0)
            named.items[named.count++] =
                (struct whole_weight){source->name, source->at[which].weight};
    }
    return number_weights(catalog, self, &named, weights, err);
}

static riffle_status make_segment(const catalog *catalog, entry *self, riffle_error *err) {
    run_state *state = &self->event.state;
    const source_identity *job = &state->sources->identity;
    const uint64_t since_change = state->at[AT_NOW].position - state->at[AT_LAST_CHANGE].position;
    if (since_change > state->tokens / job->seq_len || state->skip_count > SKIPS_WAITING_MAX)
        return STATE_MALFORMED(err);
    arena *memory = &self->event.memory;
    segment_settings *settings;
    TRY_ALLOCATE(memory, settings, 1, err);
    *settings = (segment_settings){.seed = job->seed,
                                   .seq_len = job->seq_len,
                                   .position = state->at[AT_LAST_CHANGE].position,
                                   .tokens = state->tokens - since_change * job->seq_len,
                                   .stops_when_exhausted = state->stops_when_exhausted,
                                   .schedule_count = state->schedule_count};
    self->segment = self;
    self->change.settings = settings;
    self->change.skips = state->skips;
    self->change.skip_count = state->skip_count = spans_merge(state->skips, state->skip_count);
    TRY_ALLOCATE(memory, settings->plans, catalog->spec.source_count, err);
    TRY(match_sources(catalog, self, settings, err));
    TRY_ALLOCATE(memory, settings->schedule, state->schedule_count, err);
    for (size_t i = 0; i < state->schedule_count; i++) {
        settings->schedule[i].at_tokens = state->schedule[i].at_tokens;
        TRY(number_weights(catalog, self, &state->schedule[i].weights,
                           &settings->schedule[i].weights, err));
    }
    TRY(number_point(catalog, self, AT_NOW, &self->change.start, err));
    return number_point(catalog, self, AT_LAST_CHANGE, &self->change.at_last_change, err);
}

/* Each change lists all skips that are still ahead, so that a state needs only the last change. */
static riffle_status make_skip(entry *self, const change *previous, riffle_error *err) {
    change *own = &self->change;
    if (self->event.skip.first < own->position)
        return STATE_MALFORMED(err);
    TRY_ALLOCATE(&self->event.memory, own->skips, previous->skip_count + 1, err);
    size_t count = 0;
    own->skips[count++] = self->event.skip;
    for (size_t i = 0; i < previous->skip_count; i++)
        if (span_end(previous->skips[i]) > own->position)
            own->skips[count++] = previous->skips[i];
    own->skip_count = spans_merge(own->skips, count);
    if (own->skip_count > SKIPS_WAITING_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%d skips lie ahead already; ask for this one when some have passed",
                    SKIPS_WAITING_MAX);
    return RIFFLE_OK;
}

static riffle_status make_change(const catalog *catalog, entry *self, const entry *previous,
                                 riffle_error *err) {
    change *own = &self->change;
    own->position = self->event.position;
    if (previous && own->position < previous->change.position)
        return STATE_MALFORMED(err);
    if (event_has_state(&self->event))
        return make_segment(catalog, self, err);
    assert(previous);
    self->segment = previous->segment;
    self->since_segment = previous->since_segment + 1;
    own->settings = previous->change.settings;
    own->kind = self->event.kind == EVENT_SKIP ? CHANGE_SKIP : CHANGE_WEIGHTS;
    if (own->kind == CHANGE_SKIP)
        return make_skip(self, &previous->change, err);
    own->skips = previous->change.skips;
    own->skip_count = previous->change.skip_count;
    return number_weights(catalog, self, &self->event.weights, &own->weights, err);
}

riffle_status entry_create(const catalog *catalog, event *given, const entry *previous, entry **out,
                           riffle_error *err) {
    entry *self = calloc(1, sizeof *self);
    if (!self) {
        event_clear(given);
        return FAIL_MEMORY(err);
    }
    self->event = *given;
    *given = (event){0};
    const riffle_status status = make_change(catalog, self, previous, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        entry_destroy(self);
    return status;
}

riffle_status entry_create_at_last_change(entry *segment, entry **out, riffle_error *err) {
    const stream_point *point = &segment->change.at_last_change;
    if (point->position == segment->change.position)
        return RIFFLE_OK;
    entry *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    const uint64_t id = event_change_id(&segment->event);
    *self = (entry){.change = segment->change,
                    .event.links = {.id = id, .last_change = id},
                    .segment = segment};
    self->change.next = &segment->change;
    self->change.start = *point;
    self->change.position = point->position;
    return RIFFLE_OK;
}

riffle_status entry_state_at(const catalog *catalog, const stream_state *at, run_state *out,
                             riffle_error *err) {
    const entry *last = entry_of(at->last);
    TRY(state_of_stream(catalog, &last->segment->event.state, at, out, err));
    out->line_id = last->event.links.id;
    out->change_id = event_change_id(&last->event);
    return RIFFLE_OK;
}
