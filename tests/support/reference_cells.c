/* How the reference reads, joins and cuts tokens. */
#include "tests/support/reference_tables.h"

#include <stdlib.h>

void *reference_allocate(reference_tables *self, size_t count, size_t size) {
    void **allocation = calloc(1, sizeof *allocation + count * size);
    *allocation = self->allocations;
    self->allocations = allocation;
    return allocation + 1;
}

void reference_release(reference_tables *self) {
    while (self->allocations) {
        void **allocation = self->allocations;
        self->allocations = *allocation;
        free(allocation);
    }
}

bool reference_masks_across(const reference_source *source) {
    if (source->mask_across)
        return is_word(source->mask_across, "true");
    return is_word(source->packing, "best_fit") ||
           (is_word(source->packing, "documents") && !source->drops_tail);
}

cells reference_read(reference_tables *self, interval tokens, uint64_t document) {
    cells read = {reference_allocate(self, tokens.to - tokens.from, sizeof *read.items)};
    for (uint64_t offset = tokens.from; offset < tokens.to; offset++) {
        const uint32_t token = reference_token(self->number, offset);
        read.items[read.count++] =
            (reference_cell){.is_input = true,
                             .is_label = !self->source->has_mask || reference_mask(offset),
                             .is_stored = true,
                             .input = token,
                             .label = token,
                             .offset = offset,
                             .document = document,
                             .place = offset};
    }
    return read;
}

void reference_add(reference_tables *self, cells_list *list, cells item) {
    if ((list->count & (list->count - 1)) == 0) {
        cells *larger = reference_allocate(self, 2 * list->count + 1, sizeof *larger);
        for (size_t i = 0; i < list->count; i++)
            larger[i] = list->items[i];
        list->items = larger;
    }
    list->items[list->count++] = item;
}

cells reference_joined(reference_tables *self, const cells *items, size_t count) {
    uint64_t tokens = 0;
    for (size_t i = 0; i < count; i++)
        tokens += items[i].count;
    cells joined = {reference_allocate(self, tokens, sizeof *joined.items)};
    for (size_t i = 0; i < count; i++)
        for (uint64_t column = 0; column < items[i].count; column++)
            joined.items[joined.count++] = items[i].items[column];
    return joined;
}

uint64_t reference_padded_count(const reference_tables *self, uint64_t tokens) {
    while (tokens % self->pad_documents_to != 0)
        tokens++;
    return tokens;
}

cells reference_padded_and_joined(reference_tables *self, const cells *items, size_t count) {
    uint64_t room = 0;
    for (size_t i = 0; i < count; i++)
        room += reference_padded_count(self, items[i].count);
    cells joined = {reference_allocate(self, room, sizeof *joined.items)};
    for (size_t i = 0; i < count; i++) {
        if (items[i].count > 0)
            joined.count = reference_padded_count(self, joined.count);
        for (uint64_t column = 0; column < items[i].count; column++)
            joined.items[joined.count++] = items[i].items[column];
    }
    return joined;
}

cells reference_led(reference_tables *self, cells tokens) {
    const cells fragment = reference_joined(self, &tokens, 1);
    fragment.items->is_label = false;
    fragment.items->begins_sequence = true;
    return fragment;
}

void reference_cut(reference_tables *self, cells tape, bool drops_tail, cells_list *samples) {
    const uint64_t length = self->length;
    for (uint64_t at = 0; at + (drops_tail ? length : 1) < tape.count; at += length) {
        const uint64_t rest = tape.count - at;
        reference_add(self, samples, (cells){tape.items + at, rest > length ? length + 1 : rest});
    }
}

static int by_place(const void *left, const void *right) {
    const cells *a = left, *b = right;
    if (a->items->place != b->items->place)
        return a->items->place < b->items->place ? -1 : 1;
    /* Of two that begin with one token, the earlier is that token alone, in the last column. */
    return a->count != b->count ? (a->count < b->count ? -1 : 1)
                                : b->items->is_label - a->items->is_label;
}

cells_list reference_fragments(reference_tables *self, const cells *samples, size_t count) {
    cells_list pieces = {0}, fragments = {0};
    for (size_t i = 0; i < count; i++) {
        const cells sample = reference_led(self, samples[i]);
        for (uint64_t column = 0; column < sample.count; column++) {
            if (sample.items[column].begins_sequence)
                reference_add(self, &pieces, (cells){sample.items + column});
            pieces.items[pieces.count - 1].count += sample.items[column].is_input;
        }
    }
    if (pieces.count > 0)
        qsort(pieces.items, pieces.count, sizeof *pieces.items, by_place);
    for (size_t first = 0, end; first < pieces.count; first = end) {
        uint64_t last = pieces.items[first].items[pieces.items[first].count - 1].place;
        for (end = first + 1; end < pieces.count && pieces.items[end].items->place == last; end++) {
            cells *next = &pieces.items[end];
            last = next->items[next->count - 1].place;
            next->items++, next->count--;
        }
        reference_add(self, &fragments, reference_joined(self, pieces.items + first, end - first));
    }
    return fragments;
}
