#include "shuffle/group.h"

#include <stdlib.h>
#include <string.h>

/* Sort keys have a length in their high bits, and the number of a document or bin in the low ones.
 * So equal lengths are ordered by that number. */
enum { NUMBER_BITS = 12, NUMBER_MASK = (1 << NUMBER_BITS) - 1, NO_DOCUMENT = UINT16_MAX };
_Static_assert(GROUP_DOCUMENTS == 1 << NUMBER_BITS, "every number fits");

riffle_status group_init(group *self, const stream_source *source, riffle_error *err) {
    const size_t most = min_u64(source->range.count, GROUP_DOCUMENTS);
    *self = (group){.source = source,
                    .stored = calloc(most, sizeof(span)),
                    .before = calloc(most + 1, sizeof(uint64_t)),
                    .first_in_bin = calloc(most, sizeof(uint16_t)),
                    .next_in_bin = calloc(most, sizeof(uint16_t))};
    return self->stored && self->before && self->first_in_bin && self->next_in_bin
               ? RIFFLE_OK
               : FAIL_MEMORY(err);
}

void group_free(group *self) {
    free(self->stored);
    free(self->before);
    free(self->first_in_bin);
    free(self->next_in_bin);
}

/* A document's length with its bos and eos, after truncation. It is 0 for one that is left out, as
 * is a single token, which would give no label. */
static uint64_t framed_length(const group *self, size_t document) {
    const stream_source *source = self->source;
    const uint64_t stored = self->stored[document].count, most = source->seq_len + 1;
    const uint64_t length = source->adds_bos + stored + source->adds_eos;
    if (stored & DOCUMENT_DROPPED || stored < source->min_length || length < 2)
        return 0;
    if (length <= most || source->overlong == OVERLONG_CUT)
        return length;
    return source->overlong == OVERLONG_TRUNCATE ? most : 0;
}

static uint64_t whole_samples(const group *self, size_t document) {
    return self->before[document + 1] - self->before[document];
}

/* How much of a document is left for a bin after its whole samples. That rest begins with their
 * last token again, this time as an input. */
static uint64_t rest_length(const group *self, size_t document) {
    const uint64_t rest =
        framed_length(self, document) - whole_samples(self, document) * self->source->seq_len;
    return rest < 2 ? 0 : rest;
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

/* How many of the rising `values` are below `value`. */
static size_t count_below(const uint64_t *values, size_t count, uint64_t value) {
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += values[low + count / 2 - 1] < value ? count / 2 : 0;
    return low + (count == 1 && values[low] < value);
}

/* Best-fit decreasing: takes the longest rest first, and puts each into the bin with the least room
 * that holds it. Returns how many bins there are. */
static size_t fill_bins(group *self, packing_scratch *scratch) {
    const uint64_t capacity = self->source->seq_len;
    size_t count = 0, bins = 0;
    for (size_t d = 0; d < self->count; d++)
        if (rest_length(self, d) > 0)
            scratch->items[count++] = (capacity - rest_length(self, d)) << NUMBER_BITS | d;
    const uint64_t *items = sort_by_length(scratch->items, scratch->spare, count, capacity);
    uint64_t *rooms =
        items == scratch->items ? scratch->spare : scratch->items; /* of the bins, least first */
    for (size_t i = 0; i < count; i++) {
        const uint16_t document = items[i] & NUMBER_MASK;
        const uint64_t need = (capacity - (items[i] >> NUMBER_BITS)) << NUMBER_BITS;
        const size_t at = count_below(rooms, bins, need);
        const bool is_new = at == bins;
        const uint64_t room = (is_new ? capacity << NUMBER_BITS | bins++ : rooms[at]) - need;
        const size_t bin = room & NUMBER_MASK, to = count_below(rooms, at, room);
        memmove(rooms + to + 1, rooms + to, (at - to) * sizeof *rooms);
        rooms[to] = room;
        *(is_new ? &self->first_in_bin[bin] : &self->next_in_bin[scratch->last_in_bin[bin]]) =
            document;
        scratch->last_in_bin[bin] = document;
        self->next_in_bin[document] = NO_DOCUMENT;
    }
    return bins;
}

void group_pack(group *self, packing_scratch *scratch) {
    const stream_source *source = self->source;
    const bool joins = source->packing == PACKING_DOCUMENTS;
    for (size_t d = 0; d < self->count; d++) {
        const uint64_t length = framed_length(self, d);
        self->before[d + 1] =
            self->before[d] + (joins ? length : concat_samples(length, source->seq_len, true));
    }
    const uint64_t total = self->before[self->count];
    self->samples = joins ? concat_samples(total, source->seq_len, source->drops_tail)
                          : total + fill_bins(self, scratch);
}

uint64_t group_dropped(const group *self) {
    uint64_t dropped = 0;
    for (size_t d = 0; d < self->count; d++)
        dropped += (self->stored[d].count & DOCUMENT_DROPPED) != 0;
    return dropped;
}

uint64_t group_padding(const group *self) {
    const uint64_t seq_len = self->source->seq_len, inputs = self->samples * seq_len;
    if (self->source->packing == PACKING_DOCUMENTS)
        return inputs - min_u64(inputs, self->before[self->count]);
    uint64_t used = self->before[self->count] * seq_len;
    for (size_t d = 0; d < self->count; d++)
        used += rest_length(self, d);
    return inputs - used;
}

/* `framed` counts from the document's bos, if it gets one. */
static piece piece_of(const group *self, size_t document, span framed, uint64_t column) {
    const span stored = self->stored[document];
    const uint64_t bos = self->source->adds_bos;
    const uint64_t from = max_u64(framed.first, bos) - bos, to = span_end(framed) - bos;
    return (piece){.tokens = {stored.first + from, min_u64(to, stored.count) - from},
                   .column = (uint32_t)column,
                   .masked = framed.first > 0 && self->source->packing == PACKING_BEST_FIT,
                   .has_bos = (framed.first < bos),
                   .has_eos = (to > stored.count),
                   .begins_document = framed.first == 0,
                   .is_of_empty_document = stored.count == 0};
}

static size_t document_at(const group *self, uint64_t offset) {
    return count_below(self->before, self->count, offset + 1) - 1;
}

static size_t joined_pieces(const group *self, uint64_t sample, piece *pieces) {
    const span all = {0, self->before[self->count]};
    const span window = concat_span(all, self->source->seq_len, sample);
    size_t count = 0;
    for (size_t d = document_at(self, window.first); self->before[d] < span_end(window); d++) {
        const uint64_t from = max_u64(self->before[d], window.first);
        const uint64_t to = min_u64(self->before[d + 1], span_end(window));
        if (to > from)
            pieces[count++] =
                piece_of(self, d, (span){from - self->before[d], to - from}, from - window.first);
    }
    return count;
}

size_t group_pieces(const group *self, uint64_t sample, piece *pieces) {
    const uint64_t seq_len = self->source->seq_len, wholes = self->before[self->count];
    if (self->source->packing == PACKING_DOCUMENTS)
        return joined_pieces(self, sample, pieces);
    if (sample < wholes) {
        const size_t d = document_at(self, sample);
        *pieces = piece_of(self, d, (span){(sample - self->before[d]) * seq_len, seq_len + 1}, 0);
        return 1;
    }
    size_t count = 0;
    uint64_t column = 0;
    for (size_t d = self->first_in_bin[sample - wholes]; d != NO_DOCUMENT;
         d = self->next_in_bin[d]) {
        const span rest = {whole_samples(self, d) * seq_len, rest_length(self, d)};
        pieces[count++] = piece_of(self, d, rest, column);
        column += rest.count;
    }
    return count;
}

static uint64_t bin_of(const group *self, size_t document) {
    for (uint64_t bin = 0;; bin++)
        for (size_t d = self->first_in_bin[bin]; d != NO_DOCUMENT; d = self->next_in_bin[d])
            if (d == document)
                return bin;
}

void group_find(const group *self, size_t document, span tokens, span found[2]) {
    const uint64_t seq_len = self->source->seq_len, before = self->before[document];
    const uint64_t from = tokens.first - self->stored[document].first + self->source->adds_bos;
    const uint64_t to = min_u64(from + tokens.count, framed_length(self, document));
    found[0] = found[1] = (span){0};
    if (from >= to)
        return;
    if (self->source->packing == PACKING_DOCUMENTS) {
        found[0] = concat_samples_holding((span){before + from, to - from}, seq_len, self->samples);
        return;
    }
    const uint64_t wholes = whole_samples(self, document);
    found[0] = concat_samples_holding((span){from, to - from}, seq_len, wholes);
    found[0].first += before;
    if (to > wholes * seq_len && rest_length(self, document) > 0)
        found[1] = (span){self->before[self->count] + bin_of(self, document), 1};
}
