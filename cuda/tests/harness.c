#include "cuda/tests/harness.h"

#include "cuda/device.h"

#include <stdio.h>
#include <stdlib.h>

_Thread_local riffle_error fault;

void harness_fail(const char *file, int line, const char *problem) {
    fflush(stdout);
    fprintf(stderr, "%s:%d: FAILED: %s\n", file, line, problem);
    _Exit(1);
}

int harness_find_gpu(void) {
    int device;
    if (device_choose(DEVICE_CURRENT, &device, &fault) != RIFFLE_OK) {
        printf("SKIPPED: %s\n", fault.message);
        exit(EXIT_SKIPPED);
    }
    struct cudaDeviceProp about;
    MUST_CUDA(cudaGetDeviceProperties(&about, device));
    printf("GPU: %s\n", about.name);
    return device;
}

cudaStream_t new_stream(void) {
    cudaStream_t stream;
    MUST_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

const fake_batch *harness_batch(const harness *self, uint64_t number) {
    return &self->batches[number % self->spec.batches];
}

uint32_t harness_token(const harness *self, const fake_batch *batch, uint32_t row,
                       uint32_t column) {
    const char *tokens = batch->tokens + (size_t)row * self->shape.format.row_bytes;
    return self->spec.width == 2 ? ((const uint16_t *)tokens)[column]
                                 : ((const uint32_t *)tokens)[column];
}

int64_t harness_label(const harness *self, const fake_batch *batch, uint32_t row, uint32_t column) {
    const row_format *format = &self->shape.format;
    column += !self->spec.is_aligned;
    const bool is_masked =
        self->spec.has_marks
            ? batch->marks[row_marks_offset(format, row) + column / 64] & UINT64_C(1) << column % 64
            : column >= batch->info[row].tokens;
    column += format->labels_offset / format->width;
    return is_masked ? -100 : (int64_t)harness_token(self, batch, row, column);
}

bool harness_is_padding(const harness *self, const fake_batch *batch, uint32_t row,
                        uint32_t column) {
    const row_format *format = &self->shape.format;
    const uint64_t *plane =
        batch->marks + row_marks_offset(format, row) + mark_plane_offset(format, MARKS_PADDING);
    return column >= batch->info[row].tokens ||
           (self->spec.has_marks && plane[column / 64] & UINT64_C(1) << column % 64);
}

/* What lies past a short row's end is random too, as it is in the loader. */
static void make_row(const harness *self, fake_batch *batch, uint32_t row, unsigned *seed) {
    const uint32_t length = self->spec.seq_len;
    const int kind = self->spec.has_padding ? rand_r(seed) % 5 : 2;
    const row_info filled = {(int64_t)rand_r(seed) << 9, rand_r(seed) % 9,
                             kind == 1 ? 2 + (uint32_t)rand_r(seed) % length : length + 1};
    batch->info[row] = kind == 0 ? FILLER_ROW : filled;
    char *tokens = batch->tokens + (size_t)row * self->shape.format.row_bytes;
    for (uint32_t i = 0; i < self->shape.format.row_bytes / self->spec.width; i++) {
        const uint32_t random = (uint32_t)rand_r(seed);
        const uint32_t token = random % self->spec.document_length == 0 ? HARNESS_EOS : random;
        memcpy(tokens + (size_t)i * self->spec.width, &token, self->spec.width);
    }
    for (uint32_t i = 0; i < row_marks_offset(&self->shape.format, 1); i++)
        batch->marks[row_marks_offset(&self->shape.format, row) + i] =
            (uint64_t)rand_r(seed) << 33 | (uint64_t)rand_r(seed);
    const uint32_t multiple = self->spec.part.ranks ? 2 * self->spec.part.ranks : 1;
    for (uint32_t i = multiple - 1; i < length; i += multiple)
        if (i + 1 == length ||
            (i < batch->info[row].tokens && harness_token(self, batch, row, i) == HARNESS_EOS)) {
            batch->bounds[++batch->sequences] = (int32_t)(row * length + i + 1);
            batch->real_bounds[batch->sequences] = rand_r(seed); /* the kernel only copies it */
        }
}

static void send_round(void *context, uint64_t round) {
    const harness *self = context;
    const uint32_t slot = (uint32_t)(round % self->spec.slots);
    char *pinned;
    size_t used = 0;
    thread_state before;
    MUST(context_enter(self->context, &before, &fault));
    MUST(ring_acquire(self->ring, slot, &pinned, &fault));
    for (uint32_t call = 0; call < self->spec.calls; call++) {
        const fake_batch *batch = harness_batch(self, round * self->spec.calls + call);
        const compact_rows rows = {self->spec.rows, batch->info, batch->tokens, batch->marks, NULL};
        int32_t *bounds = packet_write_rows(&self->shape, &rows, pinned + used);
        const size_t count = batch->sequences + (size_t)1;
        memcpy(bounds, batch->bounds, count * sizeof *bounds);
        memcpy(bounds + count, batch->real_bounds, count * sizeof *bounds);
        used += packet_bytes(&self->shape, batch->sequences);
    }
    MUST(ring_send(self->ring, slot, used, &fault));
    MUST(context_leave(self->context, before, RIFFLE_OK, &fault));
}

harness *harness_create(const harness_spec *spec) {
    harness *self = calloc(1, sizeof *self);
    self->spec = *spec;
    const uint32_t plane = (uint32_t)packet_align((spec->seq_len + (size_t)1) * spec->width);
    self->shape = (packet_shape){spec->rows,
                                 {.seq_len = spec->seq_len,
                                  .width = spec->width,
                                  .row_bytes = spec->has_labels ? 2 * plane : plane,
                                  .labels_offset = spec->has_labels ? plane : 0,
                                  .mark_words = spec->has_marks ? spec->seq_len / 64 + 1 : 0,
                                  .label_shift = !spec->is_aligned,
                                  .pad_id = spec->pad_id}};
    self->batches = calloc(spec->batches, sizeof(fake_batch));
    unsigned seed = spec->seq_len;
    for (fake_batch *batch = self->batches; batch < self->batches + spec->batches; batch++) {
        batch->info = calloc(spec->rows, sizeof(row_info));
        batch->tokens = calloc(spec->rows, self->shape.format.row_bytes);
        batch->marks =
            calloc(row_marks_offset(&self->shape.format, spec->rows) + 1, sizeof(uint64_t));
        batch->bounds = calloc(spec->rows * spec->seq_len + 1, sizeof(int32_t));
        batch->real_bounds = calloc(spec->rows * spec->seq_len + 1, sizeof(int32_t));
        for (uint32_t row = 0; row < spec->rows; row++)
            make_row(self, batch, row, &seed);
    }
    ring_spec ring = {.slots = spec->slots,
                      .only_receives = spec->only_receives,
                      .slot_bytes =
                          spec->calls * packet_bytes(&self->shape, spec->rows * spec->seq_len)};
    MUST_CUDA(cudaGetDevice(&ring.device));
    MUST(context_find(&self->context, &fault));
    MUST(ring_create(&ring, &self->ring, &fault));
    if (!spec->only_receives)
        MUST(worker_start("riffle-read", send_round, self, &self->sender, &fault));
    return self;
}

void harness_destroy(harness *self) {
    if (self->sender && self->taken > 0)
        CHECK(worker_await(self->sender, (self->taken - 1) / self->spec.calls + self->spec.slots,
                           clock_now() + TEST_TIMEOUT));
    CHECK(worker_stop(self->sender));
    MUST(ring_drain(self->ring, TEST_TIMEOUT, &fault));
    ring_destroy(self->ring);
    for (fake_batch *batch = self->batches; batch < self->batches + self->spec.batches; batch++) {
        free(batch->info);
        free(batch->tokens);
        free(batch->marks);
        free(batch->bounds);
        free(batch->real_bounds);
    }
    free(self->batches);
    free(self->context);
    free(self);
}

void harness_next(harness *self, const expand_outputs *out, cudaStream_t stream) {
    const uint64_t round = self->taken / self->spec.calls;
    if (self->taken % self->spec.calls == 0 && self->sender) {
        worker_issue(self->sender, round + self->spec.slots);
        CHECK(worker_await(self->sender, round + 1, clock_now() + TEST_TIMEOUT));
        self->offset = 0;
    }
    const uint64_t start = clock_now();
    const uint32_t sequences = harness_batch(self, self->taken++)->sequences;
    const ring_delivery work = {
        .slot = (uint32_t)(round % self->spec.slots),
        .offset = self->sender ? self->offset : 0,
        .job = {.shape = self->shape, .part = self->spec.part, .sequences = sequences, .out = *out},
        .fanout = self->spec.fanout,
        .stream = stream};
    thread_state before;
    MUST(context_enter(self->context, &before, &fault));
    MUST(context_leave(self->context, before, ring_check_request(self->ring, out, stream, &fault),
                       &fault));
    MUST(context_enter(self->context, &before, &fault));
    MUST(context_leave(self->context, before, ring_deliver(self->ring, &work, &fault), &fault));
    self->offset += packet_bytes(&self->shape, sequences);
    self->deliver_time = clock_now() - start;
}
