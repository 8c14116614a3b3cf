/* The reference for one source: what its files hold, and its samples in one epoch. */
#include "tests/support/reference.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { GROUP = 4096 };

uint32_t reference_token(int source, uint64_t offset) {
    if (offset % 23 == 5 || offset % 101 < 2)
        return REFERENCE_EOS;
    return (uint32_t)(10 + (offset + 5000 * (uint64_t)source) % 32000);
}

static uint64_t scramble(uint64_t x) {
    x ^= x >> 30;
    x *= 0xbf58476d1ce4e5b9;
    x ^= x >> 27;
    x *= 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

uint64_t reference_derive(uint64_t parent, uint64_t value) {
    return scramble(scramble(parent + 0x9e3779b97f4a7c15) + value);
}

uint64_t reference_permute(uint64_t size, uint64_t key, int rounds, uint64_t index) {
    uint64_t lows = 16, highs = 16;
    while (lows * highs < size)
        *(highs == lows ? &highs : &lows) *= 2;
    uint64_t high = index / lows, low = index % lows;
    for (int round = 0; round < rounds; round++) {
        const uint64_t round_key = reference_derive(key, (uint64_t)round);
        if (round % 2 == 0)
            high ^= scramble(low + round_key) % highs;
        else
            low ^= scramble(high + round_key) % lows;
    }
    const uint64_t value = high * lows + low;
    return value < size ? value : reference_permute(size, key, rounds, value);
}

static void shuffle(uint64_t *items, uint64_t count, uint64_t key) {
    uint64_t *before = calloc(count + 1, sizeof *before);
    memcpy(before, items, count * sizeof *items);
    for (uint64_t i = 0; i < count; i++)
        items[i] = before[reference_permute(count, key, 8, i)];
    free(before);
}

static void order_in_blocks(const reference_job *job, uint64_t *order, uint64_t samples,
                            uint64_t key) {
    const uint64_t length = job->block_samples, blocks = (samples + length - 1) / length;
    uint64_t filled = 0, window_start = 0;
    for (uint64_t slot = 0; slot < blocks; slot++) {
        const uint64_t block = reference_permute(blocks, key, 8, slot);
        for (uint64_t s = block * length; s < (block + 1) * length && s < samples; s++)
            order[filled++] = s;
        if ((slot + 1) % job->window_blocks == 0 || slot + 1 == blocks) {
            shuffle(order + window_start, filled - window_start,
                    reference_derive(key, 8 + slot / job->window_blocks));
            window_start = filled;
        }
    }
}

uint32_t reference_stored_label(int source, uint64_t offset) {
    return reference_token(source, offset) + 11;
}

bool reference_mask(uint64_t offset) {
    return offset % 97 < 70 && offset % 7 != 3;
}

static uint64_t drawn_length(const reference_source *source, uint64_t document) {
    const uint64_t draw = reference_derive(source->tokens, document), kind = draw % 16;
    if (source->has_labels)
        return source->document_length;
    return kind < 2 ? kind : draw / 16 % (source->document_length * (kind == 2 ? 12 : 2));
}

uint64_t *reference_bounds(const reference_source *source, uint64_t *documents) {
    *documents = 0;
    for (uint64_t end = 0; end < source->tokens;)
        end += drawn_length(source, (*documents)++);
    uint64_t *bounds = calloc(*documents + 1, sizeof *bounds);
    for (uint64_t d = 0; d < *documents; d++)
        bounds[d + 1] = bounds[d] + drawn_length(source, d);
    bounds[*documents] = source->tokens;
    return bounds;
}

static bool is(const char *setting, const char *value) {
    return setting && strcmp(setting, value) == 0;
}

typedef struct cells {
    reference_cell *items;
    uint64_t count;
} cells;

typedef struct maker {
    const reference_job *job;
    const reference_source *source;
    int number;
    uint64_t epoch, key, length;
    bool masks_across;
    reference_sample *samples;
    size_t count;
} maker;

static uint64_t *order_of(const maker *self, uint64_t units) {
    uint64_t *order = calloc(units + 1, sizeof *order);
    for (uint64_t i = 0; i < units; i++)
        order[i] = i;
    if (is(self->job->shuffle, "blocks"))
        order_in_blocks(self->job, order, units, self->key);
    else if (!is(self->job->shuffle, "none"))
        shuffle(order, units, self->key);
    return order;
}

static reference_cell stored_cell(const maker *self, uint64_t offset, uint64_t document) {
    const uint32_t token = reference_token(self->number, offset);
    return (reference_cell){true,   !self->source->has_mask || reference_mask(offset),
                            false,  true,
                            token,  token,
                            offset, document};
}

static reference_cell *add_sample(maker *self) {
    if ((self->count & (self->count - 1)) == 0)
        self->samples = realloc(self->samples, (2 * self->count + 1) * sizeof *self->samples);
    self->samples[self->count] = (reference_sample){
        self->number, self->epoch, calloc(self->length + 2, sizeof(reference_cell))};
    return self->samples[self->count++].cells;
}

static void mark_eos(const maker *self, reference_cell *row) {
    for (uint64_t i = 0; i < self->length && self->source->has_eos; i++)
        if (row[i].is_input && row[i].input == REFERENCE_EOS) {
            row[i + 1].begins_sequence = true;
            row[i + 1].is_label &= !self->masks_across;
        }
}

static void make_concat(maker *self, uint64_t from, uint64_t to) {
    uint64_t samples = 0;
    while (from + samples * self->length + (self->source->drops_tail ? self->length : 1) < to)
        samples++;
    uint64_t *order = order_of(self, samples);
    for (uint64_t i = 0; i < samples; i++) {
        reference_cell *row = add_sample(self);
        const uint64_t first = from + order[i] * self->length;
        for (uint64_t column = 0; column <= self->length && first + column < to; column++)
            row[column] = stored_cell(self, first + column, 0);
        mark_eos(self, row);
    }
    free(order);
}

static void make_row(maker *self, const uint64_t *bounds, uint64_t number) {
    reference_cell *row = add_sample(self);
    const bool has_labels = self->source->has_labels;
    uint64_t column = 0;
    for (; column < self->length + !has_labels && bounds[number] + column < bounds[number + 1];
         column++)
        row[column] = stored_cell(self, bounds[number] + column, number);
    row[column].begins_sequence = true;
    for (uint64_t i = 0; has_labels && i <= column; i++) {
        row[i].is_label = i > 0 && reference_mask(bounds[number] + i - 1);
        row[i].label = reference_stored_label(self->number, bounds[number] + i - 1);
    }
    mark_eos(self, row);
}

static cells frame(const maker *self, const uint64_t *bounds, uint64_t number) {
    const reference_source *source = self->source;
    const uint64_t stored = bounds[number + 1] - bounds[number];
    cells document = {calloc(stored + 2, sizeof(reference_cell))};
    if (source->bos)
        document.items[document.count++] =
            (reference_cell){true, true, .input = (int64_t)source->bos, (int64_t)source->bos};
    for (uint64_t i = 0; i < stored; i++)
        document.items[document.count++] = stored_cell(self, bounds[number] + i, number);
    if (source->added_eos)
        document.items[document.count++] = (reference_cell){
            true, true, .input = (int64_t)source->added_eos, (int64_t)source->added_eos};
    document.items->begins_sequence = true;
    document.items->is_label &= !self->masks_across;
    if (document.count > self->length + 1 && is(source->overlong, "truncate")) {
        bool has_label = !source->has_mask;
        for (uint64_t i = source->bos != 0; i <= self->length; i++)
            has_label |= document.items[i].is_label;
        document.count = has_label ? self->length + 1 : 0;
    }
    if ((document.count > self->length + 1 && is(source->overlong, "drop")) || document.count < 2 ||
        stored < (source->min_length ? source->min_length : 1))
        document.count = 0;
    return document;
}

static void join_and_cut(maker *self, const cells *documents, size_t count) {
    reference_cell *row = NULL;
    uint64_t column = 0;
    for (size_t d = 0; d < count; d++)
        for (uint64_t i = 0; i < documents[d].count; i++) {
            if (!row || column > self->length) {
                const reference_cell *before = row;
                row = add_sample(self);
                column = before != NULL;
                if (before)
                    row[0] = before[self->length];
            }
            row[column++] = documents[d].items[i];
        }
    if (row)
        row[column].begins_sequence = true;
    if (row && column <= self->length && self->source->drops_tail)
        free(self->samples[--self->count].cells);
}

static void fit_best(maker *self, cells *documents, size_t count) {
    const uint64_t length = self->length;
    for (cells *rest = documents; rest < documents + count; rest++)
        while (rest->count > length) {
            memcpy(add_sample(self), rest->items, (length + 1) * sizeof *rest->items);
            rest->items += length, rest->count -= length;
            rest->items->is_label = false, rest->items->begins_sequence = true;
        }
    uint64_t used[GROUP] = {0};
    const size_t first_bin = self->count;
    for (uint64_t size = length; size >= 2; size--)
        for (const cells *rest = documents; rest < documents + count; rest++) {
            if (rest->count != size)
                continue;
            const size_t bins = self->count - first_bin;
            size_t best = bins;
            for (size_t bin = 0; bin < bins; bin++)
                if (used[bin] + size <= length && (best == bins || used[bin] > used[best]))
                    best = bin;
            reference_cell *row =
                best == bins ? add_sample(self) : self->samples[first_bin + best].cells;
            memcpy(row + used[best], rest->items, size * sizeof *row);
            row[used[best] += size].begins_sequence = true;
        }
}

static void make_group(maker *self, const uint64_t *bounds, const uint64_t *numbers, size_t count,
                       uint64_t group) {
    cells *documents = calloc(2 * count, sizeof *documents), *whole = documents + count;
    for (size_t d = 0; d < count; d++)
        whole[d] = documents[d] = frame(self, bounds, numbers[d]);
    const size_t first = self->count;
    if (is(self->source->packing, "documents"))
        join_and_cut(self, documents, count);
    else
        fit_best(self, documents, count);
    for (size_t d = 0; d < count; d++)
        free(whole[d].items);
    free(documents);
    _Static_assert(sizeof(reference_cell *) == sizeof(uint64_t), "shuffled as numbers");
    uint64_t *rows = calloc(self->count - first + 1, sizeof *rows);
    for (size_t i = first; i < self->count; i++)
        memcpy(&rows[i - first], &self->samples[i].cells, sizeof *rows);
    if (!is(self->job->shuffle, "none"))
        shuffle(rows, self->count - first,
                reference_derive(reference_derive(self->key, 1ULL << 63), group));
    for (size_t i = first; i < self->count; i++)
        memcpy(&self->samples[i].cells, &rows[i - first], sizeof *rows);
    free(rows);
}

static void make_from_documents(maker *self, uint64_t from_percent, uint64_t to_percent) {
    uint64_t documents, *bounds = reference_bounds(self->source, &documents);
    const uint64_t first = documents * from_percent / 100,
                   count = documents * to_percent / 100 - first;
    uint64_t *order = order_of(self, count);
    for (uint64_t i = 0; i < count; i++)
        order[i] += first;
    for (uint64_t i = 0; i < count; i++) {
        if (is(self->source->packing, "rows"))
            make_row(self, bounds, order[i]);
        else if (i % GROUP == 0)
            make_group(self, bounds, order + i, count - i < GROUP ? count - i : GROUP, i / GROUP);
    }
    free(order);
    free(bounds);
}

reference_sample *reference_epoch(const reference_job *job, int number, uint64_t epoch,
                                  size_t *count) {
    const reference_source *source = &job->sources[number];
    const uint64_t source_key = reference_derive(reference_derive(job->seed, 1),
                                                 XXH3_64bits(source->name, strlen(source->name)));
    const bool usually_masks = is(source->packing, "best_fit") ||
                               (is(source->packing, "documents") && !source->drops_tail);
    maker self = {job,
                  source,
                  number,
                  epoch,
                  reference_derive(source_key, epoch),
                  job->seq_len,
                  source->mask_across ? is(source->mask_across, "true") : usually_masks};
    const uint64_t to_percent = source->to_percent ? source->to_percent : 100;
    if (source->packing)
        make_from_documents(&self, source->from_percent, to_percent);
    else
        make_concat(&self, source->tokens * source->from_percent / 100,
                    source->tokens * to_percent / 100);
    *count = self.count;
    return self.samples;
}

void reference_free(reference_sample *samples, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(samples[i].cells);
    free(samples);
}
