#include "runtime/history/resume_source.h"

#include "runtime/catalog/file_order.h"

#include <inttypes.h>

/* A source between two changes: its state, and the plan that follows from that. */
typedef struct progress {
    source_resume *resume;
    source_state *state;
    cursor *at;
    source_plan plan;
    arena scratch;
} progress;

static const source_settings *settings_of(const source_resume *self) {
    return &self->catalog->sources[self->number].settings;
}

/* Without groups, the padding moves no token, so a change of it is none of the epoch. */
static uint64_t packed_padding(const source_state *source) {
    return source->group_documents > 0 ? source->pad_documents_to : 1;
}

static riffle_status make_plan(progress *self, riffle_error *err) {
    const source_resume *resume = self->resume;
    return source_state_plan(self->state, &resume->catalog->stream_sources[resume->number],
                             &self->scratch, &self->plan, err);
}

/* Whether nothing of its current epoch has been given or changed. */
static bool is_between_epochs(const progress *self) {
    const sample_index next = source_plan_next(&self->plan, self->at);
    const source_past *past = &self->state->past;
    return next.group == 0 && next.index == 0 &&
           (next.epoch > past->epoch || past->change_count == 0);
}

/* Makes the cursor the point from which the source's samples and tokens are counted, in `epoch`.
 * The changes of an earlier epoch are needed no more. */
static void count_from_here(progress *self, uint64_t epoch) {
    source_past *past = &self->state->past;
    if (epoch != past->epoch || past->change_count == 0) {
        past->change_count = 0;
        past->first_seq_len = self->state->identity.seq_len;
        past->first_group_documents = self->state->group_documents;
        past->first_pad_documents_to = packed_padding(self->state);
    }
    past->earlier.tokens = source_plan_totals(&self->plan, self->at).tokens;
    past->epoch = epoch;
    past->given = self->at->given;
}

static riffle_status add_change(progress *self, epoch_change change, riffle_error *err) {
    source_past *past = &self->state->past;
    if (past->change_count == EPOCH_CHANGES_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it has changed %d times in this epoch; leave it as it is until the next",
                    EPOCH_CHANGES_MAX);
    epoch_change *all;
    TRY_ALLOCATE(self->resume->memory, all, past->change_count + 1, err);
    for (size_t i = 0; i < past->change_count; i++)
        all[i] = past->changes[i];
    all[past->change_count++] = change;
    past->changes = all;
    return RIFFLE_OK;
}

static riffle_status refuse_longer(const progress *self, uint64_t seq_len, carry_over_costs costs,
                                   riffle_error *err) {
    return FAIL(
        err, RIFFLE_ERR_SETTINGS,
        "`seq_len` is %" PRIu64 ", but was %" PRIu64 " at the save, and the rest of its "
        "epoch lies scattered in shorter samples; choose. `carry_over: join` gives that rest "
        "in %" PRIu64 " tokens, with no context longer than %" PRIu64 ". `carry_over: mask` "
        "gives whole contexts, but takes %" PRIu64 " tokens, as %.1f%% of their labels are "
        "masked",
        seq_len, self->plan.source.seq_len, costs.join_tokens, costs.join_context,
        costs.mask_tokens, 100 * costs.masked_share);
}

/* For `concat` in mid-epoch. */
static riffle_status choose_carry_over(const progress *self, epoch_change *change,
                                       riffle_error *err) {
    const stream_source *source = &self->plan.source;
    const int choice = settings_of(self->resume)->carry_over;
    if (source->order.mode != SHUFFLE_GLOBAL || change->seq_len < source->seq_len)
        return RIFFLE_OK;
    const carry_over_choice both = {self->resume->number,
                                    source_plan_carry_over(&self->plan, self->at, change->seq_len)};
    TRY(ARRAY_PUSH(self->resume->choices, both, err));
    if (choice == CHOICE_UNSET)
        return refuse_longer(self, change->seq_len, both.costs, err);
    if (choice == CARRY_OVER_MASK)
        change->kind = EPOCH_MASKS;
    return RIFFLE_OK;
}

static riffle_status warn_of_masks(const progress *self, const char *setting, riffle_error *err) {
    const stream_source *source = &self->plan.source;
    if (!source->drops_tail ||
        (source->packing == PACKING_CONCAT && source->order.mode == SHUFFLE_NONE))
        return RIFFLE_OK;
    return string_list_add(self->resume->notices, err,
                           "source `%s`: in spite of `tail: drop`, some samples in the rest of its "
                           "epoch have masked labels or padding, since `%s` has changed",
                           source->name, setting);
}

static riffle_status resize(progress *self, uint64_t seq_len, uint64_t group_documents,
                            riffle_error *err) {
    const stream_source *source = &self->plan.source;
    const uint64_t padding = packed_padding(self->resume->own);
    const bool is_new_length = seq_len != source->seq_len;
    const bool is_recut = is_new_length || padding != packed_padding(self->state);
    epoch_change change = {.kind = EPOCH_RESIZES,
                           .at = source_plan_next(&self->plan, self->at),
                           .seq_len = seq_len,
                           .group_documents = group_documents,
                           .pad_documents_to = padding};
    const bool is_in_epoch = !is_between_epochs(self);
    if (is_in_epoch && source->packing == PACKING_CONCAT)
        TRY(choose_carry_over(self, &change, err));
    if (is_in_epoch && is_recut)
        TRY(warn_of_masks(self, is_new_length ? "seq_len" : "pad_documents_to", err));
    count_from_here(self, change.at.epoch);
    if (is_in_epoch)
        TRY(add_change(self, change, err));
    if (is_recut || self->at->next.index == 0)
        self->at->next.index = self->at->next.group_samples = 0;
    self->state->identity.seq_len = seq_len;
    self->state->group_documents = group_documents;
    self->state->pad_documents_to = self->resume->own->pad_documents_to;
    return make_plan(self, err);
}

static riffle_status add_range(progress *self, span added, riffle_error *err) {
    source_past *past = &self->state->past;
    span *all;
    TRY_ALLOCATE(self->resume->memory, all, past->range_count + 1, err);
    memcpy(all, past->ranges, past->range_count * sizeof *all);
    all[past->range_count] = added;
    past->ranges = all;
    past->range_count = spans_merge(all, past->range_count + 1);
    return RIFFLE_OK;
}

/* A source that stands between two epochs goes back to the end of the one that it has finished, so
 * that what is new comes before anything repeats. */
static sample_index place_of_growth(const progress *self) {
    const sample_index next = source_plan_next(&self->plan, self->at);
    if (!is_between_epochs(self))
        return next;
    const epoch_plan *usual = &self->plan.usual;
    return source_has_groups(&usual->source)
               ? (sample_index){.epoch = next.epoch - 1, .group = epoch_plan_groups(usual).count}
               : (sample_index){.epoch = next.epoch - 1, .index = usual->places};
}

static riffle_status grow(progress *self, const source_prefix *prefix, riffle_error *err) {
    const span added = prefix->added;
    const bool is_lone_token = self->plan.source.packing == PACKING_CONCAT && added.count == 1 &&
                               added.first != span_end(self->plan.source.range);
    if (added.count == 0 || is_lone_token)
        return RIFFLE_OK;
    self->state->grown_tokens += prefix->added_tokens;
    const bool was_between = is_between_epochs(self);
    if (!was_between || source_plan_next(&self->plan, self->at).epoch > 0) {
        sample_index at = place_of_growth(self);
        if (was_between)
            self->state->past.change_count = 0;
        count_from_here(self, at.epoch);
        if (at.index == 0)
            at.group_samples = 0;
        TRY(add_change(self, (epoch_change){.kind = EPOCH_GROWS, .at = at, .added = added}, err));
        if (source_has_groups(&self->plan.source))
            self->at->next = at;
    } else {
        self->at->next = (sample_index){0};
    }
    TRY(add_range(self, added, err));
    return make_plan(self, err);
}

/* Unless it is set, the size of groups stays while `seq_len` does. So does the stream of a run that
 * began when the default was another. */
static uint64_t group_documents_of(const source_resume *self) {
    const bool stays = settings_of(self)->group_documents == COUNT_UNSET &&
                       self->own->identity.seq_len == self->saved->identity.seq_len;
    return (stays ? self->saved : self->own)->group_documents;
}

static riffle_status carry_over(source_resume *self, const source_prefix *prefix,
                                riffle_error *err) {
    const uint64_t seq_len = self->own->identity.seq_len,
                   group_documents = group_documents_of(self);
    const bool is_resized = seq_len != self->saved->identity.seq_len ||
                            group_documents != self->saved->group_documents ||
                            packed_padding(self->own) != packed_padding(self->saved);
    self->has_grown = prefix != NULL;
    source_state state = *self->saved;
    progress work = {.resume = self, .state = &state, .at = &state.at[AT_NOW].cursor};
    riffle_status status = is_resized || prefix ? make_plan(&work, err) : RIFFLE_OK;
    if (status == RIFFLE_OK && is_resized)
        status = resize(&work, seq_len, group_documents, err);
    if (status == RIFFLE_OK && prefix) {
        state.grown_tokens = self->saved_tokens;
        status = grow(&work, prefix, err);
    }
    if (status == RIFFLE_OK && is_resized)
        status = source_plan_check_samples(&work.plan, err);
    arena_clear(&work.scratch);
    TRY(status);
    self->own->group_documents = group_documents;
    self->own->past = state.past;
    self->own->grown_tokens = state.grown_tokens;
    memcpy(self->own->at, state.at, sizeof state.at);
    return source_state_copy_into(self->own, self->memory, err);
}

/* Says why today's source is not the saved one, or that one and then more. */
static riffle_status check_content(source_resume *self, const source_prefix *prefix,
                                   riffle_error *err) {
    const source_identity *today = &self->own->identity, *saved = &self->saved->identity;
    const bool is_same = identity_compare(today, saved) == 0, grows = settings_of(self)->grows;
    if (!is_same && !prefix && grows && identity_has_grown(today, saved))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "its content changed: its first %" PRIu64 " tokens are not those at the save; "
                    "put the old files back, and name new ones so that they come after those",
                    saved->tokens);
    const unfinished_file *left_out = &self->catalog->corpus.sources.items[self->number].unfinished;
    if (left_out->path && today->tokens < saved->tokens) {
        error_set(err, RIFFLE_ERR_DATA,
                  "it has %" PRIu64 " tokens, but had %" PRIu64 " at the save", today->tokens,
                  saved->tokens);
        unfinished_describe(left_out, ": ", err);
        error_append(err, "; put it back whole");
        return RIFFLE_ERR_DATA;
    }
    if (!is_same && !prefix)
        return identity_refuse(today, saved, err);
    const span tokens =
        (prefix ? &prefix->found : &self->catalog->fingerprints[self->number])->tokens;
    TRY(file_order_check(self->catalog, self->number, tokens, &self->saved->files, err));
    self->saved_tokens = self->saved->grown_tokens ? self->saved->grown_tokens : tokens.count;
    if (prefix && !grows)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "its content changed: it has %" PRIu64 " tokens, but had %" PRIu64
                    " at the save; set its `grows: true` to take up the new ones, or remove them",
                    today->tokens, saved->tokens);
    const source_past *past = &self->saved->past;
    if (grows ||
        (past->range_count == 1 && memcmp(past->ranges, self->own->past.ranges, sizeof(span)) == 0))
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "its `range` was applied to each part as it grew; set `grows: true` again");
}

riffle_status resume_source_continue(source_resume *self, riffle_error *err) {
    const source_prefix *prefix = prefix_find(self->catalog, self->number, &self->saved->identity);
    riffle_status status = check_content(self, prefix, err);
    if (status != RIFFLE_OK)
        error_append(err, ", or give the source `restart: %" PRIu64 "` to read it from its start",
                     self->saved->restart + 1);
    else
        status = carry_over(self, prefix, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "source `%s`: ", self->saved->name);
    return status;
}

riffle_status resume_source_restart(source_resume *self, riffle_error *err) {
    return source_state_totals(self->saved, &self->own->past.earlier, err);
}
