/* The reference under `concat`: a part's samples, and what a new length makes of the unread ones.
 */
#include "tests/support/reference_tables.h"

/* The window of the samples that were cut from a tape. */
#define TAPE_WINDOW UINT64_MAX

static void shuffle_from(cells_list *samples, size_t first, uint64_t key) {
    if (first < samples->count)
        reference_shuffle(samples->items + first, samples->count - first, sizeof(cells), key);
}

static void add_windows(reference_tables *self, concat_part *part, uint64_t window, uint64_t key) {
    const uint64_t size = self->job->window_blocks;
    for (; window * size < part->blocks.count; window++) {
        const size_t first = part->samples.count;
        for (size_t b = window * size; b < (window + 1) * size && b < part->blocks.count; b++)
            reference_cut(self, part->blocks.items[b], false, &part->samples);
        for (size_t i = first; i < part->samples.count; i++)
            part->samples.items[i].window = window;
        shuffle_from(&part->samples, first, reference_derive(key, 8 + window));
    }
}

/* The part's tokens, without those that `tail: drop` drops. */
static cells read_part(reference_tables *self, const concat_part *part) {
    cells tokens = reference_read(self, part->tokens, 0);
    if (self->source->drops_tail && tokens.count > 0)
        tokens.count -= (tokens.count - 1) % self->length;
    return tokens;
}

static void cut_as_usual(reference_tables *self, concat_part *part, uint64_t key) {
    part->whole = read_part(self, part);
    part->samples = part->blocks = (cells_list){0};
    if (!is_word(self->job->shuffle, "blocks")) {
        reference_cut(self, part->whole, false, &part->samples);
        if (!is_word(self->job->shuffle, "none"))
            shuffle_from(&part->samples, 0, key);
        return;
    }
    const uint64_t size = self->job->block_samples * self->length;
    for (uint64_t at = 0; at + 1 < part->whole.count; at += size) {
        const uint64_t rest = part->whole.count - at;
        reference_add(self, &part->blocks,
                      (cells){part->whole.items + at, rest > size ? size + 1 : rest});
    }
    shuffle_from(&part->blocks, 0, key);
    add_windows(self, part, 0, key);
}

static void join_turns(reference_tables *self, size_t part) {
    const size_t count = self->concat[part].samples.count;
    uint64_t *turns = reference_allocate(self, count, sizeof *turns);
    for (size_t i = 0; i < count; i++)
        turns[i] = part;
    reference_join(self, self->cursor, turns, count);
}

void reference_concat_add(reference_tables *self, size_t part) {
    self->concat[part] = (concat_part){self->parts[part]};
    self->concat[part].tokens.from -=
        part > 0 && self->parts[part - 1].to == self->parts[part].from;
    cut_as_usual(self, &self->concat[part], reference_epoch_key(self, part));
    join_turns(self, part);
}

static void carry_blocks(reference_tables *self, concat_part *part, cells_list unread, uint64_t key,
                         uint64_t cut_key) {
    const uint64_t window = unread.items->window;
    const bool is_open =
        window == TAPE_WINDOW || (part->given > 0 && unread.items[-1].window == window);
    size_t rest = 0;
    while (is_open && rest < unread.count && unread.items[rest].window == window)
        rest++;
    const cells_list fragments = reference_fragments(self, unread.items, rest);
    for (size_t i = 0; i < fragments.count; i++)
        fragments.items[i].count = fragments.items[i].count > 1 ? fragments.items[i].count : 0;
    reference_cut(self, reference_joined(self, fragments.items, fragments.count), false,
                  &part->samples);
    for (size_t i = 0; i < part->samples.count; i++)
        part->samples.items[i].window = TAPE_WINDOW;
    shuffle_from(&part->samples, 0, cut_key);
    if (rest < unread.count)
        add_windows(self, part, unread.items[rest].window, key);
}

static void carry_by_joining(reference_tables *self, concat_part *part, cells_list unread) {
    for (size_t i = 0; i < unread.count; i++) {
        if (!part->is_tape)
            unread.items[i] = reference_led(self, unread.items[i]);
        else if (i > 0)
            unread.items[i].items++, unread.items[i].count--;
    }
    reference_cut(self, reference_joined(self, unread.items, unread.count), false, &part->samples);
    part->is_tape = true;
}

static void carry_by_masking(reference_tables *self, concat_part *part, cells_list unread,
                             uint64_t cut_key) {
    const cells whole = reference_joined(self, &part->whole, 1);
    for (uint64_t i = 0; i < whole.count; i++)
        whole.items[i].is_label = false;
    for (const cells *sample = unread.items; sample < unread.items + unread.count; sample++)
        for (uint64_t column = 1; column < sample->count; column++)
            whole.items[sample->items[column].offset - part->tokens.from].is_label |=
                sample->items[column].is_label;
    reference_cut(self, whole, false, &part->samples);
    shuffle_from(&part->samples, 0, cut_key);
    part->is_tape = false;
}

static void carry(reference_tables *self, concat_part *part, uint64_t key, bool is_longer) {
    const uint64_t cut_key =
        reference_derive(reference_derive(key, (1ULL << 63) + 1), part->changes++);
    const cells_list before = part->samples;
    part->samples = (cells_list){0};
    if (part->given == before.count)
        return;
    const cells_list unread = {before.items + part->given, before.count - part->given};
    if (is_word(self->job->shuffle, "none")) {
        part->tokens.from = unread.items->items->offset;
        cut_as_usual(self, part, key);
    } else if (is_word(self->job->shuffle, "blocks")) {
        carry_blocks(self, part, unread, key, cut_key);
    } else if (is_longer && is_word(self->source->carry_over, "mask")) {
        carry_by_masking(self, part, unread, cut_key);
    } else {
        carry_by_joining(self, part, unread);
    }
}

void reference_concat_change_length(reference_tables *self, uint64_t length) {
    const bool is_longer = length > self->length;
    self->length = length;
    self->places = self->cursor = 0;
    for (size_t k = 0; k < self->part_count; k++) {
        concat_part *part = &self->concat[k];
        if (part->given == 0 && part->changes == 0)
            cut_as_usual(self, part, reference_epoch_key(self, k));
        else
            carry(self, part, reference_epoch_key(self, k), is_longer);
        part->given = 0;
        join_turns(self, k);
    }
}
