#include "shuffle/group.h"

#include "shuffle/heap.h"

#include <stdlib.h>

/* Sort keys have a length in their high bits, and the number of an item or bin in the low ones. So
 * equal lengths are ordered by that number. */
enum { NUMBER_BITS = 32 };
#define NO_ITEM UINT32_MAX

void packing_scratch_free(packing_scratch *self) {
    free(self->keys.items);
    free(self->spare.items);
    free(self->last_in_bin.items);
    free(self->fragments.items);
}

riffle_status group_reserve(group *self, size_t items, packing_scratch *scratch,
                            riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->before, items + 1, err));
    if (self->source.packing != PACKING_BEST_FIT)
        return RIFFLE_OK;
    TRY(ARRAY_RESERVE(&self->first_in_bin, items, err));
    TRY(ARRAY_RESERVE(&self->next_in_bin, items, err));
    TRY(ARRAY_RESERVE(&scratch->keys, items, err));
    TRY(ARRAY_RESERVE(&scratch->spare, items, err));
    return ARRAY_RESERVE(&scratch->last_in_bin, items, err);
}

void group_free(group *self) {
    free(self->stored.items);
    free(self->fragments.items);
    free(self->before.items);
    free(self->first_in_bin.items);
    free(self->next_in_bin.items);
}

/* A document's length with its bos and eos, after truncation. It is 0 for one that is left out, as
 * is a single token, which would give no label. */
static uint64_t framed_length(const group *self, size_t document) {
    const stream_source *source = &self->source;
    const uint64_t stored = self->stored.items[document].count, most = source->seq_len + 1;
    const uint64_t length = source->adds_bos + stored + source->adds_eos;
    if (stored & DOCUMENT_DROPPED || stored < source->min_length || stored > source->max_length ||
        length < 2)
        return 0;
    if (length <= most || source->overlong == OVERLONG_CUT)
        return length;
    return source->overlong == OVERLONG_TRUNCATE ? most : 0;
}

static size_t item_count(const group *self) {
    return self->is_repacked ? self->fragments.count : self->stored.count;
}

static fragment item_at(const group *self, size_t item) {
    return self->is_repacked ? self->fragments.items[item]
                             : (fragment){{0, framed_length(self, item)}, (uint32_t)item, false};
}

static uint64_t total_before(const group *self) {
    return self->before.items[item_count(self)];
}

static uint64_t padded(const group *self, uint64_t tokens) {
    return padded_length(tokens, self->source.pad_documents_to);
}

/* Under `documents`: where an item's tokens lie among the joined ones. */
static span joined_span(const group *self, size_t item) {
    return (span){self->before.items[item], item_at(self, item).framed.count};
}

static uint64_t whole_samples(const group *self, size_t item) {
    return self->before.items[item + 1] - self->before.items[item];
}

/* What is left of an item for a bin after its whole samples. That rest begins with their last token
 * again, this time as an input. */
static span rest_of(const group *self, size_t item) {
    const uint64_t first = whole_samples(self, item) * self->source.seq_len;
    const uint64_t count = item_at(self, item).framed.count - first;
    return (span){first, count < 2 ? 0 : count};
}

/* A radix sort, since qsort allocates. Returns the array that holds the result. */
static uint64_t *sort_by_length(uint64_t *items, uint64_t *spare, size_t count, uint64_t longest) {
    for (unsigned shift = NUMBER_BITS; longest > 0; shift += 8, longest >>= 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(items[i] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[items[i] >> shift & 255]++] = items[i];
        uint64_t *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

/* The bins of best_fit, each as a key of its room and its number. Items come longest first, so a
 * bin that can hold one stays able to until it gets one. */
typedef struct bin_rooms {
    min_heap fitting;
    min_heap too_full; /* with the keys inverted, so that the one with most room comes first */
} bin_rooms;

static void admit_bins(bin_rooms *self, uint64_t need) {
    while (self->too_full.count > 0 && ~*self->too_full.items >= need)
        heap_push(&self->fitting, ~heap_pop(&self->too_full));
}

static void put_back(bin_rooms *self, uint64_t room, uint64_t need) {
    if (room >= need)
        heap_push(&self->fitting, room);
    else if (room >> NUMBER_BITS >= 2) /* no rest is shorter */
        heap_push(&self->too_full, ~room);
}

/* Best-fit decreasing: takes the longest rest first, and puts each into the bin with the least room
 * that holds it. Returns how many bins there are. */
static size_t fill_bins(group *self, packing_scratch *scratch) {
    const uint64_t capacity = self->source.seq_len;
    uint64_t *unsorted = scratch->keys.items, *spare = scratch->spare.items;
    uint32_t *next_in_bin = self->next_in_bin.items, *last_in_bin = scratch->last_in_bin.items;
    size_t count = 0, bins = 0;
    for (size_t item = 0; item < item_count(self); item++) {
        const uint64_t length = padded(self, rest_of(self, item).count);
        if (length > 0)
            unsorted[count++] = (capacity - length) << NUMBER_BITS | item;
    }
    uint64_t *keys = sort_by_length(unsorted, spare, count, capacity);
    /* There are never more bins than keys that have been used, so one heap can overwrite those. */
    bin_rooms rooms = {.fitting.items = keys == spare ? unsorted : spare, .too_full.items = keys};
    for (size_t i = 0; i < count; i++) {
        const uint32_t item = (uint32_t)keys[i];
        const uint64_t need = (capacity - (keys[i] >> NUMBER_BITS)) << NUMBER_BITS;
        admit_bins(&rooms, need);
        const bool is_new = rooms.fitting.count == 0;
        const uint64_t room = is_new ? capacity << NUMBER_BITS | bins++ : heap_pop(&rooms.fitting);
        const size_t bin = (uint32_t)room;
        put_back(&rooms, room - need, need);
        *(is_new ? &self->first_in_bin.items[bin] : &next_in_bin[last_in_bin[bin]]) = item;
        last_in_bin[bin] = item;
        next_in_bin[item] = NO_ITEM;
    }
    return bins;
}

/* The last item's padding is left out, since it might make a sample of its own. */
static uint64_t find_joined_end(const group *self) {
    for (size_t item = item_count(self); item-- > 0;)
        if (joined_span(self, item).count > 0)
            return span_end(joined_span(self, item));
    return 0;
}

static void pack_items(group *self, packing_scratch *scratch) {
    const stream_source *source = &self->source;
    const bool joins = source->packing == PACKING_DOCUMENTS;
    uint64_t total = self->before.items[0] = 0;
    for (size_t item = 0; item < item_count(self); item++) {
        const uint64_t length = item_at(self, item).framed.count;
        total += joins ? padded(self, length) : concat_samples(length, source->seq_len, true);
        self->before.items[item + 1] = total;
    }
    self->joined = joins ? find_joined_end(self) : 0;
    self->samples = joins ? concat_samples(self->joined, source->seq_len,
                                           source->drops_tail && !self->is_repacked)
                          : total + fill_bins(self, scratch);
}

void group_pack(group *self, packing_scratch *scratch) {
    self->is_repacked = false;
    pack_items(self, scratch);
}

uint64_t group_dropped(const group *self) {
    uint64_t dropped = 0;
    for (size_t d = 0; d < self->stored.count && !self->is_repacked; d++)
        dropped += (self->stored.items[d].count & DOCUMENT_DROPPED) != 0;
    return dropped;
}

group_tokens group_count_tokens(const group *self) {
    const stream_source *source = &self->source;
    uint64_t stored = 0, kept = 0;
    for (size_t d = 0; d < self->stored.count; d++) {
        const uint64_t length = self->stored.items[d].count & ~DOCUMENT_DROPPED;
        stored += length;
        const uint64_t framed = framed_length(self, d);
        kept += framed > 0 ? min_u64(length, framed - source->adds_bos) : 0;
    }
    /* The tail that is dropped is taken to have its share of bos, eos and padding. */
    const uint64_t framed = self->joined, cut = self->samples * source->seq_len + 1;
    if (source->packing == PACKING_DOCUMENTS && framed > cut)
        kept = share_start(kept, cut, framed);
    return (group_tokens){stored, stored - kept};
}

uint64_t group_padding(const group *self) {
    const uint64_t seq_len = self->source.seq_len, inputs = self->samples * seq_len;
    const bool joins = self->source.packing == PACKING_DOCUMENTS;
    uint64_t used = joins ? 0 : total_before(self) * seq_len;
    for (size_t item = 0; item < item_count(self); item++)
        used += joins ? span_overlap(joined_span(self, item), (span){0, inputs}).count
                      : rest_of(self, item).count;
    return inputs - used;
}

/* `within` counts from the item's start. */
static riffle_status add_fragment(const group *self, size_t item, span within, fragment_list *out,
                                  riffle_error *err) {
    fragment part = item_at(self, item);
    part.has_lead = within.first > 0 ? self->source.packing == PACKING_BEST_FIT : part.has_lead;
    part.framed = (span){part.framed.first + within.first, within.count};
    return ARRAY_PUSH(out, part, err);
}

static size_t item_holding(const group *self, uint64_t offset) {
    return count_below(self->before.items, item_count(self), offset + 1) - 1;
}

static riffle_status add_joined(const group *self, uint64_t sample, fragment_list *out,
                                riffle_error *err) {
    const uint64_t *before = self->before.items;
    const span window = concat_span((span){0, self->joined}, self->source.seq_len, sample);
    for (size_t item = item_holding(self, window.first); before[item] < span_end(window); item++) {
        const span own = span_overlap(window, joined_span(self, item));
        if (own.count > 0)
            TRY(add_fragment(self, item, (span){own.first - before[item], own.count}, out, err));
    }
    return RIFFLE_OK;
}

static riffle_status add_sample(const group *self, uint64_t sample, fragment_list *out,
                                riffle_error *err) {
    const uint64_t seq_len = self->source.seq_len, wholes = total_before(self);
    if (self->source.packing == PACKING_DOCUMENTS)
        return add_joined(self, sample, out, err);
    if (sample < wholes) {
        const size_t item = item_holding(self, sample);
        const span whole = {(sample - self->before.items[item]) * seq_len, seq_len + 1};
        return add_fragment(self, item, whole, out, err);
    }
    for (size_t item = self->first_in_bin.items[sample - wholes]; item != NO_ITEM;
         item = self->next_in_bin.items[item])
        TRY(add_fragment(self, item, rest_of(self, item), out, err));
    return RIFFLE_OK;
}

static piece piece_of(const group *self, const fragment *part) {
    const span stored = self->stored.items[part->document], framed = part->framed;
    const uint64_t bos = self->source.adds_bos;
    const uint64_t from = max_u64(framed.first, bos) - bos, to = span_end(framed) - bos;
    return (piece){.tokens = {stored.first + from, min_u64(to, stored.count) - from},
                   .masked = part->has_lead,
                   .has_bos = (framed.first < bos),
                   .has_eos = (to > stored.count),
                   .begins_document = framed.first == 0,
                   .is_of_empty_document = stored.count == 0};
}

riffle_status group_pieces(const group *self, uint64_t sample, packing_scratch *scratch,
                           piece_list *out, riffle_error *err) {
    scratch->fragments.count = 0;
    TRY(add_sample(self, sample, &scratch->fragments, err));
    for (size_t i = 0; i < scratch->fragments.count; i++) {
        TRY(piece_append(out, piece_of(self, &scratch->fragments.items[i]), err));
        piece *added = &out->items[out->count - 1];
        added->column = (uint32_t)padded(self, added->column);
    }
    return RIFFLE_OK;
}

/* Where two begin at one token, that in which it is a label comes first. */
static int in_stored_order(const void *a, const void *b) {
    const fragment *x = a, *y = b;
    if (x->document != y->document)
        return compare_u64(x->document, y->document);
    if (x->framed.first != y->framed.first)
        return compare_u64(x->framed.first, y->framed.first);
    return x->has_lead != y->has_lead ? x->has_lead - y->has_lead
                                      : compare_u64(x->framed.count, y->framed.count);
}

/* Joins each fragment to the one that ends with its lead. */
static void join_fragments(fragment_list *list) {
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof *list->items, in_stored_order);
    fragment *last = list->items;
    for (const fragment *next = last + 1; next < list->items + list->count; next++) {
        if (next->document == last->document && next->framed.first < span_end(last->framed))
            last->framed.count = span_end(next->framed) - last->framed.first;
        else
            *++last = *next;
    }
    list->count = (size_t)(last - list->items) + 1;
}

riffle_status group_repack(group *self, const feistel *order, uint64_t given, sample_shape shape,
                           packing_scratch *scratch, riffle_error *err) {
    fragment_list *unread = &scratch->fragments;
    unread->count = 0;
    for (uint64_t index = given; index < self->samples; index++) {
        const size_t first = unread->count;
        TRY(add_sample(self, order ? feistel_forward(order, index) : index, unread, err));
        unread->items[first].has_lead = true; /* column 0 holds no label */
    }
    join_fragments(unread);
    TRY(group_reserve(self, unread->count, scratch, err));
    const fragment_list old = self->fragments;
    self->fragments = *unread;
    *unread = old;
    self->is_repacked = true;
    source_set_shape(&self->source, shape);
    pack_items(self, scratch);
    return RIFFLE_OK;
}

static uint64_t bin_of(const group *self, size_t wanted) {
    for (uint64_t bin = 0;; bin++)
        for (size_t item = self->first_in_bin.items[bin]; item != NO_ITEM;
             item = self->next_in_bin.items[item])
            if (item == wanted)
                return bin;
}

/* `within` counts from the item's start. */
static riffle_status find_in_item(const group *self, size_t item, span within, span_list *out,
                                  riffle_error *err) {
    const uint64_t seq_len = self->source.seq_len, before = self->before.items[item];
    if (self->source.packing == PACKING_DOCUMENTS) {
        const span joined = {before + within.first, within.count};
        return ARRAY_PUSH(out, concat_samples_holding(joined, seq_len, self->samples), err);
    }
    span wholes = concat_samples_holding(within, seq_len, whole_samples(self, item));
    wholes.first += before;
    TRY(ARRAY_PUSH(out, wholes, err));
    if (span_overlap(within, rest_of(self, item)).count == 0)
        return RIFFLE_OK;
    return ARRAY_PUSH(out, ((span){total_before(self) + bin_of(self, item), 1}), err);
}

riffle_status group_find(const group *self, size_t document, span tokens, span_list *out,
                         riffle_error *err) {
    tokens.first = tokens.first - self->stored.items[document].first + self->source.adds_bos;
    for (size_t item = 0; item < item_count(self); item++) {
        const fragment own = item_at(self, item);
        const span held = span_overlap(own.framed, tokens);
        if (own.document == document && held.count > 0)
            TRY(find_in_item(self, item, (span){held.first - own.framed.first, held.count}, out,
                             err));
    }
    return RIFFLE_OK;
}
