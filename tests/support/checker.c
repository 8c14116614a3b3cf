#include "tests/support/checker.h"

#include "cuda/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

checker checker_for(const reference_job *job, size_t limit) {
    checker self = {.job = job, .samples = calloc(limit, sizeof(reference_sample))};
    self.count = reference_stream(job, self.samples, limit);
    self.ends = self.count < limit;
    return self;
}

void checker_free(checker *self) {
    free(self->samples);
}

static void expect(checker *self, const char *what, uint64_t sample, int64_t got, int64_t wanted) {
    if (got != wanted && !self->complaint[0])
        snprintf(self->complaint, sizeof self->complaint,
                 "%s at sample %" PRIu64 " is %" PRId64 ", not %" PRId64, what, sample, got,
                 wanted);
}

static int64_t id_at(const riffle_batch *batch, const void *ids, size_t index) {
    return batch->id_type == RIFFLE_INT64 ? ((const int64_t *)ids)[index]
                                          : ((const int32_t *)ids)[index];
}

typedef struct totals {
    int64_t labels, rows, sequences, longest;
} totals;

static bool gets_column(const checker *self, const riffle_info *info, uint64_t column) {
    const uint64_t ranks = (uint64_t)info->cp_size, rank = (uint64_t)info->cp_rank;
    if (self->is_contiguous)
        return column * ranks / self->job->seq_len == rank;
    const uint64_t chunk = column * 2 * ranks / self->job->seq_len;
    return chunk == rank || chunk == 2 * ranks - 1 - rank;
}

static void check_row(checker *self, const riffle_batch *batch, const riffle_info *info, size_t row,
                      uint64_t number, totals *sum) {
    const reference_sample sample =
        number < self->count ? self->samples[number] : (reference_sample){.source = -1};
    const uint64_t length = self->job->seq_len;
    expect(self, "sample number", number, batch->samples[row], sample.count ? (int64_t)number : -1);
    expect(self, "source", number, batch->sources[row], sample.source);
    int64_t position = 0;
    for (uint64_t i = 0, at = row * length / (uint64_t)info->cp_size; i < length; i++) {
        const bool has_label = i + 1 < sample.count;
        const int64_t input =
            i < sample.count ? reference_token(sample.source, sample.first + i) : 0;
        const int64_t label =
            has_label ? (int64_t)reference_token(sample.source, sample.first + i + 1) : -100;
        if (gets_column(self, info, i)) {
            expect(self, "input", number, id_at(batch, batch->input_ids, at), input);
            expect(self, "label", number, id_at(batch, batch->labels, at), label);
            expect(self, "position id", number, id_at(batch, batch->position_ids, at), position);
            expect(self, "loss mask", number, batch->loss_mask[at++], has_label);
            sum->labels += has_label;
        }
        position++;
        if (i + 1 == length ||
            (input == REFERENCE_EOS && self->job->sources[sample.source].has_eos)) {
            expect(self, "cu_seqlens", number, batch->cu_seqlens[++sum->sequences],
                   (int64_t)(row * length + i + 1));
            sum->longest = position > sum->longest ? position : sum->longest;
            position = 0;
        }
    }
}

static void check_batch(checker *self, const riffle_batch *batch, const riffle_info *info,
                        uint64_t position) {
    const uint64_t first = reference_first_sample(self->job->seed, position, info->replica,
                                                  info->replicas, (int)info->batch);
    totals sum = {0};
    for (size_t row = 0; row < (size_t)info->batch; row++) {
        sum.rows += first + row < self->count;
        if (info->loads)
            check_row(self, batch, info, row, first + row, &sum);
    }
    if (info->loads)
        expect(self, "cu_seqlens[0]", first, batch->cu_seqlens[0], 0);
    expect(self, "label_count", first, batch->label_count, sum.labels);
    expect(self, "row_count", first, batch->row_count, sum.rows);
    expect(self, "sequence_count", first, batch->sequence_count, sum.sequences);
    expect(self, "max_seqlen", first, batch->max_seqlen, sum.longest);
}

enum { BUFFERS = 7 };

/* Each exactly as large as the header asks, and not zeroed. */
typedef struct buffers {
    size_t bytes[BUFFERS];
    void *on_host[BUFFERS], *on_gpu[BUFFERS];
} buffers;

static buffers allocate(const checker *self, const riffle_info *info) {
    const size_t rows = (size_t)info->batch, ids = rows * (size_t)info->row_len;
    const size_t id_bytes = ids * (self->id_type == RIFFLE_INT64 ? 8 : 4);
    buffers made = {{id_bytes, id_bytes, id_bytes, ids, 4 * (rows * self->job->seq_len + 1),
                     8 * rows, 4 * rows}};
    for (size_t i = 0; i < BUFFERS; i++) {
        made.on_host[i] = memset(malloc(made.bytes[i]), 0x5a, made.bytes[i]);
        if (info->gpu >= 0)
            MUST(device_allocate(made.bytes[i], &made.on_gpu[i], &problem));
    }
    return made;
}

static void point_at(riffle_batch *batch, void *const *at) {
    batch->input_ids = at[0], batch->labels = at[1], batch->position_ids = at[2],
    batch->loss_mask = at[3];
    batch->cu_seqlens = at[4], batch->samples = at[5], batch->sources = at[6];
}

static bool check_call(checker *self, riffle_loader *loader, const riffle_info *info,
                       buffers *memory) {
    const uint64_t position = riffle_position(loader),
                   next = position + (uint64_t)(info->batch * info->replicas);
    if (!self->ends && next > self->count)
        return false;
    riffle_batch batch = {
        .size = sizeof batch, .id_type = self->id_type, .label_count = 99, .row_count = 99};
    if (info->loads)
        point_at(&batch, info->gpu >= 0 ? memory->on_gpu : memory->on_host);
    for (size_t i = 0; i < BUFFERS; i++)
        memset(memory->on_host[i], 0x5a, memory->bytes[i]);
    riffle_error err;
    const riffle_status status = riffle_next(loader, &batch, &err);
    if (status > RIFFLE_END && !self->complaint[0])
        snprintf(self->complaint, sizeof self->complaint, "%s", err.message);
    expect(self, "status", position, status, position < self->count ? RIFFLE_OK : RIFFLE_END);
    for (size_t i = 0; i < BUFFERS && info->gpu >= 0; i++)
        MUST(device_fetch(memory->on_host[i], memory->on_gpu[i], memory->bytes[i], &problem));
    point_at(&batch, memory->on_host);
    if (status == RIFFLE_OK)
        check_batch(self, &batch, info, position);
    expect(self, "position", position, (int64_t)riffle_position(loader),
           (int64_t)(next < self->count ? next : self->count));
    return status == RIFFLE_OK;
}

const char *checker_follow(checker *self, riffle_loader *loader, size_t calls) {
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_get_info(loader, &info, NULL);
    self->complaint[0] = '\0';
    size_t made = 0;
    buffers memory = allocate(self, &info);
    while (made < calls && check_call(self, loader, &info, &memory))
        made++;
    for (size_t i = 0; i < BUFFERS; i++) {
        free(memory.on_host[i]);
        device_free(memory.on_gpu[i]);
    }
    if (calls > 0 && made == 0 && !self->ends && !self->complaint[0])
        return "the reference is too short to check even one call";
    return self->complaint[0] ? self->complaint : NULL;
}
