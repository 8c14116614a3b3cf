#include "cuda/tests/outputs.h"

#include "cuda/device.h"

#include <stdlib.h>

enum { BUFFERS = 9, GAP = 256, UNTOUCHED = 0x5a };

static char *untouched(size_t bytes) {
    return memset(malloc(bytes), UNTOUCHED, bytes);
}

outputs outputs_create(const harness *harness, uint32_t id_bytes, unsigned wanted, bool shifted) {
    outputs self = {.stride =
                        packet_align((size_t)harness->spec.rows * harness->spec.seq_len * 8) + GAP};
    const size_t bytes = BUFFERS * self.stride;
    char *pattern = untouched(bytes);
    MUST(device_allocate(bytes, (void **)&self.memory, &fault));
    MUST_CUDA(cudaMemcpy(self.memory, pattern, bytes, cudaMemcpyHostToDevice));
    MUST_CUDA(cudaStreamSynchronize(NULL));
    free(pattern);
    const size_t elements[BUFFERS] = {id_bytes, id_bytes, id_bytes, 1, 4, 8, 4, 1, 4};
    void *at[BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++)
        at[i] = wanted >> i & 1 ? self.memory + i * self.stride + GAP / 2 + shifted * elements[i]
                                : NULL;
    self.out =
        (expand_outputs){id_bytes, at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8]};
    return self;
}

typedef struct image {
    const char *gpu_memory;
    char *bytes;
} image;

static void put(const image *self, const void *buffer, size_t width, size_t index, int64_t value) {
    if (buffer)
        memcpy(self->bytes + ((const char *)buffer - self->gpu_memory) + index * width, &value,
               width);
}

static bool gets_column(const row_part *part, uint32_t column, uint32_t position,
                        uint32_t sequence_length) {
    if (part->ranks > 0) {
        const uint32_t chunk = position * 2 * part->ranks / sequence_length;
        return chunk == part->rank || chunk == 2 * part->ranks - 1 - part->rank;
    }
    return column - part->starts[0] < part->chunk_length ||
           (part->chunks == 2 && column - part->starts[1] < part->chunk_length);
}

/* `at` counts the ids that this rank has got. */
static void expect_sequence(const image *wanted, const expand_outputs *out, const harness *harness,
                            const fake_batch *batch, uint32_t sequence, size_t *at) {
    const uint32_t from = (uint32_t)batch->bounds[sequence],
                   length = (uint32_t)batch->bounds[sequence + 1] - from;
    const uint32_t row = from / harness->spec.seq_len;
    for (uint32_t position = 0; position < length; position++) {
        const uint32_t column = from % harness->spec.seq_len + position;
        if (!gets_column(&harness->spec.part, column, position, length))
            continue;
        const int64_t input = column < batch->info[row].tokens
                                  ? (int64_t)harness_token(harness, batch, row, column)
                                  : harness->spec.pad_id;
        const int64_t label = harness_label(harness, batch, row, column);
        put(wanted, out->input_ids, out->id_bytes, *at, input);
        put(wanted, out->labels, out->id_bytes, *at, label);
        put(wanted, out->position_ids, out->id_bytes, *at, position);
        put(wanted, out->loss_mask, 1, *at, label != -100);
        put(wanted, out->padding_mask, 1, (*at)++, harness_is_padding(harness, batch, row, column));
    }
}

void outputs_check(outputs *self, const harness *harness, uint64_t number) {
    const fake_batch *batch = harness_batch(harness, number);
    const size_t bytes = BUFFERS * self->stride;
    const image wanted = {self->memory, untouched(bytes)};
    const expand_outputs *out = &self->out;
    for (uint32_t row = 0; row < harness->spec.rows; row++) {
        put(&wanted, out->samples, 8, row, batch->info[row].sample);
        put(&wanted, out->sources, 4, row, batch->info[row].source);
    }
    size_t at = 0;
    for (uint32_t i = 0; i < batch->sequences; i++)
        expect_sequence(&wanted, out, harness, batch, i, &at);
    for (uint32_t i = 0; i <= batch->sequences; i++) {
        put(&wanted, out->cu_seqlens, 4, i,
            out->cu_seqlens_padded ? batch->real_bounds[i] : batch->bounds[i]);
        put(&wanted, out->cu_seqlens_padded, 4, i, batch->bounds[i]);
    }
    char *got = malloc(bytes);
    MUST(device_fetch(got, self->memory, bytes, &fault));
    for (size_t i = 0; i < bytes; i++)
        if (got[i] != wanted.bytes[i])
            MUST(FAIL(&fault, RIFFLE_ERR_DATA,
                      "seq_len %u, batch %lu: buffer %zu differs at byte %zd",
                      harness->spec.seq_len, number, i / self->stride, i % self->stride - GAP / 2));
    free(got);
    free(wanted.bytes);
    device_free(self->memory);
}
