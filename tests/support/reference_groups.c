/* The reference under the document packings: how one group is framed and packed. */
#include "tests/support/reference_tables.h"

static cells marker(reference_tables *self, uint64_t id, uint64_t beside) {
    const cells made = {reference_allocate(self, 1, sizeof *made.items), id != 0};
    *made.items = (reference_cell){true, true, .input = (int64_t)id, (int64_t)id, beside};
    return made;
}

/* A document that is dropped has no cells. */
static cells frame(reference_tables *self, uint64_t number) {
    const reference_source *source = self->source;
    const cells stored =
        reference_read(self, (interval){self->bounds[number], self->bounds[number + 1]}, number);
    if (stored.count < (source->min_length ? source->min_length : 1) ||
        (source->max_length && stored.count > source->max_length))
        return (cells){0};
    const cells framed[] = {marker(self, source->bos, self->bounds[number]), stored,
                            marker(self, source->added_eos, self->bounds[number + 1] - 1)};
    cells document = reference_joined(self, framed, 3);
    document.items->begins_sequence = true;
    document.items->is_label &= !reference_masks_across(source);
    if (document.count > self->length + 1 && is_word(source->overlong, "truncate")) {
        bool has_label = !source->has_mask;
        for (uint64_t i = source->bos != 0; i <= self->length; i++)
            has_label |= document.items[i].is_label;
        document.count = has_label ? self->length + 1 : 0;
    }
    if ((document.count > self->length + 1 && is_word(source->overlong, "drop")) ||
        document.count < 2)
        document.count = 0;
    return document;
}

static cells_list frame_group(reference_tables *self) {
    cells_list documents = {0};
    for (uint64_t d = 0, place = 0; d < self->group.documents; d++) {
        const cells document = frame(self, self->order[self->cursor + d]);
        for (uint64_t i = 0; i < document.count; i++)
            document.items[i].place = place++;
        reference_add(self, &documents, document);
    }
    return documents;
}

static void put_in_best_bin(reference_tables *self, cells rest, cells_list *bins) {
    size_t best = bins->count;
    uint64_t least_room = UINT64_MAX;
    for (size_t bin = 0; bin < bins->count; bin++) {
        const uint64_t room = self->length - reference_padded_count(self, bins->items[bin].count);
        if (room >= rest.count && room < least_room)
            best = bin, least_room = room;
    }
    if (best == bins->count)
        reference_add(self, bins, rest);
    else
        bins->items[best] =
            reference_padded_and_joined(self, (cells[]){bins->items[best], rest}, 2);
}

static void fit_best(reference_tables *self, cells_list documents, cells_list *samples) {
    const uint64_t length = self->length;
    cells_list remainders = {0}, bins = {0};
    for (size_t d = 0; d < documents.count; d++) {
        cells rest = documents.items[d];
        for (; rest.count > length; rest.items += length, rest.count -= length) {
            const cells full = {rest.items, length + 1};
            reference_add(self, samples,
                          rest.items == documents.items[d].items ? full
                                                                 : reference_led(self, full));
        }
        reference_add(self, &remainders,
                      rest.items == documents.items[d].items ? rest : reference_led(self, rest));
    }
    for (uint64_t size = length; size >= 2; size--)
        for (size_t d = 0; d < remainders.count; d++)
            if (remainders.items[d].count >= 2 &&
                reference_padded_count(self, remainders.items[d].count) == size)
                put_in_best_bin(self, remainders.items[d], &bins);
    for (size_t bin = 0; bin < bins.count; bin++)
        reference_add(self, samples, bins.items[bin]);
}

void reference_group_count(reference_tables *self) {
    document_group *group = &self->group;
    if (!group->is_open) {
        const uint64_t rest = self->places - self->cursor;
        group->documents = rest < self->group_documents ? rest : self->group_documents;
        self->unread_share = WHOLE_SHARE;
    }
    const cells_list documents = group->is_open ? group->fragments : frame_group(self);
    group->samples = (cells_list){0};
    if (is_word(self->source->packing, "best_fit"))
        fit_best(self, documents, &group->samples);
    else
        reference_cut(self, reference_padded_and_joined(self, documents.items, documents.count),
                      self->source->drops_tail && !group->is_open, &group->samples);
    const uint64_t key = reference_derive(reference_epoch_key(self, 0), 1ULL << 63);
    if (!is_word(self->job->shuffle, "none"))
        reference_shuffle(group->samples.items, group->samples.count, sizeof(cells),
                          reference_derive(key, group->number));
    self->remained = group->samples.count;
    group->is_counted = true;
}
