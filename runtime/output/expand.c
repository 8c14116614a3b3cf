#include "runtime/output/expand.h"

#include "base/bits.h"

#include <string.h>

_Static_assert(MASKED_LABEL == RIFFLE_IGNORE_LABEL, "the GPU writes the same");

/* One of this rank's chunks of a row. */
typedef struct chunk {
    size_t column, length;
    size_t start;  /* in the batch's buffers, in ids */
    size_t inputs; /* how many come before the row's tail */
    /* The labels' columns. Those from `end_stored` on are past the row's tokens. */
    size_t first_label, end_label, end_stored;
    const uint64_t *masked, *padding; /* or NULL */
    const char *tokens, *next_tokens; /* of its row, and of the row after that */
} chunk;

static const uint64_t *marks_of(const expander *self, const compact_rows *rows, size_t row,
                                mark_plane plane) {
    return rows->marks ? rows->marks + row_marks_offset(&self->format, row) +
                             mark_plane_offset(&self->format, plane)
                       : NULL;
}

static const char *tokens_of(const expander *self, const compact_rows *rows, size_t row) {
    return rows->places ? rows->places[row] : rows->tokens + row * self->format.row_bytes;
}

/* Padding is never an `eos`, whatever its id. */
size_t expand_after_eos(const expander *self, const row_info *info, const char *tokens,
                        size_t from) {
    const unsigned width = self->format.width;
    const size_t inputs = min_u64(info->tokens, self->format.seq_len);
    if (from >= inputs || self->eos[info->source] >> (8 * width) != 0)
        return 0;
    const size_t found =
        from + self->kernels->find[compact_index(width)](tokens + from * width, inputs - from,
                                                         (uint32_t)self->eos[info->source]);
    return found < inputs ? found + 1 : 0;
}

static size_t sequence_end(const expander *self, const compact_rows *rows, size_t row,
                           size_t from) {
    const uint64_t *starts = marks_of(self, rows, row, MARKS_STARTS);
    if (starts)
        return bits_find(starts, from + 1, self->format.seq_len, true);
    const size_t end = expand_after_eos(self, &rows->info[row], tokens_of(self, rows, row), from);
    return end ? end : self->format.seq_len;
}

/* The end of the columns from `from` on that are cut as one: a sequence, or else the whole row. */
static inline size_t cut_end(const expander *self, const compact_rows *rows, size_t row,
                             size_t from) {
    return self->part.ranks > 0 ? sequence_end(self, rows, row, from) : self->format.seq_len;
}

/* The columns [from, end) are a sequence. They matter only if each sequence is cut. */
static inline chunk chunk_of(const expander *self, const compact_rows *rows, size_t row,
                             size_t from, size_t end, size_t number) {
    const row_part *part = &self->part;
    size_t column = part->starts[number], length = part->chunk_length,
           start = row * part->chunks * length;
    if (part->ranks > 0) {
        length = (end - from) / part->ranks / 2;
        column = number == 0 ? from + part->rank * length : end - (part->rank + 1) * length;
        start += from / part->ranks;
    }
    const size_t first_label = column + self->format.label_shift, stored = rows->info[row].tokens;
    return (chunk){.column = column,
                   .length = length,
                   .start = start + number * length,
                   .inputs = clamp_u64(stored, column, column + length) - column,
                   .first_label = first_label,
                   .end_label = first_label + length,
                   .end_stored = clamp_u64(stored, first_label, first_label + length),
                   .masked = marks_of(self, rows, row, MARKS_MASKED),
                   .padding = marks_of(self, rows, row, MARKS_PADDING),
                   .tokens = tokens_of(self, rows, row),
                   .next_tokens = tokens_of(self, rows, row + 1)};
}

/* Two runs of labels: those before column `masked` count, and those from there up to `end` are
 * masked. */
typedef struct label_runs {
    size_t masked, end;
} label_runs;

static inline label_runs runs_from(const chunk *part, size_t from) {
    if (!part->masked)
        return (label_runs){part->end_stored, part->end_label};
    const size_t masked = bits_find(part->masked, from, part->end_label, true);
    return (label_runs){masked, bits_find(part->masked, masked, part->end_label, false)};
}

static void *id_at(const riffle_batch *batch, void *ids, size_t index) {
    return (char *)ids + index * (batch->id_type == RIFFLE_INT64 ? 8 : 4);
}

static void widen(const expander *self, const riffle_batch *batch, void *ids, const char *tokens,
                  size_t count, const char *ahead) {
    self->kernels->widen[compact_index(self->format.width)][batch->id_type](ids, tokens, count,
                                                                            ahead);
}

static void fill(const riffle_batch *batch, void *ids, size_t from, size_t end, int32_t value) {
    if (batch->id_type == RIFFLE_INT64)
        for (size_t i = from; i < end; i++)
            ((int64_t *)ids)[i] = value;
    else
        for (size_t i = from; i < end; i++)
            ((int32_t *)ids)[i] = value;
}

/* Another core wrote them, and they arrive while the inputs are widened. */
static void prefetch_marks(chunk part) {
    enum { COLUMNS_PER_LINE = 512 };
    for (size_t column = part.first_label; part.masked && column < part.end_label;
         column += COLUMNS_PER_LINE)
        __builtin_prefetch(part.masked + column / 64);
}

static void write_inputs(const expander *self, chunk part, const riffle_batch *batch) {
    void *ids = id_at(batch, batch->input_ids, part.start);
    const size_t skipped = part.column * self->format.width;
    widen(self, batch, ids, part.tokens + skipped, part.inputs, part.next_tokens + skipped);
    fill(batch, ids, part.inputs, part.length, self->format.pad_id);
}

/* Returns how many count. It widens the labels in one pass, and then overwrites the masked ones,
 * since each start and end of the vector loop costs as much as a few hundred labels. */
static size_t write_labels(const expander *self, chunk part, const riffle_batch *batch) {
    void *ids = batch->labels ? id_at(batch, batch->labels, part.start) : NULL;
    uint8_t *mask = batch->loss_mask ? batch->loss_mask + part.start : NULL;
    const size_t first = part.first_label;
    if (ids)
        widen(self, batch, ids,
              part.tokens + self->format.labels_offset + first * self->format.width,
              (self->format.labels_offset ? part.end_label : part.end_stored) - first,
              part.next_tokens + (part.column + part.length / 2) * self->format.width);
    if (mask)
        memset(mask, 1, part.length);
    size_t count = part.length;
    for (label_runs runs = {.end = first}; runs.end < part.end_label;) {
        runs = runs_from(&part, runs.end);
        count -= runs.end - runs.masked;
        if (ids)
            fill(batch, ids, runs.masked - first, runs.end - first, MASKED_LABEL);
        if (mask)
            memset(mask + runs.masked - first, 0, runs.end - runs.masked);
    }
    /* A model that shifts labels itself has nothing to predict a chunk's first column from. */
    if (self->format.label_shift == 0)
        count -= part.masked ? !bits_get(part.masked, first) : first < part.end_stored;
    return count;
}

/* Returns how many inputs are padding. `mask` may be NULL. */
static size_t write_padding(chunk part, uint8_t *mask) {
    const size_t tail = part.column + part.inputs;
    size_t count = part.length - part.inputs;
    if (mask) {
        memset(mask + part.start, 0, part.inputs);
        memset(mask + part.start + part.inputs, 1, count);
    }
    for (size_t end = part.column; part.padding && end < tail;) {
        const size_t from = bits_find(part.padding, end, tail, true);
        end = bits_find(part.padding, from, tail, false);
        count += end - from;
        if (mask)
            memset(mask + part.start + from - part.column, 1, end - from);
    }
    return count;
}

static void write_chunk(const expander *self, chunk part, riffle_batch *batch) {
    prefetch_marks(part);
    if (batch->input_ids)
        write_inputs(self, part, batch);
    batch->label_count += (int64_t)write_labels(self, part, batch);
    if (batch->padding_mask)
        write_padding(part, batch->padding_mask);
}

/* Writes the position ids of the columns that the chunk shares with the sequence [from, end). */
static void write_positions(const expander *self, chunk part, size_t from, size_t end,
                            const riffle_batch *batch) {
    const size_t low = max_u64(from, part.column), high = min_u64(end, part.column + part.length);
    if (low < high)
        self->kernels->count_up[batch->id_type](
            id_at(batch, batch->position_ids, part.start + low - part.column), low - from,
            high - low);
}

static void write_sequences(const expander *self, const compact_rows *rows, size_t row,
                            int32_t *bounds, riffle_batch *batch) {
    for (size_t from = 0, end; from < self->format.seq_len; from = end) {
        end = sequence_end(self, rows, row, from);
        for (size_t number = 0; number < self->part.chunks && batch->position_ids; number++)
            write_positions(self, chunk_of(self, rows, row, from, end, number), from, end, batch);
        if (bounds) {
            bounds[++batch->sequence_count] = (int32_t)(row * self->format.seq_len + end);
            batch->max_seqlen = (int32_t)max_u64((uint64_t)batch->max_seqlen, end - from);
        }
    }
}

/* Without the padding that follows its tokens. One that is all padding keeps its length, as
 * Megatron's dummy sequences do, since some attention kernels fail on a length of 0. */
static size_t real_length(const expander *self, const compact_rows *rows, size_t row, size_t from,
                          size_t end) {
    const uint64_t *padding = marks_of(self, rows, row, MARKS_PADDING);
    size_t last = clamp_u64(rows->info[row].tokens, from, end);
    while (padding && last > from && bits_get(padding, last - 1))
        last--;
    return (last > from ? last : end) - from;
}

void expand_real_bounds(const expander *self, const compact_rows *rows, const int32_t *padded,
                        int32_t *real) {
    const size_t seq_len = self->format.seq_len;
    size_t count = 0;
    real[0] = 0;
    for (size_t row = 0; row < rows->count; row++)
        for (size_t from = 0, end; from < seq_len; from = end, count++) {
            end = (size_t)padded[count + 1] - row * seq_len;
            real[count + 1] = real[count] + (int32_t)real_length(self, rows, row, from, end);
        }
    /* If only the last sequence is padded, Transformer Engine 2.16 takes the batch to have no
     * padding, and then splits that sequence's real length wrongly (its issue 3331). */
    if (self->part.ranks > 0 && count > 0 && real[count - 1] == padded[count - 1])
        real[count] = padded[count];
}

bool expand_can_cut(const expander *self, const compact_rows *rows, size_t row) {
    for (size_t from = 0; self->part.ranks > 0 && from < self->format.seq_len;
         from = sequence_end(self, rows, row, from))
        if (from % (2 * (size_t)self->part.ranks) != 0)
            return false;
    return true;
}

uint64_t expand_own_columns(const expander *self, const compact_rows *rows, size_t row,
                            span columns) {
    uint64_t count = 0;
    for (size_t from = 0, end; from < self->format.seq_len; from = end) {
        end = cut_end(self, rows, row, from);
        for (size_t number = 0; number < self->part.chunks; number++) {
            const chunk part = chunk_of(self, rows, row, from, end, number);
            count += span_overlap(columns, (span){part.column, part.length}).count;
        }
    }
    return count;
}

uint64_t expand_padding(const expander *self, const compact_rows *rows) {
    uint64_t padding = 0;
    for (size_t row = 0; row < rows->count; row++)
        for (size_t from = 0, end; from < self->format.seq_len; from = end) {
            end = cut_end(self, rows, row, from);
            for (size_t number = 0; number < self->part.chunks; number++)
                padding += write_padding(chunk_of(self, rows, row, from, end, number), NULL);
        }
    return padding;
}

void expand_count(const expander *self, const compact_rows *rows, riffle_batch *batch) {
    riffle_batch counts = {0};
    expand_batch(self, rows, &counts);
    batch->label_count = counts.label_count;
    batch->row_count = counts.row_count;
}

void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch) {
    int32_t *bounds = batch->cu_seqlens_padded ? batch->cu_seqlens_padded : batch->cu_seqlens;
    batch->label_count = batch->row_count = batch->sequence_count = batch->max_seqlen = 0;
    if (bounds)
        bounds[0] = 0;
    for (size_t row = 0; row < rows->count; row++) {
        batch->row_count += rows->info[row].source >= 0;
        for (size_t from = 0, end; from < self->format.seq_len; from = end) {
            end = cut_end(self, rows, row, from);
            for (size_t number = 0; number < self->part.chunks; number++)
                write_chunk(self, chunk_of(self, rows, row, from, end, number), batch);
        }
        if (batch->position_ids || bounds)
            write_sequences(self, rows, row, bounds, batch);
        if (batch->samples)
            batch->samples[row] = rows->info[row].sample;
        if (batch->sources)
            batch->sources[row] = rows->info[row].source;
    }
    if (batch->cu_seqlens && batch->cu_seqlens_padded)
        expand_real_bounds(self, rows, bounds, batch->cu_seqlens);
}
