#include "runtime/history/state.h"

#include "runtime/settings/weights.h"

void state_clear(run_state *self) {
    arena_clear(&self->memory);
    *self = (run_state){0};
}

source_state *state_find(const run_state *self, const char *name) {
    source_state *all = self->sources;
    source_state *found = bsearch(&name, all, self->listed, sizeof *all, compare_by_name);
    return found ? found
                 : bsearch(&name, all + self->listed, self->source_count - self->listed,
                           sizeof *all, compare_by_name);
}

static int listed_first(const void *a, const void *b) {
    const source_state *x = a, *y = b;
    return x->is_absent != y->is_absent ? x->is_absent - y->is_absent : compare_by_name(a, b);
}

void state_sort_sources(run_state *self) {
    qsort(self->sources, self->source_count, sizeof *self->sources, listed_first);
    self->listed = 0;
    while (self->listed < self->source_count && !self->sources[self->listed].is_absent)
        self->listed++;
}

riffle_status source_state_copy_into(source_state *self, arena *memory, riffle_error *err) {
    source_past *past = &self->past;
    self->name = arena_text(memory, self->name);
    past->ranges = arena_copy(memory, past->ranges, past->range_count, sizeof *past->ranges);
    past->changes = past->change_count == 0 ? NULL
                                            : arena_copy(memory, past->changes, past->change_count,
                                                         sizeof *past->changes);
    return self->name && past->ranges && (past->changes || past->change_count == 0)
               ? RIFFLE_OK
               : FAIL_MEMORY(err);
}

riffle_status source_state_plan(const source_state *self, const stream_source *today, arena *memory,
                                source_plan *out, riffle_error *err) {
    stream_source source = *today;
    source_set_shape(&source, (sample_shape){self->identity.seq_len, self->pad_documents_to});
    source.group_documents = self->group_documents;
    TRY(source_plan_init(out, &source, &self->past, self->epochs ? self->epochs : EPOCHS_ENDLESS,
                         self->repeat, memory, err));
    const struct source_point *at = &self->at[AT_NOW];
    const bool has_form =
        source_has_groups(today) ? at->has_group || at->cursor.given == 0 : !at->has_group;
    return has_form && source_plan_fits(out, &at->cursor) ? RIFFLE_OK : STATE_MALFORMED(err);
}

riffle_status source_state_plan_alone(const source_state *self, arena *memory, source_plan *out,
                                      riffle_error *err) {
    /* Today's settings may be others, so those that decide the counts come from the state. */
    const source_identity *saved = &self->identity;
    const stream_source then = {.name = self->name,
                                .order = {(shuffle_mode)saved->shuffle, saved->seed,
                                          saved->block_samples, saved->window_blocks},
                                .packing = (packing)saved->packing,
                                .drops_tail = saved->tail == TAIL_DROP};
    return source_state_plan(self, &then, memory, out, err);
}

riffle_status source_state_totals(const source_state *self, source_totals *out, riffle_error *err) {
    arena scratch = {0};
    source_plan plan;
    const riffle_status status = source_state_plan_alone(self, &scratch, &plan, err);
    if (status == RIFFLE_OK)
        *out = source_plan_totals(&plan, &self->at[AT_NOW].cursor);
    arena_clear(&scratch);
    return status;
}

riffle_status state_want_prefixes(const catalog *catalog, const run_state *self, bool keeps_lists,
                                  prefix_list *wanted, riffle_error *err) {
    for (size_t i = 0; i < self->source_count; i++) {
        const source_state *source = &self->sources[i];
        const uint64_t list = identity_exclusions_hash(source->labelling);
        for (uint32_t s = 0;
             (s = catalog_find(catalog, source->name, s)) < catalog->spec.source_count; s++)
            if (!keeps_lists || catalog->sources[s].exclusions.hash == list)
                TRY(prefix_want(catalog, s, &source->identity, wanted, err));
    }
    return RIFFLE_OK;
}

const source_fingerprint *state_find_content(const catalog *catalog, uint32_t s,
                                             const source_state *source) {
    const source_identity today = identity_of_source(catalog, s);
    if (identity_compare(&today, &source->identity) == 0)
        return &catalog->fingerprints[s];
    const source_prefix *prefix = prefix_find(catalog, s, &source->identity);
    return prefix ? &prefix->found : NULL;
}

/* Without `grows`, a loader is prepared to read only its `range` of today's files. */
static bool can_read(const catalog *catalog, uint32_t s, const source_past *past) {
    const span range = catalog->stream_sources[s].range;
    return catalog->sources[s].settings.grows ||
           (past->ranges->first >= range.first &&
            span_end(past->ranges[past->range_count - 1]) <= span_end(range));
}

uint32_t state_match_source(const catalog *catalog, const source_state *source) {
    uint32_t s = catalog_find(catalog, source->name, 0);
    for (; s < catalog->spec.source_count; s = catalog_find(catalog, source->name, s + 1))
        if (strcmp(catalog->sources[s].labelling, source->labelling) == 0 &&
            state_find_content(catalog, s, source) && can_read(catalog, s, &source->past))
            break;
    return s;
}

size_t state_schedule_passed(const run_state *self) {
    size_t passed = 0;
    while (passed < self->schedule_count && self->schedule[passed].at_tokens <= self->tokens)
        passed++;
    return passed;
}

static uint64_t weight_in(const weight_table *table, const char *name) {
    const struct whole_weight *found =
        bsearch(&name, table->items, table->count, sizeof *found, compare_by_name);
    return found ? found->weight : 0;
}

uint64_t state_weight_by_settings(const run_state *self, size_t passed,
                                  const source_state *source) {
    if (!source || source->is_absent)
        return 0;
    return passed ? weight_in(&self->schedule[passed - 1].weights, source->name) : source->weight;
}

riffle_status weight_table_of_list(const weight_list *weights, arena *memory, weight_table *out,
                                   riffle_error *err) {
    TRY_ALLOCATE(memory, out->items, weights->count, err);
    uint64_t *whole = weights_to_whole(weights);
    bool has_memory = whole != NULL;
    for (size_t i = 0; has_memory && i < weights->count; i++) {
        if (whole[i] == 0)
            continue;
        const char *name = arena_text(memory, weights->items[i].name);
        out->items[out->count++] = (struct whole_weight){name, whole[i]};
        has_memory = name != NULL;
    }
    free(whole);
    if (!has_memory)
        return FAIL_MEMORY(err);
    qsort(out->items, out->count, sizeof *out->items, compare_by_name);
    return RIFFLE_OK;
}

riffle_status state_weigh_sources(const catalog *catalog, run_state *self, const uint64_t *tokens,
                                  riffle_error *err) {
    weight_list list = {.count = catalog->listed};
    TRY_ALLOCATE(&self->memory, list.items, list.count, err);
    for (uint32_t s = 0; s < catalog->listed; s++) {
        const source_settings *source = &catalog->sources[s].settings;
        const uint64_t own = tokens ? tokens[s] : catalog->fingerprints[s].tokens.count;
        const decimal repeated = {.digits =
                                      max_u64(decimal_times(source->repeat.value, own, NULL), 1)};
        list.items[s] =
            (named_weight){source->name, source->weight.given ? source->weight.value : repeated};
    }
    uint64_t *whole = weights_to_whole(&list);
    if (!whole)
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < catalog->listed; s++)
        self->sources[s].weight = whole[s];
    free(whole);
    return RIFFLE_OK;
}

riffle_status state_of_settings(const catalog *catalog, const schedule_list *schedule,
                                run_state *out, riffle_error *err) {
    arena *memory = &out->memory;
    out->stops_when_exhausted = catalog->job.on_exhausted == ON_EXHAUSTED_ERROR;
    TRY_ALLOCATE(memory, out->schedule, out->schedule_count = schedule->count, err);
    for (size_t i = 0; i < schedule->count; i++) {
        out->schedule[i].at_tokens = schedule->items[i].at_tokens;
        TRY(weight_table_of_list(&schedule->items[i].weights, memory, &out->schedule[i].weights,
                                 err));
    }
    TRY_ALLOCATE(memory, out->sources, out->listed = out->source_count = catalog->listed, err);
    for (uint32_t s = 0; s < catalog->listed; s++) {
        const source_settings *given = &catalog->sources[s].settings;
        stream_source *stream = &catalog->stream_sources[s];
        source_state *source = &out->sources[s];
        *source = (source_state){.name = given->name,
                                 .identity = identity_of_source(catalog, s),
                                 .files = catalog->sources[s].file_order,
                                 .held_out = catalog->fingerprints[s].held_out,
                                 .group_documents =
                                     source_has_groups(stream) ? stream->group_documents : 0,
                                 .pad_documents_to = stream->pad_documents_to,
                                 .past = {.range_count = 1, .ranges = &stream->range},
                                 .repeat = given->repeat.value,
                                 .epochs = given->epochs == COUNT_WORD ? 0 : given->epochs,
                                 .restart = given->restart};
        TRY(source_state_copy_into(source, memory, err));
        memcpy(source->labelling, catalog->sources[s].labelling, LABELLING_SIZE);
    }
    TRY(state_weigh_sources(catalog, out, NULL, err));
    const size_t passed = state_schedule_passed(out); /* a schedule may begin at 0 tokens */
    for (source_state *source = out->sources; source < out->sources + out->listed; source++)
        source->weight_in_force = source->at[AT_NOW].weight = source->at[AT_LAST_CHANGE].weight =
            state_weight_by_settings(out, passed, source);
    return RIFFLE_OK;
}

static riffle_status copy_schedule(const run_state *self, run_state *out, riffle_error *err) {
    TRY_ALLOCATE(&out->memory, out->schedule, self->schedule_count, err);
    for (size_t i = 0; i < self->schedule_count; i++) {
        const weight_table *from = &self->schedule[i].weights;
        weight_table *to = &out->schedule[i].weights;
        out->schedule[i] = self->schedule[i];
        TRY_ALLOCATE(&out->memory, to->items, from->count, err);
        for (size_t j = 0; j < from->count; j++) {
            to->items[j] = from->items[j];
            if (!(to->items[j].name = arena_text(&out->memory, from->items[j].name)))
                return FAIL_MEMORY(err);
        }
    }
    return RIFFLE_OK;
}

riffle_status state_copy(const run_state *self, size_t more_sources, run_state *out,
                         riffle_error *err) {
    *out = *self;
    out->memory = (arena){0};
    TRY_ALLOCATE(&out->memory, out->sources, self->source_count + more_sources, err);
    for (size_t i = 0; i < self->source_count; i++) {
        out->sources[i] = self->sources[i];
        TRY(source_state_copy_into(&out->sources[i], &out->memory, err));
    }
    if (!(out->skips = arena_copy(&out->memory, self->skips, self->skip_count, sizeof(span))))
        return FAIL_MEMORY(err);
    return copy_schedule(self, out, err);
}

static source_state *source_of(const run_state *self, const catalog *catalog, uint32_t s) {
    return state_find(self, catalog->stream_sources[s].name);
}

static void put_point(run_state *self, state_point which, const catalog *catalog,
                      const segment_settings *settings, const stream_point *point) {
    self->at[which] = (struct run_point){point->position, point->phase};
    for (uint32_t s = 0; s < catalog->spec.source_count; s++) {
        if (settings->plans[s].epochs == 0)
            continue;
        source_state *source = source_of(self, catalog, s);
        source->at[which] = (struct source_point){
            point->cursors[s], source_has_groups(&catalog->stream_sources[s]), 0};
        /* A replay may have more of the source than the run had here. */
        if (source->identity.tokens == catalog->corpus.sources.items[s].tokens)
            source->files = catalog->sources[s].file_order;
        source->weight_in_force = 0;
    }
    for (size_t i = 0; i < point->weights->count; i++) {
        const share *part = &point->weights->shares[i];
        source_of(self, catalog, part->source)->at[which].weight = part->weight;
    }
}

riffle_status state_of_stream(const catalog *catalog, const run_state *segment,
                              const stream_state *at, run_state *out, riffle_error *err) {
    const segment_settings *settings = at->last->settings;
    const stream_point now = stream_state_now(at);
    const stream_point last_change = stream_state_at_last_change(at, &catalog->spec);
    TRY(state_copy(segment, 0, out, err));
    out->tokens = segment_tokens_at(settings, now.position);
    put_point(out, AT_NOW, catalog, settings, &now);
    put_point(out, AT_LAST_CHANGE, catalog, settings, &last_change);

    weighting in_force;
    TRY_ALLOCATE(&out->memory, in_force.shares, now.weights->count, err);
    weights_in_force(settings, &now, &in_force);
    for (const share *part = in_force.shares; part < in_force.shares + in_force.count; part++)
        source_of(out, catalog, part->source)->weight_in_force = part->weight;

    TRY_ALLOCATE(&out->memory, out->skips, at->last->skip_count, err);
    out->skip_count = 0;
    for (size_t i = 0; i < at->last->skip_count; i++)
        if (span_end(at->last->skips[i]) > last_change.position)
            out->skips[out->skip_count++] = at->last->skips[i];
    return RIFFLE_OK;
}
