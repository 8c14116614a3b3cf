#include "shuffle/source_plan.h"

#include "base/hash.h"

static uint64_t plan_id(const stream_source *source, const source_past *past) {
    uint64_t id =
        key_derive(key_derive(source->seq_len, source->group_documents), source->pad_documents_to);
    for (size_t i = 0; i < past->range_count; i++)
        id = key_derive(key_derive(id, past->ranges[i].first), past->ranges[i].count);
    for (size_t i = 0; i < past->change_count; i++) {
        const epoch_change *change = &past->changes[i];
        const uint64_t values[] = {past->epoch,
                                   past->first_seq_len,
                                   past->first_group_documents,
                                   change->kind,
                                   change->at.group,
                                   change->at.index,
                                   change->added.first,
                                   change->seq_len,
                                   change->group_documents,
                                   past->first_pad_documents_to,
                                   change->pad_documents_to};
        for (size_t v = 0; v < LENGTH_OF(values); v++)
            id = key_derive(id, values[v]);
    }
    return id | 1;
}

static riffle_status plan_changed_epoch(source_plan *self, const source_past *past, arena *memory,
                                        riffle_error *err) {
    /* The epoch began with the ranges that come before its first growth. */
    span begun = self->source.range, *ranges;
    for (size_t i = past->change_count; i-- > 0;)
        if (past->changes[i].kind == EPOCH_GROWS)
            begun = (span){0, past->changes[i].added.first};
    TRY_ALLOCATE(memory, ranges, past->range_count, err);
    size_t count = 0;
    while (count < past->range_count &&
           (ranges[count] = span_overlap(past->ranges[count], begun)).count > 0)
        count++;

    stream_source first = self->source;
    source_set_shape(&first, (sample_shape){past->first_seq_len, past->first_pad_documents_to});
    first.group_documents = past->first_group_documents;
    epoch_plan *plan = &self->changed;
    TRY(epoch_plan_init(plan, &first, ranges, count, past->change_count, memory, err));
    plan->epoch = past->epoch;
    for (size_t i = 0; i < past->change_count && count > 0; i++)
        TRY(epoch_plan_apply(plan, &past->changes[i], memory, err));
    if (plan->items == self->usual.items && plan->end == self->usual.end &&
        plan->source.group_documents == self->source.group_documents &&
        plan->source.seq_len == self->source.seq_len &&
        (plan->source.pad_documents_to == self->source.pad_documents_to ||
         !source_has_groups(&first))) {
        plan->source = self->source;
        return RIFFLE_OK;
    }
    return FAIL(err, RIFFLE_ERR_CHECKPOINT, "the saved changes of its epoch do not add up");
}

/* Multiplies exactly, down to one part of SHARE_WHOLE. */
static void count_passes(source_plan *self, uint64_t epochs, decimal repeat) {
    self->epochs = EPOCHS_ENDLESS;
    self->last_share = SHARE_WHOLE;
    const uint128 most = (uint128)COUNT_MAX * SHARE_WHOLE;
    uint128 shares = (uint128)epochs * repeat.digits;
    int exponent = repeat.exponent + 18;
    for (; exponent < 0; exponent++)
        shares /= 10;
    for (; exponent > 0 && shares <= most; exponent--)
        shares *= 10;
    if (epochs == EPOCHS_ENDLESS || shares > most)
        return;
    self->epochs = max_u64((uint64_t)((shares + SHARE_WHOLE - 1) / SHARE_WHOLE), 1);
    self->last_share = (uint64_t)(shares - (uint128)(self->epochs - 1) * SHARE_WHOLE);
}

/* How many of the `samples` that hold the last `unread` of a whole come before its `share`. */
static uint64_t samples_before(uint64_t share, uint64_t samples, uint64_t unread) {
    if (share == SHARE_WHOLE)
        return samples;
    return unread <= SHARE_WHOLE - share
               ? 0
               : share_start(samples, unread - (SHARE_WHOLE - share), unread);
}

static uint64_t places_left(const epoch_plan *plan) {
    return plan->places - plan->first_place;
}

static uint64_t find_end(const source_plan *self) {
    if (self->epochs == EPOCHS_ENDLESS)
        return UINT64_MAX;
    if (self->epochs <= self->changed.epoch)
        return 0;
    const epoch_plan *last = source_plan_epoch(self, self->epochs - 1);
    const uint64_t later = self->epochs - 1 - self->changed.epoch;
    return saturate((uint128)later * self->usual.places + self->given +
                    places_left(&self->changed) - places_left(last) +
                    samples_before(self->last_share, places_left(last), last->unread));
}

riffle_status source_plan_init(source_plan *self, const stream_source *source,
                               const source_past *past, uint64_t epochs, decimal repeat,
                               arena *memory, riffle_error *err) {
    *self = (source_plan){.source = *source,
                          .id = plan_id(source, past),
                          .given = past->given,
                          .earlier = past->earlier};
    const uint64_t first = past->ranges->first;
    self->source.range = (span){first, span_end(past->ranges[past->range_count - 1]) - first};
    TRY(epoch_plan_init(&self->usual, &self->source, past->ranges, past->range_count, 0, memory,
                        err));
    self->changed = self->usual;
    self->changed.epoch = past->epoch;
    if (past->change_count > 0)
        TRY(plan_changed_epoch(self, past, memory, err));
    count_passes(self, epochs, repeat);
    self->ends_at = find_end(self);
    return RIFFLE_OK;
}

riffle_status source_plan_check_samples(const source_plan *self, riffle_error *err) {
    if (self->usual.places > 0)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "none of its parts fills a sample, and `tail: drop` drops them; remove it");
}

bool source_plan_fits(const source_plan *self, const cursor *at) {
    if (at->given < self->given)
        return false;
    if (!source_has_groups(&self->source))
        return at->next.group_samples == 0;
    const span groups = epoch_plan_groups(source_plan_epoch(self, at->next.epoch));
    return at->next.epoch >= self->changed.epoch && at->next.group - groups.first < groups.count;
}

sample_index source_plan_next(const source_plan *self, const cursor *at) {
    if (source_has_groups(&self->source))
        return at->next;
    const epoch_plan *changed = &self->changed;
    const uint64_t place = changed->first_place + at->given - self->given;
    if (place < changed->places || self->usual.places == 0)
        return (sample_index){.epoch = changed->epoch, .index = place};
    const uint64_t later = place - changed->places;
    return (sample_index){.epoch = changed->epoch + 1 + later / self->usual.places,
                          .index = later % self->usual.places};
}

static uint64_t unread_of_group(const epoch_plan *plan, uint64_t group) {
    return epoch_plan_repacks(plan, group) ? plan->unread : SHARE_WHOLE;
}

/* The share of a group that lies before the place where the source runs out. */
static uint64_t share_to_give(const source_plan *self, const sample_index *at) {
    if (at->epoch >= self->epochs)
        return 0;
    if (at->epoch + 1 < self->epochs || self->last_share == SHARE_WHOLE)
        return SHARE_WHOLE;
    const epoch_plan *plan = source_plan_epoch(self, at->epoch);
    const span places = epoch_plan_group_places(plan, at->group);
    const uint128 end = (uint128)self->last_share * plan->places;
    const uint128 first = (uint128)SHARE_WHOLE * places.first;
    return end <= first ? 0 : min_u64(saturate((end - first) / places.count), SHARE_WHOLE);
}

uint64_t source_plan_remaining(const source_plan *self, const cursor *at) {
    if (!source_has_groups(&self->source))
        return max_u64(self->ends_at, at->given) - at->given;
    const sample_index *next = &at->next;
    const uint64_t end =
        samples_before(share_to_give(self, next), next->group_samples,
                       unread_of_group(source_plan_epoch(self, next->epoch), next->group));
    return max_u64(end, next->index) - next->index;
}

bool source_plan_is_exhausted(const source_plan *self, const cursor *at) {
    if (source_has_groups(&self->source) && at->next.group_samples == 0)
        return share_to_give(self, &at->next) == 0;
    return source_plan_remaining(self, at) == 0;
}

sample_index source_plan_next_group(const source_plan *self, const sample_index *at) {
    const span groups = epoch_plan_groups(source_plan_epoch(self, at->epoch));
    return at->group + 1 < span_end(groups)
               ? (sample_index){.epoch = at->epoch, .group = at->group + 1}
               : (sample_index){.epoch = at->epoch + 1};
}

uint64_t source_plan_unread(const source_plan *self, const cursor *at) {
    const sample_index next = source_plan_next(self, at);
    const epoch_plan *plan = source_plan_epoch(self, next.epoch);
    if (!source_has_groups(&self->source))
        return next.index < plan->places
                   ? share_start(plan->unread, plan->places - next.index, places_left(plan))
                   : plan->unread;
    const span places = epoch_plan_group_places(plan, next.group);
    const uint64_t samples = max_u64(next.group_samples, 1);
    const uint64_t of_group =
        share_start(unread_of_group(plan, next.group), samples - next.index, samples);
    return (uint64_t)(((uint128)of_group * places.count +
                       (uint128)SHARE_WHOLE * (plan->places - span_end(places))) /
                      plan->places);
}

carry_over_costs source_plan_carry_over(const source_plan *self, const cursor *at,
                                        uint64_t seq_len) {
    const sample_index next = source_plan_next(self, at);
    const epoch_plan *plan = source_plan_epoch(self, next.epoch);
    const uint64_t old = self->source.seq_len;
    carry_over_costs costs = {.join_context = old};
    uint64_t place = next.index;
    for (const epoch_part *part = plan->parts + plan->part_count; part-- > plan->parts;) {
        const uint64_t given = epoch_part_units_before(part, place), left = part->units - given;
        const bool is_tape = part->global && part->global->is_tape;
        place -= given;
        if (left == 0)
            continue;
        costs.join_tokens += ceil_div(left * (old + !is_tape), seq_len) * seq_len;
        costs.mask_tokens += concat_samples(part->range.count, seq_len, false) * seq_len;
        if (is_tape)
            costs.join_context =
                max_u64(costs.join_context, min_u64(part->global->below->seq_len, seq_len));
    }
    const double unread =
        (double)share_start(plan->items, source_plan_unread(self, at), SHARE_WHOLE);
    costs.masked_share = 1 - unread / (double)max_u64(costs.mask_tokens, 1);
    costs.masked_share = costs.masked_share > 0 ? costs.masked_share : 0;
    return costs;
}

double source_plan_epochs_given(const source_plan *self, const cursor *at) {
    if (self->epochs == 0)
        return 0;
    return (double)self->earlier.epochs / EPOCH_PARTS + (double)source_plan_next(self, at).epoch +
           (double)(SHARE_WHOLE - source_plan_unread(self, at)) / (double)SHARE_WHOLE;
}

source_totals source_plan_totals(const source_plan *self, const cursor *at) {
    if (self->epochs == 0)
        return (source_totals){0};
    const uint128 epochs =
        (uint128)source_plan_next(self, at).epoch * EPOCH_PARTS +
        (SHARE_WHOLE - source_plan_unread(self, at)) / (SHARE_WHOLE / EPOCH_PARTS);
    return (source_totals){.samples = self->earlier.samples + at->given,
                           .tokens = self->earlier.tokens +
                                     (at->given - self->given) * self->source.seq_len,
                           .epochs = min_u64(saturate(self->earlier.epochs + epochs), COUNT_MAX)};
}
