#include "shuffle/epoch_plan.h"

#include <inttypes.h>

static uint64_t places_before(const epoch_plan *self, size_t part) {
    return part > 0 ? self->parts[part - 1].places : 0;
}

/* Spreads a part's units over the order of those before it, from `place` on. */
static void join(epoch_plan *self, size_t part, uint64_t place) {
    epoch_part *own = &self->parts[part];
    const uint64_t earlier = places_before(self, part);
    own->joins_at = self->source.order.mode == SHUFFLE_NONE ? earlier : place;
    self->places = own->places = earlier + own->units;
}

static void add_part(epoch_plan *self, span range, uint64_t place) {
    const stream_source *source = &self->source;
    self->parts[self->part_count] =
        (epoch_part){.range = range,
                     .key = order_key(source->order.seed, source->name, self->part_count),
                     .units = source_units(source, range)};
    self->end = span_end(range);
    join(self, self->part_count++, place);
}

riffle_status epoch_plan_init(epoch_plan *self, const stream_source *source, const span *ranges,
                              size_t range_count, size_t changes, arena *memory,
                              riffle_error *err) {
    *self = (epoch_plan){.source = *source, .unread = SHARE_WHOLE};
    TRY_ALLOCATE(memory, self->parts, range_count + changes, err);
    if (changes > 0)
        TRY_ALLOCATE(memory, self->repacks, changes, err);
    for (size_t i = 0; i < range_count; i++) {
        add_part(self, ranges[i], 0);
        self->items += ranges[i].count;
    }
    return RIFFLE_OK;
}

uint64_t epoch_part_units_before(const epoch_part *part, uint64_t place) {
    return place <= part->joins_at
               ? 0
               : share_start(part->units, place - part->joins_at, part->places - part->joins_at);
}

part_place epoch_plan_at(const epoch_plan *self, uint64_t place) {
    for (size_t part = self->part_count - 1; part > 0; part--) {
        const epoch_part *own = &self->parts[part];
        if (place < own->joins_at)
            continue;
        /* This is epoch_part_units_before for `place` and for the next one, with one division. */
        const uint64_t spread = own->places - own->joins_at;
        const uint128 product = (uint128)own->units * (place - own->joins_at);
        const uint64_t index = (uint64_t)(product / spread);
        if ((uint64_t)(product - (uint128)index * spread) + own->units >= spread)
            return (part_place){part, index};
        place -= index;
    }
    return (part_place){0, place};
}

uint64_t epoch_plan_place_of(const epoch_plan *self, part_place at) {
    const epoch_part *own = &self->parts[at.part];
    const uint128 through = (uint128)(at.index + 1) * (own->places - own->joins_at);
    uint64_t place = own->joins_at + (uint64_t)((through - 1) / own->units);
    while (++own < self->parts + self->part_count) {
        const uint64_t spread = own->places - own->joins_at;
        if (place >= own->joins_at)
            place = own->joins_at + share_start(spread, place - own->joins_at, spread - own->units);
    }
    return place;
}

order epoch_plan_order(const epoch_plan *self, size_t part) {
    const epoch_part *own = &self->parts[part];
    if (own->blocks)
        return own->blocks->blocks;
    order made;
    order_init(&made, &self->source.order, own->key, own->units);
    return made;
}

span epoch_plan_groups(const epoch_plan *self) {
    const uint64_t open = self->open.count > 0;
    const uint64_t later =
        ceil_div(self->places - span_end(self->open), self->source.group_documents);
    return (span){self->later_group - open, open + later};
}

span epoch_plan_group_places(const epoch_plan *self, uint64_t group) {
    if (group < self->later_group)
        return self->open;
    const uint64_t size = self->source.group_documents;
    const uint64_t first =
        min_u64(span_end(self->open) + (group - self->later_group) * size, self->places);
    return (span){first, min_u64(self->places - first, size)};
}

static riffle_status recut_global(epoch_plan *self, epoch_part *part, uint64_t given,
                                  const epoch_change *change, arena *memory, riffle_error *err) {
    global_recut *layers;
    TRY_ALLOCATE(memory, layers, part->global ? 1 : 2, err);
    if (!part->global) {
        layers[1] = global_recut_windows(part->range, self->source.seq_len,
                                         order_epoch_key(part->key, self->epoch), NULL, 0);
        part->global = &layers[1];
    }
    const uint64_t key = order_cut_key(part->key, self->epoch, part->cuts);
    *layers = change->kind == EPOCH_MASKS
                  ? global_recut_windows(part->range, change->seq_len, key, part->global, given)
                  : global_recut_tape(change->seq_len, part->global, given);
    part->global = layers;
    part->units = layers->samples;
    return RIFFLE_OK;
}

static riffle_status recut_blocks(epoch_plan *self, epoch_part *part, uint64_t given,
                                  uint64_t seq_len, arena *memory, riffle_error *err) {
    const order blocks = epoch_plan_order(self, (size_t)(part - self->parts));
    const block_recut earlier =
        part->blocks
            ? *part->blocks
            : block_recut_ordinary(part->range, self->source.seq_len, &blocks, self->epoch);
    block_recut *made;
    TRY_ALLOCATE(memory, made, 1, err);
    TRY(block_recut_make(&earlier, given, seq_len,
                         order_cut_key(part->key, self->epoch, part->cuts), memory, made, err));
    part->blocks = made;
    part->units = made->samples;
    return RIFFLE_OK;
}

static riffle_status recut_part(epoch_plan *self, epoch_part *part, uint64_t given,
                                const epoch_change *change, arena *memory, riffle_error *err) {
    const stream_source *source = &self->source;
    if (given == part->units && (given > 0 || part->cuts > 0)) {
        *part = (epoch_part){0};
    } else if (source->order.mode == SHUFFLE_NONE || (given == 0 && part->cuts == 0)) {
        const uint64_t passed = given * source->seq_len;
        part->range = (span){part->range.first + passed, part->range.count - passed};
        part->units = concat_samples(part->range.count, change->seq_len, source->drops_tail);
    } else {
        if (part->cuts == 0 && source->drops_tail)
            part->range.count = part->units * source->seq_len + 1;
        TRY(source->order.mode == SHUFFLE_GLOBAL
                ? recut_global(self, part, given, change, memory, err)
                : recut_blocks(self, part, given, change->seq_len, memory, err));
        part->cuts++;
    }
    return RIFFLE_OK;
}

/* Leaves only the unread samples, whose places count from 0 again. */
static riffle_status recut(epoch_plan *self, const epoch_change *change, arena *memory,
                           riffle_error *err) {
    uint64_t place = change->at.index;
    for (size_t part = self->part_count; part-- > 0;) {
        const uint64_t given = epoch_part_units_before(&self->parts[part], place);
        place -= given;
        TRY(recut_part(self, &self->parts[part], given, change, memory, err));
    }
    for (size_t part = 0; part < self->part_count; part++)
        join(self, part, 0);
    self->first_place = 0;
    return RIFFLE_OK;
}

static riffle_status refuse_place(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_CHECKPOINT, "a saved change of its epoch lies outside that epoch");
}

static riffle_status stand_at_sample(epoch_plan *self, uint64_t place, riffle_error *err) {
    if (place < self->first_place || place > self->places)
        return refuse_place(err);
    self->unread = share_start(self->unread, self->places - place,
                               max_u64(self->places - self->first_place, 1));
    self->first_place = place;
    return RIFFLE_OK;
}

/* Fixes the documents of the open group, so that a change acts only on the groups after it. */
static riffle_status stand_in_group(epoch_plan *self, const sample_index *at, riffle_error *err) {
    const span groups = epoch_plan_groups(self);
    const bool is_open = at->index > 0 || epoch_plan_repacks(self, at->group);
    if (at->group < groups.first || at->group + is_open > span_end(groups) ||
        at->index >= max_u64(at->group_samples, 1))
        return refuse_place(err);
    if (!epoch_plan_repacks(self, at->group)) {
        self->repack_count = 0;
        self->unread = SHARE_WHOLE;
    }
    self->open = epoch_plan_group_places(self, at->group);
    self->open.count *= is_open;
    self->later_group = at->group + is_open;
    return RIFFLE_OK;
}

static riffle_status repack_open_group(epoch_plan *self, const sample_index *at,
                                       riffle_error *err) {
    const uint64_t unread = at->group_samples - at->index;
    if (unread > REPACKED_SAMPLES_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its open group has %" PRIu64
                    " samples left, and at most %d can be packed at a "
                    "new `seq_len` or `pad_documents_to`; make the change later in the group, or "
                    "set its `restart`",
                    unread, REPACKED_SAMPLES_MAX);
    self->repacks[self->repack_count++] =
        (repack){source_shape(&self->source), at->index, at->group_samples};
    self->unread = share_start(self->unread, unread, at->group_samples);
    return RIFFLE_OK;
}

static void grow(epoch_plan *self, span added) {
    const uint64_t items = self->items + added.count;
    const bool has_groups = source_has_groups(&self->source);
    if (!has_groups)
        self->unread = SHARE_WHOLE - share_start(SHARE_WHOLE - self->unread, self->items, items);
    self->items = items;
    if (self->source.packing == PACKING_CONCAT && added.first == self->end)
        added = (span){added.first - 1, added.count + 1};
    add_part(self, added, has_groups ? span_end(self->open) : self->first_place);
}

riffle_status epoch_plan_apply(epoch_plan *self, const epoch_change *change, arena *memory,
                               riffle_error *err) {
    stream_source *source = &self->source;
    const bool has_groups = source_has_groups(source);
    TRY(has_groups ? stand_in_group(self, &change->at, err)
                   : stand_at_sample(self, change->at.index, err));
    if (change->kind == EPOCH_GROWS) {
        if (change->added.first < self->end)
            return refuse_place(err);
        grow(self, change->added);
        return RIFFLE_OK;
    }
    const bool is_reshaped =
        change->seq_len != source->seq_len || change->pad_documents_to != source->pad_documents_to;
    if (has_groups && is_reshaped && change->at.index > 0)
        TRY(repack_open_group(self, &change->at, err));
    if (source->packing == PACKING_CONCAT)
        TRY(recut(self, change, memory, err));
    source_set_shape(source, (sample_shape){change->seq_len, change->pad_documents_to});
    source->group_documents = change->group_documents;
    return RIFFLE_OK;
}
