#include "shuffle/sampler.h"

#include "base/prefetch.h"

#include <inttypes.h>
#include <stdlib.h>

typedef ARRAY_OF(block_window) window_list;

typedef struct source_sampler {
    uint64_t orders_id;     /* of the epoch_plan that `orders` are for */
    ARRAY_OF(order) orders; /* by part */
    bool has_group;
    sample_index loaded;
    group group;
    uint64_t window; /* of the group's last document */
    /* Only in a changed epoch: the windows of the group's documents, and by part their ends. */
    window_list document_windows, part_windows;
    feistel within; /* of the group's samples */
} source_sampler;

struct sampler {
    bounds_fetcher bounds;
    uint32_t source_count;
    source_sampler *sources;
    uint64_t documents[FETCH_DOCUMENTS_MAX];
    piece_list pieces;
    window_list piece_windows;
    span_list runs;
    packing_scratch scratch;
};

static riffle_status reserve_group(sampler *self, group *own, size_t documents, riffle_error *err) {
    TRY(ARRAY_RESERVE(&own->stored, documents, err));
    return group_reserve(own, documents, &self->scratch, err);
}

/* So that a stream without changes allocates nothing later. */
static riffle_status reserve_tables(sampler *self, const stream_spec *spec, riffle_error *err) {
    if (!(self->sources = calloc(spec->source_count, sizeof *self->sources)))
        return FAIL_MEMORY(err);
    self->source_count = spec->source_count;
    for (uint32_t s = 0; s < spec->source_count; s++) {
        const stream_source *source = &spec->sources[s];
        source_sampler *own = &self->sources[s];
        if (!(own->orders.items = malloc(sizeof(order))))
            return FAIL_MEMORY(err);
        own->orders.capacity = 1;
        own->group.source = *source;
        if (source_has_groups(source))
            TRY(reserve_group(self, &own->group,
                              min_u64(source->range.count, source->group_documents), err));
    }
    TRY(ARRAY_RESERVE(&self->scratch.fragments, GROUP_DOCUMENTS_USUAL, err));
    return ARRAY_RESERVE(&self->pieces, GROUP_DOCUMENTS_USUAL, err);
}

riffle_status sampler_create(const stream_spec *spec, bounds_fetcher bounds, sampler **out,
                             riffle_error *err) {
    sampler *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->bounds = bounds;
    const riffle_status status = reserve_tables(self, spec, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        sampler_destroy(self);
    return status;
}

void sampler_destroy(sampler *self) {
    if (!self)
        return;
    for (uint32_t s = 0; s < self->source_count; s++) {
        group_free(&self->sources[s].group);
        free(self->sources[s].orders.items);
        free(self->sources[s].document_windows.items);
        free(self->sources[s].part_windows.items);
    }
    packing_scratch_free(&self->scratch);
    free(self->pieces.items);
    free(self->piece_windows.items);
    free(self->runs.items);
    free(self->sources);
    free(self);
}

/* Makes the source's orders those of this epoch. Plans are told apart by their ids, since a new one
 * may lie where a freed one did. */
static riffle_status enter_epoch(source_sampler *own, const source_plan *plan, uint64_t epoch,
                                 riffle_error *err) {
    const epoch_plan *parts = source_plan_epoch(plan, epoch);
    const uint64_t id = parts == &plan->changed ? plan->id : ~plan->id;
    if (id == own->orders_id)
        return RIFFLE_OK;
    TRY(ARRAY_RESERVE(&own->orders, parts->part_count, err));
    for (size_t part = 0; part < parts->part_count; part++)
        own->orders.items[part] = epoch_plan_order(parts, part);
    own->orders_id = id;
    own->has_group = false;
    return RIFFLE_OK;
}

static riffle_status refuse_other_bounds(const epoch_plan *plan, riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_DATA,
                "source `%s`: its document bounds are not those at the save; put the old files "
                "back, or set its `restart`",
                plan->source.name);
}

static bool is_changed(const source_plan *source, uint64_t epoch) {
    return source->usual.part_count > 1 || source_plan_has_changed(source, epoch);
}

static block_window only_window(size_t part, uint64_t window) {
    return (block_window){(uint32_t)part, window, window, window};
}

/* Makes room for the windows of a group of so many documents; none are kept if that is 0. */
static riffle_status reset_windows(source_sampler *own, size_t parts, size_t documents,
                                   riffle_error *err) {
    own->document_windows.count = 0;
    own->part_windows.count = documents > 0 ? parts : 0;
    TRY(ARRAY_RESERVE(&own->document_windows, documents, err));
    TRY(ARRAY_RESERVE(&own->part_windows, own->part_windows.count, err));
    for (size_t part = 0; part < own->part_windows.count; part++)
        own->part_windows.items[part] = (block_window){.oldest = UINT64_MAX};
    return RIFFLE_OK;
}

static void note_window(source_sampler *own, size_t part, uint64_t window) {
    own->window = window;
    if (own->part_windows.count == 0)
        return;
    block_window *ends = &own->part_windows.items[part];
    ends->oldest = min_u64(ends->oldest, window);
    ends->newest = window;
    own->document_windows.items[own->document_windows.count++] = only_window(part, window);
}

static void list_documents(source_sampler *own, const epoch_plan *plan, uint64_t epoch, span places,
                           uint64_t *documents) {
    if (plan->part_count == 1 && plan->source.order.mode == SHUFFLE_GLOBAL) {
        order_run(own->orders.items, epoch, places.first, places.count, documents);
        for (size_t i = 0; i < places.count; i++)
            documents[i] += plan->parts->range.first;
        own->window = 0;
        return;
    }
    for (size_t i = 0; i < places.count; i++) {
        const part_place at = epoch_plan_at(plan, places.first + i);
        const order_pick pick = order_at(&own->orders.items[at.part], epoch, at.index);
        documents[i] = plan->parts[at.part].range.first + pick.unit;
        note_window(own, at.part, pick.window);
    }
}

static riffle_status fetch_group(sampler *self, uint32_t s, const epoch_plan *plan, uint64_t epoch,
                                 span places, riffle_error *err) {
    source_sampler *own = &self->sources[s];
    TRY(reserve_group(self, &own->group, places.count, err));
    own->group.stored.count = places.count;
    for (uint64_t done = 0, count; done < places.count; done += count) {
        count = min_u64(places.count - done, FETCH_DOCUMENTS_MAX);
        list_documents(own, plan, epoch, (span){places.first + done, count}, self->documents);
        TRY(self->bounds.fetch(self->bounds.context, s, &own->group.source, self->documents, count,
                               own->group.stored.items + done, err));
    }
    return RIFFLE_OK;
}

/* NULL if the group's samples stay in their order. */
static const feistel *order_within(const source_sampler *own) {
    return own->group.source.order.mode != SHUFFLE_NONE ? &own->within : NULL;
}

static riffle_status load_group(sampler *self, uint32_t s, const source_plan *source,
                                const sample_index *at, riffle_error *err) {
    source_sampler *own = &self->sources[s];
    TRY(enter_epoch(own, source, at->epoch, err));
    if (own->has_group && own->loaded.epoch == at->epoch && own->loaded.group == at->group)
        return RIFFLE_OK;
    own->has_group = false;
    const epoch_plan *plan = source_plan_epoch(source, at->epoch);
    const size_t repacks = epoch_plan_repacks(plan, at->group) ? plan->repack_count : 0;
    own->group.source = plan->source;
    if (repacks > 0)
        source_set_shape(&own->group.source, plan->repacks->shape);
    const span places = epoch_plan_group_places(plan, at->group);
    const bool keeps_windows =
        plan->source.order.mode == SHUFFLE_BLOCKS && is_changed(source, at->epoch);
    TRY(reset_windows(own, plan->part_count, keeps_windows ? places.count : 0, err));
    TRY(fetch_group(self, s, plan, at->epoch, places, err));
    group_pack(&own->group, &self->scratch);
    const uint64_t key = order_group_key(plan->parts->key, at->epoch, at->group);
    feistel_init(&own->within, max_u64(own->group.samples, 1), key);
    for (size_t i = 0; i < repacks; i++) {
        if (own->group.samples != plan->repacks[i].samples)
            return refuse_other_bounds(plan, err);
        TRY(group_repack(&own->group, order_within(own), plan->repacks[i].given,
                         i + 1 < repacks ? plan->repacks[i + 1].shape : source_shape(&plan->source),
                         &self->scratch, err));
        feistel_init(&own->within, max_u64(own->group.samples, 1), key);
    }
    own->loaded = *at;
    own->has_group = true;
    return RIFFLE_OK;
}

riffle_status sampler_count(sampler *self, uint32_t source, const source_plan *plan,
                            sample_index *at, riffle_error *err) {
    TRY(load_group(self, source, plan, at, err));
    at->group_samples = self->sources[source].group.samples;
    return RIFFLE_OK;
}

const group *sampler_group(const sampler *self, uint32_t source) {
    return &self->sources[source].group;
}

static riffle_status find_piece_windows(sampler *self, const source_sampler *own,
                                        sample_ranges *out, riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->piece_windows, self->pieces.count, err));
    for (size_t i = 0; i < self->pieces.count; i++) {
        block_window *window = &self->piece_windows.items[i];
        *window = own->document_windows.items[self->scratch.fragments.items[i].document];
        window->oldest = own->part_windows.items[window->part].oldest;
        window->newest = own->part_windows.items[window->part].newest;
    }
    out->piece_windows = self->piece_windows.items;
    return RIFFLE_OK;
}

static riffle_status ranges_in_group(sampler *self, const source_plan *plan, const sample_index *at,
                                     sample_ranges *out, riffle_error *err) {
    const source_sampler *own = &self->sources[out->source];
    TRY(load_group(self, out->source, plan, at, err));
    if (own->group.samples != at->group_samples)
        return refuse_other_bounds(&plan->usual, err);
    const feistel *within = order_within(own);
    out->window = only_window(0, own->window);
    TRY(group_pieces(&own->group, within ? feistel_forward(within, at->index) : at->index,
                     &self->scratch, &self->pieces, err));
    return own->part_windows.count > 0 ? find_piece_windows(self, own, out, err) : RIFFLE_OK;
}

static riffle_status row_tokens(sampler *self, uint32_t s, const stream_source *source,
                                uint64_t row, span *tokens, riffle_error *err) {
    TRY(self->bounds.fetch(self->bounds.context, s, source, &row, 1, tokens, err));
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

static riffle_status ranges_of_unit(sampler *self, const source_plan *plan, const sample_index *at,
                                    sample_ranges *out, riffle_error *err) {
    const stream_source *source = &plan->source;
    TRY(enter_epoch(&self->sources[out->source], plan, at->epoch, err));
    const epoch_plan *epoch = source_plan_epoch(plan, at->epoch);
    const part_place place = epoch_plan_at(epoch, at->index);
    const epoch_part *part = &epoch->parts[place.part];
    order *order = &self->sources[out->source].orders.items[place.part];
    if (part->global)
        return global_recut_pieces(part->global, place.index, &self->pieces, err);
    if (part->blocks) {
        uint64_t window;
        TRY(block_recut_pieces(part->blocks, order, place.index, &self->pieces, &window, err));
        out->window = only_window(place.part, window);
        out->grid = (block_grid){part->blocks->range, part->blocks->block_labels};
        return RIFFLE_OK;
    }
    const order_pick pick = order_at(order, at->epoch, place.index);
    piece only = {0};
    out->window = only_window(place.part, pick.window);
    if (source->packing == PACKING_ROWS) {
        TRY(row_tokens(self, out->source, source, part->range.first + pick.unit, &only.tokens,
                       err));
    } else {
        only.tokens = concat_span(part->range, source->seq_len, pick.unit);
        out->grid = (block_grid){part->range, source->order.block_samples * source->seq_len};
    }
    return piece_append(&self->pieces, only, err);
}

/* The seams that a new length leaves under `concat` may lie in any column. A source with
 * `pad_documents_to` has no sequence bounds between its documents, and gets none there either. */
static void join_seams(piece_list *pieces) {
    for (size_t i = 1; i < pieces->count; i++)
        pieces->items[i].continues = true;
}

riffle_status sampler_ranges(sampler *self, uint32_t source, const source_plan *plan,
                             const sample_index *at, sample_ranges *out, riffle_error *err) {
    *out = (sample_ranges){.source = source,
                           .pad_documents_to = (uint32_t)plan->source.pad_documents_to,
                           .is_changed = is_changed(plan, at->epoch),
                           .epoch_id = plan->id + at->epoch};
    self->pieces.count = 0;
    TRY((source_has_groups(&plan->source) ? ranges_in_group : ranges_of_unit)(self, plan, at, out,
                                                                              err));
    if (out->pad_documents_to > 1 && plan->source.packing == PACKING_CONCAT)
        join_seams(&self->pieces);
    out->pieces = self->pieces.items;
    out->piece_count = self->pieces.count;
    out->length = piece_end(&out->pieces[out->piece_count - 1]);
    return RIFFLE_OK;
}

void sampler_prefetch(const sampler *self, uint32_t source) {
    prefetch_bytes(&self->sources[source], offsetof(source_sampler, group));
}

void sampler_prefetch_order(const sampler *self, uint32_t source, const source_plan *plan) {
    prefetch_bytes(self->sources[source].orders.items, offsetof(order, inner));
    if (plan->usual.parts)
        prefetch_bytes(plan->usual.parts, sizeof(epoch_part));
}

/* Lists in `runs` the indexes in a part's order whose units hold what is sought. */
static riffle_status find_in_part(sampler *self, uint32_t s, const epoch_plan *plan, size_t number,
                                  const sample_search *search, riffle_error *err) {
    const epoch_part *part = &plan->parts[number];
    order *order = &self->sources[s].orders.items[number];
    self->runs.count = 0;
    if (part->global)
        return global_recut_find(part->global, search->tokens, &self->runs, err);
    if (part->blocks)
        return block_recut_find(part->blocks, order, search->tokens, &self->runs, err);
    span units = {search->document - part->range.first, 0};
    units.count = units.first < part->units;
    if (plan->source.packing == PACKING_CONCAT)
        units = concat_find(part->range, search->tokens, plan->source.seq_len, part->units);
    for (uint64_t i = 0; i < units.count; i++) {
        const span index = {order_index_of(order, search->group.epoch, units.first + i), 1};
        TRY(ARRAY_PUSH(&self->runs, index, err));
    }
    return RIFFLE_OK;
}

/* Lists the places whose units hold what is sought, in `indexes`. */
static riffle_status find_places(sampler *self, uint32_t s, const epoch_plan *plan,
                                 sample_search *search, riffle_error *err) {
    for (size_t part = 0; part < plan->part_count; part++) {
        TRY(find_in_part(self, s, plan, part, search, err));
        for (size_t r = 0; r < self->runs.count; r++)
            for (uint64_t i = self->runs.items[r].first; i < span_end(self->runs.items[r]); i++)
                TRY(ARRAY_PUSH(&search->indexes,
                               ((span){epoch_plan_place_of(plan, (part_place){part, i}), 1}), err));
    }
    return RIFFLE_OK;
}

/* Replaces a document's place in `indexes` with the samples of its group that hold the tokens. */
static riffle_status find_in_group(sampler *self, uint32_t s, const source_plan *source,
                                   sample_search *search, riffle_error *err) {
    const epoch_plan *plan = source_plan_epoch(source, search->group.epoch);
    const uint64_t place = search->indexes.items->first, later = span_end(plan->open);
    search->indexes.count = self->runs.count = 0;
    if (place < plan->open.first)
        return RIFFLE_OK;
    search->group.group = place < later
                              ? plan->later_group - 1
                              : plan->later_group + (place - later) / plan->source.group_documents;
    TRY(sampler_count(self, s, source, &search->group, err));
    const source_sampler *own = &self->sources[s];
    TRY(group_find(&own->group, place - epoch_plan_group_places(plan, search->group.group).first,
                   search->tokens, &self->runs, err));
    const feistel *within = order_within(own);
    for (size_t r = 0; r < self->runs.count; r++)
        for (uint64_t i = self->runs.items[r].first; i < span_end(self->runs.items[r]); i++)
            TRY(ARRAY_PUSH(&search->indexes, ((span){within ? feistel_inverse(within, i) : i, 1}),
                           err));
    return RIFFLE_OK;
}

riffle_status sampler_find(sampler *self, uint32_t s, const source_plan *plan,
                           sample_search *search, riffle_error *err) {
    span_list *found = &search->indexes;
    found->count = 0;
    search->group = (sample_index){.epoch = search->group.epoch};
    TRY(enter_epoch(&self->sources[s], plan, search->group.epoch, err));
    TRY(find_places(self, s, source_plan_epoch(plan, search->group.epoch), search, err));
    if (found->count > 0 && source_has_groups(&plan->source))
        TRY(find_in_group(self, s, plan, search, err));
    if (found->count > 0 && plan->source.packing == PACKING_ROWS) {
        span kept;
        TRY(row_tokens(self, s, &plan->source, search->document, &kept, err));
        found->count = search->tokens.first < span_end(kept);
    }
    found->count = spans_merge(found->items, found->count);
    return RIFFLE_OK;
}
