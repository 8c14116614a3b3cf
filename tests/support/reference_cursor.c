#include "tests/support/reference_cursor.h"

#include <assert.h>
#include <stdlib.h>

static bool has_groups(const reference_tables *self) {
    return self->source->packing && !is_word(self->source->packing, "rows");
}

static uint64_t items_in_parts(const reference_tables *self) {
    uint64_t items = 0;
    for (size_t k = 0; k < self->part_count; k++)
        items += self->parts[k].to - self->parts[k].from;
    return items;
}

uint64_t reference_tokens_in_parts(const reference_tables *self) {
    uint64_t tokens = 0;
    for (size_t k = 0; self->bounds && k < self->part_count; k++)
        tokens += self->bounds[self->parts[k].to] - self->bounds[self->parts[k].from];
    return self->bounds ? tokens : items_in_parts(self);
}

/* How many samples remain of the epoch, or under the document packings of the group. */
static uint64_t unread(const reference_tables *self) {
    return has_groups(self) ? self->group.samples.count - self->group.given
                            : self->places - self->cursor;
}

static void join_part(reference_tables *self, size_t k) {
    if (!self->source->packing)
        reference_concat_add(self, k);
    else
        reference_join(self, self->cursor + (self->group.is_open ? self->group.documents : 0),
                       reference_order_of_part(self, k), self->parts[k].to - self->parts[k].from);
}

static void begin_epoch(reference_tables *self, uint64_t epoch) {
    reference_release(self);
    size_t last = 0;
    for (size_t k = 1; k < self->part_count; k++) {
        if (self->parts[last].to == self->parts[k].from)
            self->parts[last].to = self->parts[k].to;
        else
            self->parts[++last] = self->parts[k];
    }
    self->part_count = last + 1;
    self->epoch = epoch;
    self->has_given = false;
    self->places = self->cursor = 0;
    self->group = (document_group){0};
    for (size_t k = 0; k < self->part_count; k++)
        join_part(self, k);
    self->remained = self->places, self->unread_share = WHOLE_SHARE;
}

void reference_prepare(reference_tables *self) {
    for (const uint64_t epoch = self->epoch; self->epoch <= epoch + 1;) {
        if (self->cursor == self->places)
            begin_epoch(self, self->epoch + 1);
        if (reference_has_run_out(self))
            return;
        if (has_groups(self) && !self->group.is_counted)
            reference_group_count(self);
        if (unread(self) > 0)
            return;
        self->has_given = true;
        self->cursor += self->group.documents;
        self->group = (document_group){.number = self->group.number + 1};
    }
}

/* Returns the items that the files have gained, cut to the `range`. */
static interval open_files(reference_tables *self) {
    const reference_source *source = self->source;
    const uint64_t before = self->items;
    self->items = reference_stored_tokens(source);
    self->bounds = source->packing ? reference_bounds(source, &self->items) : NULL;
    const uint64_t gained = self->items - before;
    return (interval){before + gained * source->from_percent / 100,
                      before + gained * (source->to_percent ? source->to_percent : 100) / 100};
}

static uint64_t group_documents_of(const reference_job *job, const reference_source *source) {
    const uint64_t usual = job->seq_len / 4 > 4096 ? job->seq_len / 4 : 4096;
    return source->group_documents ? source->group_documents : usual;
}

static uint64_t padding_of(const reference_job *job) {
    return job->pad_documents_to ? job->pad_documents_to : 1;
}

static bool is_held_out(const reference_tables *self, uint64_t item) {
    const uint64_t holdout = self->source->holdout, *bounds = self->bounds;
    return holdout > 0 &&
           (bounds ? bounds[item] < holdout || bounds[item + 1] <= holdout : item < holdout);
}

void reference_finish(reference_tables *self) {
    reference_release(self);
    free(self->bounds);
}

void reference_start(reference_tables *self, const reference_job *job, int number, uint64_t epoch) {
    reference_finish(self);
    const reference_source *source = &job->sources[number];
    memset(self, 0, sizeof *self);
    self->job = job, self->source = source, self->number = number;
    self->length = job->seq_len;
    self->group_documents = group_documents_of(job, source);
    self->pad_documents_to = padding_of(job);
    interval part = open_files(self);
    while (part.from < part.to && is_held_out(self, part.from))
        part.from++;
    self->parts[self->part_count++] = part;
    begin_epoch(self, epoch);
}

static void update_unread_share(reference_tables *self) {
    self->unread_share =
        (uint64_t)((wide_number)self->unread_share * unread(self) / self->remained);
}

static void change_length(reference_tables *self, uint64_t length) {
    document_group *group = &self->group;
    if (!self->source->packing) {
        update_unread_share(self);
        reference_concat_change_length(self, length);
        self->remained = unread(self);
        reference_prepare(self);
    } else if (!has_groups(self)) {
        update_unread_share(self);
        self->remained = unread(self);
    } else if (group->given > 0) {
        update_unread_share(self);
        group->fragments =
            reference_fragments(self, group->samples.items + group->given, unread(self));
        group->given = 0;
    }
    group->is_counted = false;
    self->length = length;
}

void reference_adopt(reference_tables *self, const reference_job *job) {
    const uint64_t group_documents = self->group_documents;
    const bool is_new_length = job->seq_len != self->length;
    const bool repacks = has_groups(self) && padding_of(job) != self->pad_documents_to;
    self->job = job;
    self->source = &job->sources[self->number];
    self->pad_documents_to = padding_of(job);
    if (is_new_length || self->source->group_documents)
        self->group_documents = group_documents_of(job, self->source);
    if (!is_new_length && !repacks &&
        (!has_groups(self) || group_documents == self->group_documents))
        return;
    if (!self->has_given) {
        self->length = job->seq_len;
        begin_epoch(self, self->epoch);
    } else if (is_new_length || repacks) {
        change_length(self, job->seq_len);
    } else {
        self->group.is_counted &= self->group.given > 0;
    }
}

/* Puts the cursor at the end of the epoch that has finished. */
static void reopen_epoch(reference_tables *self) {
    begin_epoch(self, self->epoch - 1);
    self->has_given = true;
    self->cursor = self->places;
    self->group.number = (self->places + self->group_documents - 1) / self->group_documents;
    for (size_t k = 0; k < self->part_count; k++)
        self->concat[k] = (concat_part){.changes = 1};
    self->unread_share = 0;
}

void reference_grow(reference_tables *self) {
    free(self->bounds);
    const interval part = open_files(self);
    const bool touches = self->parts[self->part_count - 1].to == part.from;
    if (part.to - part.from < (self->source->packing || touches ? 1U : 2U))
        return;
    if (!self->has_given && self->epoch > 0)
        reopen_epoch(self);
    const uint64_t before = items_in_parts(self);
    self->parts[self->part_count++] = part;
    if (!self->has_given) {
        begin_epoch(self, 0);
    } else if (has_groups(self)) {
        join_part(self, self->part_count - 1);
        self->group.is_counted &= self->group.given > 0;
    } else {
        update_unread_share(self);
        const wide_number read = WHOLE_SHARE - self->unread_share;
        self->unread_share = WHOLE_SHARE - (uint64_t)(read * before / items_in_parts(self));
        join_part(self, self->part_count - 1);
        self->remained = unread(self);
        reference_prepare(self);
    }
}

/* Whether only those samples are left that lie past the share at which the source stops. */
static bool withholds_the_rest(const reference_tables *self, uint64_t share) {
    const wide_number u = self->unread_share;
    return u == 0 ||
           unread(self) <= ((wide_number)self->remained * (WHOLE_SHARE - share) + u - 1) / u;
}

bool reference_has_run_out(const reference_tables *self) {
    const reference_source *source = self->source;
    const uint64_t percent =
        source->epochs * (source->repeat_percent ? source->repeat_percent : 100);
    if (source->epochs == 0 || self->epoch != percent / 100)
        return source->epochs != 0 && self->epoch > percent / 100;
    const uint64_t f = percent % 100 * (WHOLE_SHARE / 100);
    if (f == 0 || !has_groups(self))
        return f == 0 || withholds_the_rest(self, f);
    const wide_number stop = (wide_number)f * self->places,
                      first = (wide_number)self->cursor * WHOLE_SHARE;
    if (stop <= first)
        return true;
    if (!self->group.is_counted)
        return false;
    const wide_number g = (stop - first) / self->group.documents;
    return g < WHOLE_SHARE && withholds_the_rest(self, (uint64_t)g);
}

static cells take_row(reference_tables *self) {
    const uint64_t number = self->order[self->cursor++], *bounds = self->bounds + number;
    cells row = reference_read(self, (interval){bounds[0], bounds[1]}, number);
    const uint64_t most = self->length + !self->source->has_labels;
    row.count = row.count < most ? row.count : most;
    return row;
}

static cells take_cells(reference_tables *self) {
    if (has_groups(self)) {
        self->group.is_open = true;
        return self->group.samples.items[self->group.given++];
    }
    if (self->source->packing)
        return take_row(self);
    concat_part *part = &self->concat[self->order[self->cursor++]];
    return part->samples.items[part->given++];
}

static void exclude(const reference_tables *self, reference_cell *row, uint64_t count) {
    for (uint64_t i = 0; i < count; i++)
        row[i].is_excluded = row[i].is_input && reference_is_excluded(self->source, row[i].offset);
    for (uint64_t i = 0; i <= count; i++) {
        const bool follows_one = i > 0 && row[i - 1].is_excluded;
        if (row[i].is_excluded || follows_one) {
            row[i].is_label = false;
            if (self->pad_documents_to == 1)
                row[i].begins_sequence = row[i].is_excluded != follows_one;
        }
    }
    if (self->source->has_labels && reference_is_excluded(self->source, row[count - 1].offset + 1))
        row[count].is_label = false;
}

reference_sample reference_take(reference_tables *self) {
    const reference_source *source = self->source;
    assert(unread(self) > 0 && "a whole epoch has no sample");
    const cells taken = take_cells(self);
    reference_cell *row = calloc(self->length + 2, sizeof *row);
    memcpy(row, taken.items, taken.count * sizeof *row);
    if (taken.count <= self->length)
        row[reference_padded_count(self, taken.count)].begins_sequence = source->packing != NULL;
    for (uint64_t i = 1; self->pad_documents_to > 1 && i < taken.count; i++) {
        row[i].is_label &= row[i - 1].is_input;
        row[i].begins_sequence &= source->packing != NULL;
    }
    for (uint64_t i = 0; source->has_labels && i <= taken.count; i++) {
        row[i].is_label = i > 0 && reference_mask(row[i - 1].offset);
        row[i].label = i > 0 ? reference_stored_label(self->number, row[i - 1].offset) : 0;
    }
    for (uint64_t i = 0; source->has_eos && !has_groups(self) && i < self->length; i++)
        if (row[i].is_input && row[i].input == REFERENCE_EOS) {
            row[i + 1].begins_sequence = true;
            row[i + 1].is_label &= !reference_masks_across(source);
        }
    exclude(self, row, taken.count);
    const reference_sample sample = {self->number, self->epoch, row, self->length};
    self->has_given = true;
    reference_prepare(self);
    return sample;
}
