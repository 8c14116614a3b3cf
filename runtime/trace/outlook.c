#include "runtime/trace/outlook.h"

#include "runtime/history/json_fields.h"
#include "runtime/trace/dry_run.h"

typedef struct outlook {
    const run_state *state;
    double tokens_per_second;
    source_plan *plans; /* by the state's sources, as is the next */
    dry_source *dry;
    dry_result end;
    arena memory;
} outlook;

static uint64_t whole_samples(double samples) {
    return samples < 1 ? 1 : samples < (double)COUNT_MAX ? (uint64_t)samples : COUNT_MAX;
}

/* How many samples a group gives is known only once it has been packed. */
static dry_source estimate_groups(const source_state *source, const source_plan *plan) {
    const cursor *at = &source->at[AT_NOW].cursor;
    const double unread = (double)source_plan_unread(plan, at) / (double)SHARE_WHOLE;
    const double begun = (double)at->next.epoch + 1 - unread;
    const double tokens_given = (double)source_plan_totals(plan, at).tokens;
    const double epochs_given = source_plan_epochs_given(plan, at);
    const double epoch_tokens = tokens_given > 0 && epochs_given > 0
                                    ? tokens_given / epochs_given
                                    : (double)source->identity.tokens;
    const double samples = epoch_tokens / (double)source->identity.seq_len;
    const double epochs = (double)(plan->epochs - 1) + (double)plan->last_share / SHARE_WHOLE;
    return (dry_source){.left_in_epoch = whole_samples(unread * samples),
                        .left = whole_samples((epochs - begun) * samples)};
}

static dry_source count_samples(const source_state *source, const source_plan *plan) {
    const cursor *at = &source->at[AT_NOW].cursor;
    if (source_plan_is_exhausted(plan, at))
        return (dry_source){0};
    const sample_index next = source_plan_next(plan, at);
    dry_source counts =
        source_has_groups(&plan->source)
            ? estimate_groups(source, plan)
            : (dry_source){.left_in_epoch =
                               source_plan_epoch(plan, next.epoch)->places - next.index,
                           .left = source_plan_remaining(plan, at)};
    if (plan->epochs == EPOCHS_ENDLESS)
        counts.left = DRY_RUN_NEVER;
    return counts;
}

/* The listed sources are in the order of their names. */
static int lightest_first(const void *a, const void *b) {
    const share *x = a, *y = b;
    return x->weight != y->weight ? compare_u64(x->weight, y->weight)
                                  : compare_u64(x->source, y->source);
}

static riffle_status number_weights(outlook *self, const weight_table *named, weighting *out,
                                    riffle_error *err) {
    TRY_ALLOCATE(&self->memory, out->shares, named->count, err);
    uint64_t sum = 0;
    for (size_t i = 0; i < named->count; i++) {
        const source_state *source = state_find(self->state, named->items[i].name);
        if (!source || source->is_absent || (sum += named->items[i].weight) > COUNT_MAX)
            return STATE_MALFORMED(err);
        out->shares[out->count++] =
            (share){(uint32_t)(source - self->state->sources), named->items[i].weight};
    }
    qsort(out->shares, out->count, sizeof(share), lightest_first);
    weighting_reduce(out);
    return out->count > 0 ? RIFFLE_OK : STATE_MALFORMED(err);
}

/* Follows the mixture from the state's position, under its weights and then its schedule. */
static riffle_status follow(outlook *self, riffle_error *err) {
    const run_state *state = self->state;
    segment_settings settings = {.seed = state->sources->identity.seed,
                                 .seq_len = state->sources->identity.seq_len,
                                 .position = state->at[AT_NOW].position,
                                 .tokens = state->tokens,
                                 .stops_when_exhausted = state->stops_when_exhausted,
                                 .schedule_count = state->schedule_count};
    TRY_ALLOCATE(&self->memory, settings.schedule, state->schedule_count, err);
    for (size_t i = 0; i < state->schedule_count; i++) {
        settings.schedule[i].at_tokens = state->schedule[i].at_tokens;
        TRY(number_weights(self, &state->schedule[i].weights, &settings.schedule[i].weights, err));
    }
    stream_source *sources;
    weight_table now = {0};
    TRY_ALLOCATE(&self->memory, sources, state->listed, err);
    TRY_ALLOCATE(&self->memory, now.items, state->listed, err);
    for (size_t s = 0; s < state->listed; s++) {
        const source_state *source = &state->sources[s];
        sources[s] = (stream_source){.name = source->name, .packing = PACKING_ROWS};
        self->dry[s] = count_samples(source, &self->plans[s]);
        if (source->at[AT_NOW].weight > 0)
            now.items[now.count++] = (struct whole_weight){source->name, source->at[AT_NOW].weight};
    }
    change segment = {.position = settings.position, .settings = &settings};
    TRY(number_weights(self, &now, &segment.weights, err));
    segment.start =
        (stream_point){settings.position, state->at[AT_NOW].phase, &segment.weights, NULL};
    return dry_run_follow(&(stream_spec){(uint32_t)state->listed, sources}, &segment, 0, self->dry,
                          &self->end, err);
}

static json_t *describe_tokens(uint64_t tokens) {
    return tokens == DRY_RUN_NEVER ? json_null() : number(tokens);
}

static json_t *describe_time_until(const outlook *self, uint64_t tokens) {
    return tokens == DRY_RUN_NEVER || !(self->tokens_per_second > 0)
               ? json_null()
               : json_real((double)(tokens - self->state->tokens) / self->tokens_per_second);
}

static json_t *describe_source(const outlook *self, size_t s, double weight_sum) {
    const source_state *source = &self->state->sources[s];
    const source_plan *plan = &self->plans[s];
    const cursor *at = &source->at[AT_NOW].cursor;
    const source_totals given = source_plan_totals(plan, at);
    const bool has_run_out = !source->is_absent && self->dry[s].left == 0;
    const bool goes_on = !source->is_absent && !has_run_out;
    const uint64_t epoch_end = goes_on ? self->dry[s].epoch_ends_at_tokens : DRY_RUN_NEVER;
    const uint64_t end = goes_on ? self->dry[s].runs_out_at_tokens : DRY_RUN_NEVER;
    return json_pack("{ss sf sf so so sf sb sb sb so so so so}", "name", source->name, "share",
                     goes_on && weight_sum > 0 ? (double)source->weight_in_force / weight_sum : 0.0,
                     "share_so_far", (double)given.tokens / (double)max_u64(self->state->tokens, 1),
                     "samples_given", number(given.samples), "tokens_given", number(given.tokens),
                     "epochs_given", source_plan_epochs_given(plan, at), "removed",
                     source->is_absent, "has_run_out", has_run_out, "is_estimate",
                     goes_on && source_has_groups(&plan->source), "epoch_ends_at_tokens",
                     describe_tokens(epoch_end), "epoch_ends_in_seconds",
                     describe_time_until(self, epoch_end), "runs_out_at_tokens",
                     describe_tokens(end), "runs_out_in_seconds", describe_time_until(self, end));
}

static riffle_status describe(outlook *self, json_t *report, riffle_error *err) {
    const run_state *state = self->state;
    TRY_ALLOCATE(&self->memory, self->plans, state->source_count, err);
    TRY_ALLOCATE(&self->memory, self->dry, state->source_count, err);
    double weight_sum = 0;
    for (size_t s = 0; s < state->source_count; s++) {
        TRY(source_state_plan_alone(&state->sources[s], &self->memory, &self->plans[s], err));
        weight_sum += s < state->listed ? (double)state->sources[s].weight_in_force : 0;
    }
    TRY(follow(self, err));
    json_t *sources = json_array();
    bool is_whole = true;
    for (size_t s = 0; is_whole && s < state->source_count; s++)
        is_whole = json_array_append_new(sources, describe_source(self, s, weight_sum)) == 0;
    const uint64_t end = self->end.ends_at_tokens;
    return put(report, "sources", if_whole(sources, is_whole)) &&
                   put(report, "ends_at_tokens", describe_tokens(end)) &&
                   put(report, "ends_in_seconds", describe_time_until(self, end)) &&
                   put(report, "ends_with_error", json_boolean(self->end.stop == STOP_EXHAUSTED))
               ? RIFFLE_OK
               : FAIL_MEMORY(err);
}

riffle_status outlook_describe(const run_state *state, double tokens_per_second, json_t *report,
                               riffle_error *err) {
    outlook self = {.state = state, .tokens_per_second = tokens_per_second};
    const riffle_status status = describe(&self, report, err);
    arena_clear(&self.memory);
    return status;
}
