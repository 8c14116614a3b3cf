/* All that one thread of the expand kernel does. This is C as well as CUDA, so that a host with no
 * GPU can run and test the very same code. */
#ifndef CUDA_EXPAND_THREAD_H
#define CUDA_EXPAND_THREAD_H

#include "cuda/expand_job.h"

#include <stdbool.h>

/* A thread takes this many neighbouring ids, or one if shapes or buffers rule out vectors. */
enum { VECTOR_LANES = 4 };

#define VECTOR_OF(type, count)                                                                     \
    struct __attribute__((aligned((count) * sizeof(type)), may_alias)) {                           \
        type lane[count]; /* NOLINT(bugprone-macro-parentheses): a type */                         \
    }
typedef VECTOR_OF(uint8_t, 4) vector_u8;
typedef VECTOR_OF(uint16_t, 4) vector_u16;
typedef VECTOR_OF(int32_t, 4) vector_i32;
typedef VECTOR_OF(int64_t, 2) vector_i64;

static inline uint32_t expand_lanes(const expand_job *job) {
    const expand_outputs *out = &job->out;
    const uintptr_t ids =
        (uintptr_t)out->input_ids | (uintptr_t)out->labels | (uintptr_t)out->position_ids;
    const uintptr_t masks = (uintptr_t)out->loss_mask | (uintptr_t)out->padding_mask;
    const bool fits = job->part.ranks == 0 && job->part.chunk_length % VECTOR_LANES == 0 &&
                      ids % sizeof(vector_i32) == 0 && masks % sizeof(vector_u8) == 0;
    return fits ? VECTOR_LANES : 1;
}

ON_BOTH uint32_t expand_row_length(const expand_job *job) {
    return job->part.chunks * job->part.chunk_length;
}

ON_BOTH uint32_t expand_thread_count(const expand_job *job, uint32_t lanes) {
    return job->shape.rows * (expand_row_length(job) / lanes);
}

/* Loads lanes + 1 tokens: the last is only a label. */
ON_BOTH void load_tokens(const char *row, uint32_t width, uint32_t column, uint32_t lanes,
                         int32_t *tokens) {
    const uint16_t *narrow = (const uint16_t *)row + column;
    const int32_t *wide = (const int32_t *)row + column;
    if (lanes == 1) {
        tokens[0] = width == 2 ? narrow[0] : wide[0];
    } else if (width == 2) {
        const vector_u16 loaded = *(const vector_u16 *)narrow;
        for (uint32_t i = 0; i < VECTOR_LANES; i++)
            tokens[i] = loaded.lane[i];
    } else {
        const vector_i32 loaded = *(const vector_i32 *)wide;
        for (uint32_t i = 0; i < VECTOR_LANES; i++)
            tokens[i] = loaded.lane[i];
    }
    tokens[lanes] = width == 2 ? narrow[lanes] : wide[lanes];
}

ON_BOTH void store_ids(void *ids, uint32_t id_bytes, uint32_t at, uint32_t lanes,
                       const int32_t *values) {
    if (lanes == 1 && id_bytes == 8) {
        ((int64_t *)ids)[at] = values[0];
    } else if (lanes == 1) {
        ((int32_t *)ids)[at] = values[0];
    } else if (id_bytes == 8) {
        const vector_i64 low = {{values[0], values[1]}}, high = {{values[2], values[3]}};
        ((vector_i64 *)ids)[at / 2] = low;
        ((vector_i64 *)ids)[at / 2 + 1] = high;
    } else {
        const vector_i32 all = {{values[0], values[1], values[2], values[3]}};
        ((vector_i32 *)ids)[at / VECTOR_LANES] = all;
    }
}

ON_BOTH void store_mask(uint8_t *mask, uint32_t at, uint32_t lanes, const vector_u8 *values) {
    if (lanes == 1)
        mask[at] = values->lane[0];
    else
        ((vector_u8 *)mask)[at / VECTOR_LANES] = *values;
}

ON_BOTH bool is_marked(const uint64_t *plane, uint32_t column) {
    return plane[column / 64] >> column % 64 & 1;
}

/* `flat_column` counts over the batch's whole rows, as the bounds do. */
ON_BOTH uint32_t find_sequence(const int32_t *bounds, uint32_t sequences, int32_t flat_column) {
    uint32_t low = 0;
    for (uint32_t high = sequences; high - low > 1;) {
        const uint32_t middle = (low + high) / 2;
        if (bounds[middle] <= flat_column)
            low = middle;
        else
            high = middle;
    }
    return low;
}

ON_BOTH uint32_t row_column(const row_part *part, uint32_t offset) {
    const uint32_t chunk = part->chunk_length;
    return offset < chunk ? part->starts[0] + offset : part->starts[1] + offset - chunk;
}

/* Where each sequence is cut: the flat column of this rank's id number `at`. A rank gets an equal
 * share of every sequence, so its share begins at the sequence's bound divided by the ranks. */
ON_BOTH uint32_t find_cut_column(const expand_job *job, const int32_t *bounds, uint32_t at) {
    const uint32_t rank = job->part.rank, ranks = job->part.ranks;
    const uint32_t sequence = find_sequence(bounds, job->sequences, (int32_t)(at * ranks));
    const uint32_t from = (uint32_t)bounds[sequence], end = (uint32_t)bounds[sequence + 1];
    const uint32_t chunk = (end - from) / ranks / 2, offset = at - from / ranks;
    return offset < chunk ? from + rank * chunk + offset : end - (rank + 2) * chunk + offset;
}

ON_BOTH void find_positions(const int32_t *bounds, uint32_t sequences, int32_t flat_column,
                            uint32_t lanes, int32_t *positions) {
    uint32_t low = find_sequence(bounds, sequences, flat_column);
    int32_t start = bounds[low], end = bounds[low + 1];
    for (uint32_t i = 0; i < lanes; i++, flat_column++) {
        if (flat_column == end) {
            start = end;
            end = bounds[++low + 1];
        }
        positions[i] = flat_column - start;
    }
}

ON_BOTH void store_bounds(const expand_job *job, const int32_t *bounds, uint32_t lanes,
                          uint32_t thread) {
    const expand_outputs *out = &job->out;
    const int32_t *real = out->cu_seqlens_padded ? bounds + job->sequences + 1 : bounds;
    for (uint32_t i = thread; i <= job->sequences; i += expand_thread_count(job, lanes)) {
        if (out->cu_seqlens)
            out->cu_seqlens[i] = real[i];
        if (out->cu_seqlens_padded)
            out->cu_seqlens_padded[i] = bounds[i];
    }
}

ON_BOTH void expand_thread(const expand_job *job, uint32_t lanes, uint32_t thread) {
    const expand_outputs *out = &job->out;
    const row_format *format = &job->shape.format;
    const int32_t *bounds = (const int32_t *)(job->packet + packet_bounds_offset(&job->shape));
    const uint32_t length = expand_row_length(job);
    const uint32_t at = thread * lanes, row = at / length, offset = at % length;
    /* `lanes` is a constant, which keeps the search out of the kernel for vectors. */
    const uint32_t column = lanes == 1 && job->part.ranks > 0
                                ? find_cut_column(job, bounds, at) - row * format->seq_len
                                : row_column(&job->part, offset);

    const row_info *info = (const row_info *)job->packet + row;
    const char *stored = job->packet + packet_row_offset(&job->shape, row);
    const uint64_t *masked =
        (const uint64_t *)(job->packet + packet_marks_offset(&job->shape, row));

    int32_t tokens[VECTOR_LANES + 1], inputs[VECTOR_LANES], labels[VECTOR_LANES],
        positions[VECTOR_LANES];
    const uint32_t count = info->tokens;
    load_tokens(stored, format->width, column, lanes, tokens);
    for (uint32_t i = 0; i < lanes; i++)
        inputs[i] = column + i < count ? tokens[i] : format->pad_id;
    if (format->labels_offset != 0)
        load_tokens(stored + format->labels_offset, format->width, column, lanes, tokens);
    for (uint32_t i = 0; i < lanes; i++) {
        const uint32_t own = column + i + format->label_shift;
        const bool counts = format->mark_words ? !is_marked(masked, own) : own < count;
        /* Constant indexes keep the tokens in registers. */
        labels[i] = !counts ? MASKED_LABEL : format->label_shift ? tokens[i + 1] : tokens[i];
    }
    if (out->input_ids)
        store_ids(out->input_ids, out->id_bytes, at, lanes, inputs);
    if (out->labels)
        store_ids(out->labels, out->id_bytes, at, lanes, labels);
    vector_u8 flags;
    if (out->loss_mask) {
        for (uint32_t i = 0; i < lanes; i++)
            flags.lane[i] = labels[i] != MASKED_LABEL;
        store_mask(out->loss_mask, at, lanes, &flags);
    }
    if (out->padding_mask) {
        for (uint32_t i = 0; i < lanes; i++)
            flags.lane[i] =
                column + i >= count ||
                (format->mark_words && is_marked(masked + format->mark_words, column + i));
        store_mask(out->padding_mask, at, lanes, &flags);
    }
    if (out->position_ids) {
        find_positions(bounds, job->sequences, (int32_t)(row * format->seq_len + column), lanes,
                       positions);
        store_ids(out->position_ids, out->id_bytes, at, lanes, positions);
    }
    if (out->cu_seqlens || out->cu_seqlens_padded)
        store_bounds(job, bounds, lanes, thread);
    if (offset == 0 && out->samples)
        out->samples[row] = info->sample;
    if (offset == 0 && out->sources)
        out->sources[row] = info->source;
}

#endif
