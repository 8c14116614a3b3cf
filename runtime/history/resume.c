#include "runtime/history/resume.h"

#include "runtime/history/held_out.h"

#include <inttypes.h>

/* The merged state begins as a copy of the settings' state, so its listed sources have the
 * catalog's numbers. */
typedef struct merge {
    const catalog *catalog;
    const run_state *saved;
    run_state *state;
    resume_result *result;
    uint64_t *tokens; /* by source: those that its default weight follows */
    bool has_grown;
    arena scratch;
    bool shares_differ;       /* the sources' own `weight` settings were edited */
    riffle_error differences; /* only its message is used, to collect the notice's text */
    riffle_error first_refusal;
} merge;

void resume_result_clear(resume_result *self) {
    state_clear(&self->state);
    string_list_clear(&self->notices);
    string_list_clear(&self->refusals);
    free(self->choices.items);
    *self = (resume_result){0};
}

static void note_change(merge *self, const char *name, const char *what) {
    error_append(&self->differences, "%s`%s` %s", self->result->changes ? ", " : "", name, what);
    self->result->changes = true;
}

static int by_identity(const void *a, const void *b) {
    return identity_compare(&((const source_state *)a)->identity,
                            &((const source_state *)b)->identity);
}

/* Keeps each saved source that the settings do not list. Leaves those sorted by identity. */
static riffle_status keep_absent_sources(merge *self, const run_state *settings,
                                         riffle_error *err) {
    run_state *state = self->state;
    for (size_t i = 0; i < self->saved->source_count; i++) {
        const source_state *saved = &self->saved->sources[i];
        if (state_find(settings, saved->name))
            continue;
        source_state *kept = &state->sources[state->source_count++];
        *kept = *saved;
        kept->is_absent = true;
        kept->at[AT_NOW].weight = kept->weight_in_force = 0;
        TRY(source_state_copy_into(kept, &state->memory, err));
        if (!saved->is_absent)
            note_change(self, saved->name, "is gone");
    }
    qsort(state->sources + state->listed, state->source_count - state->listed,
          sizeof *state->sources, by_identity);
    return RIFFLE_OK;
}

/* Whether source `s` has a file that begins where `old` ended. That needs no reading, so a stage
 * that replaces a thousand sources does not compare the tokens of each pair. */
static bool may_have_grown_from(const catalog *catalog, uint32_t s, const source_state *old) {
    const corpus *corpus = &catalog->corpus;
    const uint64_t end = old->identity.tokens;
    return end < corpus->sources.items[s].tokens &&
           corpus->files.items[corpus_file_at(corpus, s, end)].first == end;
}

riffle_status resume_want_prefixes(const catalog *catalog, const run_state *saved,
                                   prefix_list *wanted, riffle_error *err) {
    for (uint32_t s = 0; s < catalog->listed; s++) {
        const source_settings *settings = &catalog->sources[s].settings;
        if (settings->restart != 0 || state_find(saved, settings->name))
            continue;
        for (const source_state *old = saved->sources; old < saved->sources + saved->source_count;
             old++)
            if (may_have_grown_from(catalog, s, old) &&
                catalog_find(catalog, old->name, 0) >= catalog->listed)
                TRY(prefix_want(catalog, s, &old->identity, wanted, err));
    }
    return held_out_want(catalog, saved, wanted, err);
}

/* A source that was only renamed, and perhaps has more files, would give all its samples again. So
 * that is refused. */
static riffle_status add_new_source(merge *self, uint32_t s, riffle_error *err) {
    const run_state *state = self->state;
    const source_state *own = &state->sources[s];
    const source_state *old =
        bsearch(own, state->sources + state->listed, state->source_count - state->listed,
                sizeof *own, by_identity);
    for (size_t i = state->listed; !old && i < state->source_count; i++)
        if (may_have_grown_from(self->catalog, s, &state->sources[i]) &&
            prefix_find(self->catalog, s, &state->sources[i].identity))
            old = &state->sources[i];
    if (old && own->restart == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source `%s` holds the tokens that were `%s` at the save, and would repeat "
                    "them; give it that name again, or set its `restart`",
                    own->name, old->name);
    self->shares_differ |= own->weight != 0;
    note_change(self, own->name, "is new");
    return RIFFLE_OK;
}

static riffle_status continue_source(merge *self, uint32_t s, const source_state *saved,
                                     riffle_error *err) {
    source_state *own = &self->state->sources[s];
    source_resume rules = {.catalog = self->catalog,
                           .number = s,
                           .saved = saved,
                           .own = own,
                           .memory = &self->state->memory,
                           .notices = &self->result->notices,
                           .choices = &self->result->choices};
    if (source_state_restarts(saved, own->restart)) {
        note_change(self, own->name, "restarts");
        return resume_source_restart(&rules, err);
    }
    TRY(resume_source_continue(&rules, err));
    self->tokens[s] = rules.saved_tokens;
    self->has_grown |= rules.has_grown;
    if (rules.has_grown)
        note_change(self, own->name, "has grown");
    if (own->group_documents != saved->group_documents &&
        own->identity.seq_len == saved->identity.seq_len)
        note_change(self, own->name, "has another `group_documents`");
    return RIFFLE_OK;
}

static void compare_settings(merge *self, const source_state *own, const source_state *saved) {
    self->shares_differ |= own->weight != saved->weight;
    const uint64_t list = identity_exclusions_hash(own->labelling);
    const uint64_t saved_list = identity_exclusions_hash(saved->labelling);
    if (saved->is_absent)
        note_change(self, own->name, "is back");
    else if (own->epochs != saved->epochs || decimal_compare(own->repeat, saved->repeat) != 0)
        note_change(self, own->name, "has other epochs");
    else if (own->weight != saved->weight)
        note_change(self, own->name, "has another share");
    else if (strcmp(own->labelling, saved->labelling) != 0 && list == saved_list)
        note_change(self, own->name, "has another `eos` or mask");
    if (list != saved_list)
        note_change(self, own->name,
                    list ? "has a new `exclude` list" : "has lost its `exclude` list");
}

static bool steps_differ(const schedule_step *a, const schedule_step *b) {
    bool differ = a->at_tokens != b->at_tokens || a->weights.count != b->weights.count;
    for (size_t i = 0; !differ && i < a->weights.count; i++)
        differ = a->weights.items[i].weight != b->weights.items[i].weight ||
                 strcmp(a->weights.items[i].name, b->weights.items[i].name) != 0;
    return differ;
}

/* Looks at no more than the first `entries`. */
static bool schedules_differ(const run_state *a, const run_state *b, size_t entries) {
    const size_t count = min_u64(a->schedule_count, entries);
    bool differ = count != min_u64(b->schedule_count, entries);
    for (size_t i = 0; !differ && i < count; i++)
        differ = steps_differ(&a->schedule[i], &b->schedule[i]);
    return differ;
}

/* NULL for a source that took no part at the save. */
static const source_state *at_save(const merge *self, const source_state *own) {
    const source_state *saved = state_find(self->saved, own->name);
    return saved && !saved->is_absent ? saved : NULL;
}

/* Weights that were set at run time stay, unless the settings give other weights for this position
 * than they did at the save. */
static riffle_status merge_weights(merge *self, riffle_error *err) {
    run_state *state = self->state;
    const size_t passed = state_schedule_passed(state);
    const size_t passed_at_save = state_schedule_passed(self->saved);
    bool was_edited = false, was_set = false, would_change = false, any_is_left = false;
    for (size_t i = 0; i < state->source_count; i++) {
        const source_state *own = &state->sources[i], *saved = at_save(self, own);
        const uint64_t today = state_weight_by_settings(state, passed, own);
        const uint64_t then = state_weight_by_settings(self->saved, passed_at_save, saved);
        const uint64_t running = saved ? saved->at[AT_NOW].weight : 0;
        was_edited |= today != then;
        was_set |= running != then;
        would_change |= running != today;
        any_is_left |= running != 0 && !own->is_absent;
    }
    const bool settings_win = was_edited || !any_is_left || (self->has_grown && !was_set);
    /* Default weights follow growth, but that is no edit. So it counts only from here on. */
    for (size_t s = 0; s < state->listed; s++)
        if (state->sources[s].grown_tokens > 0)
            self->tokens[s] = state->sources[s].grown_tokens;
    if (self->has_grown)
        TRY(state_weigh_sources(self->catalog, state, self->tokens, err));
    for (source_state *own = state->sources; own < state->sources + state->listed; own++) {
        const source_state *saved = at_save(self, own);
        for (state_point which = 0; which < STATE_POINTS; which++)
            own->at[which].weight = saved ? saved->at[which].weight : 0;
        if (settings_win)
            own->at[AT_NOW].weight = state_weight_by_settings(state, passed, own);
    }
    string_list *notices = &self->result->notices;
    if (settings_win && was_set && would_change)
        TRY(string_list_add(notices, err,
                            "the settings' new weights replace those set at run time"));
    if (passed == 0 || !(self->shares_differ || schedules_differ(state, self->saved, passed - 1)))
        return RIFFLE_OK;
    return string_list_add(notices, err,
                           "the edited weights have no effect: the `schedule` entry at %" PRIu64
                           " tokens has passed, and overrides them; edit that one",
                           state->schedule[passed - 1].at_tokens);
}

/* The mixture goes on from its saved phase only if the weights in force are the same. */
static riffle_status merge_phase(merge *self, riffle_error *err) {
    run_state *state = self->state;
    uint64_t divisor = 0;
    for (size_t s = 0; s < state->listed; s++) {
        source_state *own = &state->sources[s];
        source_plan plan;
        TRY(source_state_plan(own, &self->catalog->stream_sources[s], &self->scratch, &plan, err));
        const bool is_exhausted = source_plan_is_exhausted(&plan, &own->at[AT_NOW].cursor);
        own->weight_in_force = is_exhausted ? 0 : own->at[AT_NOW].weight;
        divisor = common_divisor(own->weight_in_force, divisor);
    }
    bool differ = false;
    for (source_state *own = state->sources; own < state->sources + state->source_count; own++) {
        const source_state *saved = at_save(self, own);
        own->weight_in_force /= max_u64(divisor, 1);
        differ |= own->weight_in_force != (saved ? saved->weight_in_force : 0);
    }
    struct run_point *now = &state->at[AT_NOW];
    if (differ)
        now->phase = stream_entry_phase(state->sources->identity.seed, now->position);
    return RIFFLE_OK;
}

/* The other sources are still looked at, so that a user need not find the refusals one by one. */
static riffle_status note_refusal(merge *self, riffle_error *err) {
    if (err->status == RIFFLE_ERR_MEMORY)
        return err->status;
    const riffle_error refusal = *err;
    if (self->result->refusals.count == 0)
        self->first_refusal = refusal;
    return string_list_add(&self->result->refusals, err, "%s", refusal.message);
}

static riffle_status refuse(const merge *self, riffle_error *err) {
    *err = self->first_refusal;
    if (self->result->refusals.count > 1)
        error_append(err, " (%zu sources are refused; `riffle plan --ckpt` lists them)",
                     self->result->refusals.count);
    return err->status;
}

static riffle_status merge_sources(merge *self, const run_state *settings, riffle_error *err) {
    run_state *state = self->state;
    TRY(keep_absent_sources(self, settings, err));
    TRY_ALLOCATE(&self->scratch, self->tokens, state->listed, err);
    for (uint32_t s = 0; s < state->listed; s++) {
        const source_state *saved = state_find(self->saved, state->sources[s].name);
        self->tokens[s] = self->catalog->fingerprints[s].tokens.count;
        riffle_status status =
            saved ? continue_source(self, s, saved, err) : add_new_source(self, s, err);
        if (status == RIFFLE_OK)
            status = held_out_check(self->catalog, s, self->saved, &self->result->notices, err);
        if (status != RIFFLE_OK)
            TRY(note_refusal(self, err));
    }
    if (self->result->refusals.count > 0)
        return refuse(self, err);
    state_sort_sources(state);
    TRY(state_weigh_sources(self->catalog, state, self->tokens, err));
    for (const source_state *own = state->sources; own < state->sources + state->listed; own++) {
        const source_state *saved = state_find(self->saved, own->name);
        if (saved && !source_state_restarts(saved, own->restart))
            compare_settings(self, own, saved);
    }
    return RIFFLE_OK;
}

static riffle_status merge_all(merge *self, const run_state *settings, riffle_error *err) {
    const run_state *state = self->state, *saved = self->saved;
    if (state->sources->identity.seq_len != saved->sources->identity.seq_len)
        note_change(self, "seq_len", "is another");
    if (state->sources->pad_documents_to != saved->sources->pad_documents_to)
        note_change(self, "pad_documents_to", "is another");
    TRY(merge_sources(self, settings, err));
    if (schedules_differ(state, saved, SIZE_MAX))
        note_change(self, "schedule", "is another");
    if (state->stops_when_exhausted != saved->stops_when_exhausted)
        note_change(self, "on_exhausted", "is another");
    TRY(merge_weights(self, err));
    return merge_phase(self, err);
}

riffle_status resume_merge(const catalog *catalog, const run_state *settings,
                           const run_state *saved, resume_result *out, riffle_error *err) {
    run_state *state = &out->state;
    TRY(state_copy(settings, saved->source_count, state, err));
    memcpy(state->at, saved->at, sizeof state->at);
    state->tokens = saved->tokens;
    state->skip_count = saved->skip_count;
    if (!(state->skips = arena_copy(&state->memory, saved->skips, saved->skip_count, sizeof(span))))
        return FAIL_MEMORY(err);

    merge self = {.catalog = catalog, .saved = saved, .state = state, .result = out};
    const riffle_status status = merge_all(&self, settings, err);
    arena_clear(&self.scratch);
    TRY(status);
    if (!out->changes)
        return RIFFLE_OK;

    state->at[AT_LAST_CHANGE] = state->at[AT_NOW];
    for (source_state *own = state->sources; own < state->sources + state->listed; own++)
        own->at[AT_LAST_CHANGE] = own->at[AT_NOW];
    return string_list_add(&out->notices, err, "the mixture changes at sample %" PRIu64 ": %s",
                           state->at[AT_NOW].position, self.differences.message);
}
