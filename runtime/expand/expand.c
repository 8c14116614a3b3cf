#include "runtime/expand/expand.h"

#include "base/arithmetic.h"

#include <string.h>

_Static_assert(MASKED_LABEL == RIFFLE_IGNORE_LABEL, "the GPU writes the same");

/* One of this rank's chunks of a row. */
typedef struct chunk {
    size_t column, length;
    size_t start;          /* in the batch's buffers, in ids */
    size_t inputs, labels; /* that are not padding */
} chunk;

static chunk chunk_of(const expander *self, const compact_rows *rows, size_t row, size_t number) {
    const size_t column = self->part.starts[number], length = self->part.chunk_length;
    const size_t from_here = max_u64(rows->info[row].tokens, column) - column;
    return (chunk){.column = column,
                   .length = length,
                   .start = (row * self->part.chunks + number) * length,
                   .inputs = min_u64(from_here, length),
                   .labels = min_u64(max_u64(from_here, 1) - 1, length)};
}

static void *id_at(const riffle_batch *batch, void *ids, size_t index) {
    return (char *)ids + index * (batch->id_type == RIFFLE_INT64 ? 8 : 4);
}

static void write_ids(const expander *self, const riffle_batch *batch, void *ids,
                      const char *tokens, size_t count, int32_t padding) {
    self->kernels->widen[compact_index(self->width)][batch->id_type](ids, tokens, count);
    for (size_t i = count; i < self->part.chunk_length; i++) {
        if (batch->id_type == RIFFLE_INT64)
            ((int64_t *)ids)[i] = padding;
        else
            ((int32_t *)ids)[i] = padding;
    }
}

static void write_chunk(const expander *self, const char *row_tokens, chunk part,
                        const riffle_batch *batch) {
    const char *tokens = row_tokens + part.column * self->width;
    if (batch->input_ids)
        write_ids(self, batch, id_at(batch, batch->input_ids, part.start), tokens, part.inputs,
                  PAD_ID);
    if (batch->labels)
        write_ids(self, batch, id_at(batch, batch->labels, part.start), tokens + self->width,
                  part.labels, MASKED_LABEL);
    if (batch->loss_mask) {
        memset(batch->loss_mask + part.start, 1, part.labels);
        memset(batch->loss_mask + part.start + part.labels, 0, part.length - part.labels);
    }
}

/* A sequence ends with an `eos` or with the row. Padding is never an `eos`, whatever its id. */
static size_t sequence_end(const expander *self, const row_info *info, const char *tokens,
                           size_t from) {
    const size_t inputs = min_u64(info->tokens, self->seq_len);
    if (from >= inputs || self->eos[info->source] >> (8 * self->width) != 0)
        return self->seq_len;
    const size_t found =
        from + self->kernels->find[compact_index(self->width)](
                   tokens + from * self->width, inputs - from, (uint32_t)self->eos[info->source]);
    return found < inputs ? found + 1 : self->seq_len;
}

/* For the columns that the chunk shares with the sequence [from, end). */
static void write_positions(const expander *self, chunk part, size_t from, size_t end,
                            const riffle_batch *batch) {
    const size_t low = max_u64(from, part.column), high = min_u64(end, part.column + part.length);
    if (low < high)
        self->kernels->count_up[batch->id_type](
            id_at(batch, batch->position_ids, part.start + low - part.column), low - from,
            high - low);
}

static void write_sequences(const expander *self, const compact_rows *rows, size_t row,
                            riffle_batch *batch) {
    for (size_t from = 0, end; from < self->seq_len; from = end) {
        end = sequence_end(self, &rows->info[row], rows->tokens + row * rows->row_bytes, from);
        for (size_t number = 0; number < self->part.chunks && batch->position_ids; number++)
            write_positions(self, chunk_of(self, rows, row, number), from, end, batch);
        if (batch->cu_seqlens) {
            batch->cu_seqlens[++batch->sequence_count] = (int32_t)(row * self->seq_len + end);
            batch->max_seqlen = (int32_t)max_u64((uint64_t)batch->max_seqlen, end - from);
        }
    }
}

void expand_count(const expander *self, const compact_rows *rows, riffle_batch *batch) {
    batch->label_count = batch->row_count = 0;
    for (size_t row = 0; row < rows->count; row++) {
        batch->row_count += rows->info[row].source >= 0;
        for (size_t number = 0; number < self->part.chunks; number++)
            batch->label_count += (int64_t)chunk_of(self, rows, row, number).labels;
    }
}

void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch) {
    expand_count(self, rows, batch);
    batch->sequence_count = batch->max_seqlen = 0;
    if (batch->cu_seqlens)
        batch->cu_seqlens[0] = 0;
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t number = 0; number < self->part.chunks; number++)
            write_chunk(self, rows->tokens + row * rows->row_bytes,
                        chunk_of(self, rows, row, number), batch);
        if (batch->position_ids || batch->cu_seqlens)
            write_sequences(self, rows, row, batch);
        if (batch->samples)
            batch->samples[row] = rows->info[row].sample;
        if (batch->sources)
            batch->sources[row] = rows->info[row].source;
    }
}
