#include "tests/support/checker.h"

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

static void check_row(checker *self, const riffle_batch *batch, size_t row, uint64_t number,
                      totals *sum) {
    const reference_sample sample =
        number < self->count ? self->samples[number] : (reference_sample){.source = -1};
    const uint64_t length = self->job->seq_len;
    expect(self, "sample number", number, batch->samples[row], sample.count ? (int64_t)number : -1);
    expect(self, "source", number, batch->sources[row], sample.source);
    sum->rows += sample.count > 0;
    int64_t position = 0;
    for (uint64_t i = 0; i < length; i++) {
        const size_t at = row * length + i;
        const bool has_label = i + 1 < sample.count;
        const int64_t input =
            i < sample.count ? reference_token(sample.source, sample.first + i) : 0;
        const int64_t label =
            has_label ? (int64_t)reference_token(sample.source, sample.first + i + 1) : -100;
        expect(self, "input", number, id_at(batch, batch->input_ids, at), input);
        expect(self, "label", number, id_at(batch, batch->labels, at), label);
        expect(self, "position id", number, id_at(batch, batch->position_ids, at), position++);
        expect(self, "loss mask", number, batch->loss_mask[at], has_label);
        sum->labels += has_label;
        if (i + 1 == length ||
            (input == REFERENCE_EOS && self->job->sources[sample.source].has_eos)) {
            expect(self, "cu_seqlens", number, batch->cu_seqlens[++sum->sequences],
                   (int64_t)(at + 1));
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
    for (size_t row = 0; row < (size_t)info->batch; row++)
        check_row(self, batch, row, first + row, &sum);
    expect(self, "cu_seqlens[0]", first, batch->cu_seqlens[0], 0);
    expect(self, "label_count", first, batch->label_count, sum.labels);
    expect(self, "row_count", first, batch->row_count, sum.rows);
    expect(self, "sequence_count", first, batch->sequence_count, sum.sequences);
    expect(self, "max_seqlen", first, batch->max_seqlen, sum.longest);
}

/* Exactly as large as the header asks, and not zeroed. */
static void *dirty(size_t bytes) {
    return memset(malloc(bytes), 0x5a, bytes);
}

static bool check_call(checker *self, riffle_loader *loader, const riffle_info *info) {
    const size_t rows = (size_t)info->batch, ids = rows * self->job->seq_len;
    const size_t id_bytes = ids * (self->id_type == RIFFLE_INT64 ? 8 : 4);
    const uint64_t position = riffle_position(loader),
                   next = position + rows * (size_t)info->replicas;
    if (!self->ends && next > self->count)
        return false;
    riffle_batch batch = {.size = sizeof batch,
                          .id_type = self->id_type,
                          .input_ids = dirty(id_bytes),
                          .labels = dirty(id_bytes),
                          .position_ids = dirty(id_bytes),
                          .loss_mask = dirty(ids),
                          .cu_seqlens = dirty(4 * (ids + 1)),
                          .samples = dirty(8 * rows),
                          .sources = dirty(4 * rows)};
    riffle_error err;
    const riffle_status status = riffle_next(loader, &batch, &err);
    if (status > RIFFLE_END && !self->complaint[0])
        snprintf(self->complaint, sizeof self->complaint, "%s", err.message);
    expect(self, "status", position, status, position < self->count ? RIFFLE_OK : RIFFLE_END);
    if (status == RIFFLE_OK)
        check_batch(self, &batch, info, position);
    expect(self, "position", position, (int64_t)riffle_position(loader),
           (int64_t)(next < self->count ? next : self->count));
    void *buffers[] = {batch.input_ids,  batch.labels,  batch.position_ids, batch.loss_mask,
                       batch.cu_seqlens, batch.samples, batch.sources};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        free(buffers[i]);
    return status == RIFFLE_OK;
}

const char *checker_follow(checker *self, riffle_loader *loader, size_t calls) {
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_get_info(loader, &info, NULL);
    self->complaint[0] = '\0';
    size_t made = 0;
    while (made < calls && check_call(self, loader, &info))
        made++;
    if (calls > 0 && made == 0 && !self->ends && !self->complaint[0])
        return "the reference is too short to check even one call";
    return self->complaint[0] ? self->complaint : NULL;
}
