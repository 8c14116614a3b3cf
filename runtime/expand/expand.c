#include "runtime/expand/expand.h"

#include "base/arithmetic.h"

#include <stdbool.h>
#include <string.h>

enum { PAD_ID = 0 };

typedef struct row {
    const char *tokens;
    size_t start;          /* in the batch's buffers, in ids */
    size_t inputs, labels; /* that are not padding */
} row;

static void *id_at(const riffle_batch *batch, void *ids, size_t index) {
    return (char *)ids + index * (batch->id_type == RIFFLE_INT64 ? 8 : 4);
}

static void write_ids(const expander *self, const riffle_batch *batch, void *ids,
                      const char *tokens, size_t count, int32_t padding) {
    self->kernels->widen[compact_index(self->width)][batch->id_type](ids, tokens, count);
    for (size_t i = count; i < self->seq_len; i++) {
        if (batch->id_type == RIFFLE_INT64)
            ((int64_t *)ids)[i] = padding;
        else
            ((int32_t *)ids)[i] = padding;
    }
}

/* A sequence ends with an `eos` or with the row. Padding is never an `eos`, whatever its id. */
static size_t sequence_end(const expander *self, const row *current, size_t from, uint64_t eos) {
    if (eos >> (8 * self->width) != 0 || from >= current->inputs)
        return self->seq_len;
    const size_t found =
        from + self->kernels->find[compact_index(self->width)](
                   current->tokens + from * self->width, current->inputs - from, (uint32_t)eos);
    return found < current->inputs ? found + 1 : self->seq_len;
}

static void write_sequences(const expander *self, const row *current, uint64_t eos,
                            riffle_batch *batch) {
    for (size_t from = 0, end; from < self->seq_len; from = end) {
        end = sequence_end(self, current, from, eos);
        if (batch->position_ids)
            self->kernels->count_up[batch->id_type](
                id_at(batch, batch->position_ids, current->start + from), end - from);
        if (batch->cu_seqlens) {
            batch->cu_seqlens[++batch->sequence_count] = (int32_t)(current->start + end);
            batch->max_seqlen = (int32_t)max_u64((uint64_t)batch->max_seqlen, end - from);
        }
    }
}

static void expand_row(const expander *self, const compact_rows *rows, size_t index,
                       riffle_batch *batch) {
    const row_info *info = &rows->info[index];
    const bool is_filler = info->source < 0;
    const row current = {.tokens = rows->tokens + index * rows->row_bytes,
                         .start = index * self->seq_len,
                         .inputs = min_u64(info->tokens, self->seq_len),
                         .labels = is_filler ? 0 : info->tokens - 1};
    write_ids(self, batch, id_at(batch, batch->input_ids, current.start), current.tokens,
              current.inputs, PAD_ID);
    if (batch->labels)
        write_ids(self, batch, id_at(batch, batch->labels, current.start),
                  current.tokens + self->width, current.labels, RIFFLE_IGNORE_LABEL);
    if (batch->loss_mask) {
        memset(batch->loss_mask + current.start, 1, current.labels);
        memset(batch->loss_mask + current.start + current.labels, 0,
               self->seq_len - current.labels);
    }
    if (batch->position_ids || batch->cu_seqlens)
        write_sequences(self, &current, is_filler ? UINT64_MAX : self->eos[info->source], batch);
    if (batch->samples)
        batch->samples[index] = info->sample;
    if (batch->sources)
        batch->sources[index] = info->source;
    batch->label_count += (int64_t)current.labels;
    batch->row_count += !is_filler;
}

void expand_batch(const expander *self, const compact_rows *rows, riffle_batch *batch) {
    batch->label_count = 0;
    batch->row_count = batch->sequence_count = batch->max_seqlen = 0;
    if (batch->cu_seqlens)
        batch->cu_seqlens[0] = 0;
    for (size_t index = 0; index < rows->count; index++)
        expand_row(self, rows, index, batch);
}
