#include "shuffle/sampler.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct source_sampler {
    order order;
    bool has_group;
    sample_index loaded;
    group group;
    uint64_t window;
    feistel within; /* of the group's samples */
} source_sampler;

struct sampler {
    const stream_spec *spec;
    bounds_fetcher bounds;
    source_sampler *sources;
    uint64_t documents[GROUP_DOCUMENTS];
    piece pieces[GROUP_DOCUMENTS];
    packing_scratch scratch;
};

static riffle_status init_sources(sampler *self, riffle_error *err) {
    if (!(self->sources = calloc(self->spec->source_count, sizeof *self->sources)))
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < self->spec->source_count; s++) {
        const stream_source *source = &self->spec->sources[s];
        order_init(&self->sources[s].order, &source->order, source->name, source_units(source));
        if (source_has_groups(source))
            TRY(group_init(&self->sources[s].group, source, err));
    }
    return RIFFLE_OK;
}

riffle_status sampler_create(const stream_spec *spec, bounds_fetcher bounds, sampler **out,
                             riffle_error *err) {
    sampler *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = spec;
    self->bounds = bounds;
    const riffle_status status = init_sources(self, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        sampler_destroy(self);
    return status;
}

void sampler_destroy(sampler *self) {
    if (!self)
        return;
    for (uint32_t s = 0; self->sources && s < self->spec->source_count; s++)
        group_free(&self->sources[s].group);
    free(self->sources);
    free(self);
}

static riffle_status load_group(sampler *self, uint32_t s, const sample_index *at,
                                riffle_error *err) {
    const stream_source *source = &self->spec->sources[s];
    source_sampler *own = &self->sources[s];
    if (own->has_group && own->loaded.epoch == at->epoch && own->loaded.group == at->group)
        return RIFFLE_OK;
    own->has_group = false;
    const uint64_t first = at->group * GROUP_DOCUMENTS;
    own->group.count = min_u64(source->range.count - first, GROUP_DOCUMENTS);
    for (size_t i = 0; i < own->group.count; i++) {
        const order_pick pick = order_at(&own->order, at->epoch, first + i);
        self->documents[i] = source->range.first + pick.unit;
        own->window = pick.window;
    }
    TRY(self->bounds.fetch(self->bounds.context, s, self->documents, own->group.count,
                           own->group.stored, err));
    group_pack(&own->group, &self->scratch);
    feistel_init(&own->within, max_u64(own->group.samples, 1),
                 order_group_key(&own->order, at->epoch, at->group));
    own->loaded = *at;
    own->has_group = true;
    return RIFFLE_OK;
}

riffle_status sampler_count(void *context, uint32_t source, sample_index *at, riffle_error *err) {
    sampler *self = context;
    TRY(load_group(self, source, at, err));
    at->group_samples = self->sources[source].group.samples;
    return RIFFLE_OK;
}

uint64_t sampler_padding(const sampler *self, uint32_t source) {
    return group_padding(&self->sources[source].group);
}

uint64_t sampler_dropped(const sampler *self, uint32_t source) {
    return group_dropped(&self->sources[source].group);
}

static riffle_status ranges_in_group(sampler *self, uint32_t s, const sample_index *at,
                                     sample_ranges *out, riffle_error *err) {
    const source_sampler *own = &self->sources[s];
    TRY(load_group(self, s, at, err));
    if (own->group.samples != at->group_samples)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "source `%s`: its document bounds are not those at the save; put the old files "
                    "back, or set its `restart`",
                    self->spec->sources[s].name);
    const bool is_permuted = own->order.spec.mode != SHUFFLE_NONE;
    out->window = own->window;
    out->piece_count = group_pieces(
        &own->group, is_permuted ? feistel_forward(&own->within, at->index) : at->index,
        self->pieces);
    return RIFFLE_OK;
}

static riffle_status row_tokens(sampler *self, uint32_t s, uint64_t row, span *tokens,
                                riffle_error *err) {
    const stream_source *source = &self->spec->sources[s];
    TRY(self->bounds.fetch(self->bounds.context, s, &row, 1, tokens, err));
    TRY(source_check_row(source, row, tokens->count, err));
    tokens->count = min_u64(tokens->count, source_row_capacity(source));
    return RIFFLE_OK;
}

riffle_status source_check_row(const stream_source *source, uint64_t row, uint64_t length,
                               riffle_error *err) {
    if (length <= source_row_capacity(source) || source->overlong == OVERLONG_TRUNCATE)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s`: row %" PRIu64 " has %" PRIu64 " tokens, and a sample holds %" PRIu64
                "; raise `seq_len`, or set `overlong: truncate`",
                source->name, row, length, source_row_capacity(source));
}

riffle_status sampler_ranges(sampler *self, uint32_t s, const sample_index *at, sample_ranges *out,
                             riffle_error *err) {
    const stream_source *source = &self->spec->sources[s];
    *out = (sample_ranges){.source = s, .piece_count = 1, .pieces = self->pieces};
    if (source_has_groups(source)) {
        TRY(ranges_in_group(self, s, at, out, err));
    } else {
        const order_pick pick = order_at(&self->sources[s].order, at->epoch, at->index);
        out->window = pick.window;
        *self->pieces = (piece){0};
        if (source->packing == PACKING_CONCAT)
            self->pieces->tokens = concat_span(source->range, source->seq_len, pick.unit);
        else
            TRY(row_tokens(self, s, source->range.first + pick.unit, &self->pieces->tokens, err));
    }
    out->length = piece_end(&self->pieces[out->piece_count - 1]);
    return RIFFLE_OK;
}

static riffle_status find_row(sampler *self, uint32_t s, uint64_t row, span tokens, span *found,
                              riffle_error *err) {
    span kept;
    TRY(row_tokens(self, s, row, &kept, err));
    *found = (span){row - self->spec->sources[s].range.first, tokens.first < span_end(kept)};
    return RIFFLE_OK;
}

riffle_status sampler_find(sampler *self, uint32_t s, uint64_t epoch, uint64_t document,
                           span tokens, matching_samples *out, riffle_error *err) {
    const stream_source *source = &self->spec->sources[s];
    const span range = source->range;
    *out = (matching_samples){.group.epoch = epoch};
    if (source->packing == PACKING_CONCAT) {
        const uint64_t from = max_u64(tokens.first, range.first);
        const uint64_t to = min_u64(span_end(tokens), span_end(range));
        if (from < to)
            out->runs[0] = concat_samples_holding((span){from - range.first, to - from},
                                                  source->seq_len, source_units(source));
        return RIFFLE_OK;
    }
    if (document - range.first >= range.count)
        return RIFFLE_OK;
    if (source->packing == PACKING_ROWS)
        return find_row(self, s, document, tokens, out->runs, err);
    const uint64_t index = order_index_of(&self->sources[s].order, epoch, document - range.first);
    out->group.group = index / GROUP_DOCUMENTS;
    TRY(sampler_count(self, s, &out->group, err));
    group_find(&self->sources[s].group, index % GROUP_DOCUMENTS, tokens, out->runs);
    return RIFFLE_OK;
}

uint64_t sampler_index_of(sampler *self, uint32_t s, const sample_index *group, uint64_t match) {
    source_sampler *own = &self->sources[s];
    if (!source_has_groups(&self->spec->sources[s]))
        return order_index_of(&own->order, group->epoch, match);
    if (own->order.spec.mode == SHUFFLE_NONE)
        return match;
    feistel within;
    feistel_init(&within, group->group_samples,
                 order_group_key(&own->order, group->epoch, group->group));
    return feistel_inverse(&within, match);
}
