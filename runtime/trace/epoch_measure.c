#include "runtime/trace/epoch_measure.h"

enum { GROUPS_SAMPLED = 16, DOCUMENTS_SAMPLED_MAX = 1 << 20, ROWS_SAMPLED = 1024 };

typedef struct subject {
    sample_cursor *reader;
    uint32_t number;
    const source_plan *plan;
    const cursor *at;
} subject;

/* What some groups or rows add up to. `stored` and `dropped` count tokens. */
typedef struct tally {
    uint64_t documents, samples, padding, stored, dropped;
} tally;

static double ratio(uint64_t part, uint64_t whole) {
    return (double)part / (double)max_u64(whole, 1);
}

static double padding_share(const subject *self, const tally *sum) {
    return ratio(sum->padding, sum->samples * self->plan->source.seq_len);
}

/* Packs some of an epoch's `groups`, evenly spread, or all if they are few. */
static riffle_status tally_groups(const subject *self, uint64_t epoch, span groups, tally *sum,
                                  riffle_error *err) {
    const epoch_plan *plan = source_plan_epoch(self->plan, epoch);
    const uint64_t most =
        clamp_u64(DOCUMENTS_SAMPLED_MAX / plan->source.group_documents, 1, GROUPS_SAMPLED);
    const uint64_t count = min_u64(groups.count, most);
    for (uint64_t i = 0; i < count; i++) {
        sample_index at = {.epoch = epoch,
                           .group = groups.first + share_start(groups.count, i, count)};
        TRY(sampler_count(self->reader->sampler, self->number, self->plan, &at, err));
        const group *packed = sampler_group(self->reader->sampler, self->number);
        const group_tokens tokens = group_count_tokens(packed);
        sum->documents += epoch_plan_group_places(plan, at.group).count;
        sum->samples += at.group_samples;
        sum->padding += group_padding(packed);
        sum->stored += tokens.stored;
        sum->dropped += tokens.dropped;
    }
    return RIFFLE_OK;
}

static riffle_status tally_rows(const subject *self, tally *sum, riffle_error *err) {
    const epoch_plan *plan = &self->plan->usual;
    const stream_source *source = &plan->source;
    sum->samples = min_u64(plan->places, ROWS_SAMPLED);
    for (uint64_t i = 0; i < sum->samples; i++) {
        const part_place at = epoch_plan_at(plan, share_start(plan->places, i, sum->samples));
        const uint64_t row = plan->parts[at.part].range.first + at.index;
        span stored;
        TRY(bounds_read(self->reader->bounds, self->number, &row, 1, &stored, err));
        TRY(source_check_row(source, row, stored.count, err));
        sum->padding += source->seq_len - min_u64(stored.count, source->seq_len);
        sum->stored += stored.count;
        sum->dropped += stored.count - min_u64(stored.count, source_row_capacity(source));
    }
    return RIFFLE_OK;
}

static tally tally_concat(const epoch_plan *plan) {
    tally sum = {.samples = plan->places, .stored = plan->items};
    for (const epoch_part *part = plan->parts; part < plan->parts + plan->part_count; part++) {
        const uint64_t inputs = part->units * plan->source.seq_len, tokens = part->range.count;
        sum.padding += inputs - min_u64(inputs, tokens);
        sum.dropped += tokens - min_u64(tokens, inputs + 1);
    }
    return sum;
}

static riffle_status measure_ordinary(const subject *self, uint64_t epoch, epoch_measure *out,
                                      riffle_error *err) {
    const epoch_plan *plan = &self->plan->usual;
    tally sum = {0};
    out->samples = plan->places;
    if (plan->source.packing == PACKING_CONCAT) {
        sum = tally_concat(plan);
    } else if (plan->source.packing == PACKING_ROWS) {
        TRY(tally_rows(self, &sum, err));
    } else {
        TRY(tally_groups(self, epoch, epoch_plan_groups(plan), &sum, err));
        if (sum.samples == 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "source `%s`: the documents looked at give no sample; check `min_length`, "
                        "`max_length`, `overlong` and `tail` against their lengths",
                        plan->source.name);
        out->samples = share_start(plan->places, sum.samples, sum.documents);
    }
    out->padding_share = padding_share(self, &sum);
    out->dropped_share = ratio(sum.dropped, sum.stored);
    return RIFFLE_OK;
}

static riffle_status measure_rest_of_groups(const subject *self, epoch_measure *out,
                                            riffle_error *err) {
    const sample_index *next = &self->at->next;
    const epoch_plan *plan = source_plan_epoch(self->plan, next->epoch);
    const span groups = {next->group + 1, span_end(epoch_plan_groups(plan)) - next->group - 1};
    const uint64_t documents = plan->places - span_end(epoch_plan_group_places(plan, next->group));
    tally open = {0}, later = {0};
    TRY(tally_groups(self, next->epoch, (span){next->group, 1}, &open, err));
    TRY(tally_groups(self, next->epoch, groups, &later, err));
    const uint64_t in_open = open.samples - min_u64(next->index, open.samples);
    const uint64_t in_later = share_start(documents, later.samples, max_u64(later.documents, 1));
    out->rest.samples = in_open + in_later;
    out->rest.padding_share = padding_share(self, &open) * ratio(in_open, out->rest.samples) +
                              padding_share(self, &later) * ratio(in_later, out->rest.samples);
    return RIFFLE_OK;
}

/* After a new length, the columns that the unread tokens do not fill are the padding of blocks, or
 * under a global shuffle are masked. */
static void measure_rest_of_samples(const subject *self, epoch_measure *out) {
    const sample_index next = source_plan_next(self->plan, self->at);
    const epoch_plan *plan = source_plan_epoch(self->plan, next.epoch);
    out->rest.samples = plan->places - next.index;
    bool is_recut = false;
    for (size_t part = 0; part < plan->part_count; part++)
        is_recut |= plan->parts[part].cuts > 0;
    if (!is_recut)
        return;
    const uint64_t columns = out->rest.samples * plan->source.seq_len;
    const uint64_t unread =
        share_start(plan->items, source_plan_unread(self->plan, self->at), SHARE_WHOLE);
    const double unused = ratio(columns - min_u64(unread, columns), columns);
    if (plan->source.order.mode == SHUFFLE_BLOCKS)
        out->rest.padding_share = unused;
    else
        out->rest.masked_share = unused;
}

static uint64_t count_left(const subject *self, const epoch_measure *known) {
    const source_plan *plan = self->plan;
    if (plan->epochs == EPOCHS_ENDLESS)
        return UINT64_MAX;
    if (source_plan_is_exhausted(plan, self->at))
        return 0;
    if (!source_has_groups(&plan->source))
        return source_plan_remaining(plan, self->at);
    const uint64_t later_epochs = plan->epochs - 1 - self->at->next.epoch;
    if (later_epochs > 0)
        return saturate((uint128)(later_epochs - 1) * known->samples + known->rest.samples +
                        share_start(known->samples, plan->last_share, SHARE_WHOLE));
    const uint64_t unread = max_u64(source_plan_unread(plan, self->at), 1);
    const uint64_t wanted = unread - min_u64(unread, SHARE_WHOLE - plan->last_share);
    return max_u64(share_start(known->rest.samples, wanted, unread), 1);
}

riffle_status epoch_measure_take(sample_cursor *reader, uint32_t source, const source_plan *plan,
                                 const cursor *at, epoch_measure *out, riffle_error *err) {
    const subject self = {reader, source, plan, at};
    /* The epoch of a source that has begun may have changed, but the next one is ordinary. */
    const bool has_begun = at->given > 0;
    *out = (epoch_measure){0};
    TRY(measure_ordinary(&self, source_plan_next(plan, at).epoch + has_begun, out, err));
    out->rest.samples = out->samples;
    out->rest.padding_share = out->padding_share;
    if (!source_has_groups(&plan->source))
        measure_rest_of_samples(&self, out);
    else if (has_begun)
        TRY(measure_rest_of_groups(&self, out, err));
    out->samples_left = count_left(&self, out);
    return RIFFLE_OK;
}
