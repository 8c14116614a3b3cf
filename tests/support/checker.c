#include "tests/support/checker.h"

#include "cuda/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

checker checker_with_events(const reference_job *job, const reference_events *events,
                            size_t limit) {
    checker self = {.job = job, .events = events};
    self.samples = reference_stream(job, events, limit, &self.count, &self.ends_in_error);
    self.ends = self.count < limit;
    return self;
}

checker checker_for(const reference_job *job, size_t limit) {
    return checker_with_events(job, NULL, limit);
}

void checker_free(checker *self) {
    reference_free(self->samples, self->count);
}

bool checker_is_skipped(const checker *self, uint64_t sample) {
    for (size_t i = 0; self->events && i < self->events->count; i++)
        if (sample - self->events->items[i].skip_first < self->events->items[i].skip_count)
            return true;
    return false;
}

/* The number of the sample that comes `count` after `position`, not counting skipped ones. */
static uint64_t dealt_after(const checker *self, uint64_t position, uint64_t count) {
    while (checker_is_skipped(self, position) || count-- > 0)
        position++;
    return position;
}

int64_t checker_input(const checker *self, const reference_cell *cells, uint64_t column) {
    return cells && cells[column].is_input && !cells[column].is_excluded
               ? cells[column].input
               : (int64_t)self->job->pad_id;
}

int64_t checker_label(const checker *self, const reference_cell *cells, uint64_t column) {
    column += !self->job->is_aligned;
    return cells && cells[column].is_label ? cells[column].label : -100;
}

void checker_expect(checker *self, const char *what, uint64_t sample, int64_t got, int64_t wanted) {
    if (got != wanted && !self->mismatch[0])
        snprintf(self->mismatch, sizeof self->mismatch,
                 "%s at sample %" PRIu64 " is %" PRId64 ", not %" PRId64, what, sample, got,
                 wanted);
}

static int64_t id_at(const riffle_batch *batch, const void *ids, size_t index) {
    return batch->id_type == RIFFLE_INT64 ? ((const int64_t *)ids)[index]
                                          : ((const int32_t *)ids)[index];
}

typedef struct totals {
    int64_t labels, rows, sequences, longest;
    int64_t ids;  /* that this rank got */
    int64_t real; /* the sequences' lengths without their padding */
} totals;

static bool cuts_sequences(const checker *self, const riffle_info *info) {
    return self->split == SPLIT_DOCUMENTS && info->cp_size > 1;
}

/* Of `length` columns that are cut as one. */
static bool gets_column(const checker *self, const riffle_info *info, uint64_t column,
                        uint64_t length) {
    const uint64_t ranks = (uint64_t)info->cp_size, rank = (uint64_t)info->cp_rank;
    if (self->split == SPLIT_CONTIGUOUS)
        return column * ranks / length == rank;
    const uint64_t chunk = column * 2 * ranks / length;
    return chunk == rank || chunk == 2 * ranks - 1 - rank;
}

/* A model that shifts labels itself does so within each chunk of a row. */
static bool is_scored(const checker *self, const riffle_info *info, uint64_t column) {
    const int chunks = info->cp_size > 1 && self->split != SPLIT_CONTIGUOUS ? 2 : 1;
    return !self->job->is_aligned || column % (uint64_t)(info->row_len / chunks) != 0;
}

/* Turns the loader's number of a source into the reference's, which also counts the sources that
 * the job's settings leave out. */
static int reference_number(const checker *self, riffle_loader *loader, int32_t source) {
    riffle_source_info about = RIFFLE_SOURCE_INFO_INIT;
    if (riffle_get_source(loader, source, &about, NULL) != RIFFLE_OK)
        return source;
    int s = 0;
    while (strcmp(self->job->sources[s].name, about.name) != 0)
        s++;
    return s;
}

static bool is_padding(const reference_cell *cells, uint64_t column) {
    return !cells || !cells[column].is_input || cells[column].is_excluded;
}

static void check_bounds(checker *self, const riffle_batch *batch, const riffle_info *info,
                         uint64_t number, int64_t length, int64_t real, int64_t end, totals *sum) {
    const bool alone_may_be_padded =
        end == info->batch * info->seq_len && sum->real == end - length;
    sum->real += real == 0 || (cuts_sequences(self, info) && alone_may_be_padded) ? length : real;
    sum->longest = length > sum->longest ? length : sum->longest;
    checker_expect(self, "cu_seqlens", number, batch->cu_seqlens[++sum->sequences],
                   batch->cu_seqlens_padded ? sum->real : end);
    if (batch->cu_seqlens_padded)
        checker_expect(self, "cu_seqlens_padded", number, batch->cu_seqlens_padded[sum->sequences],
                       end);
}

static void check_row(checker *self, const riffle_batch *batch, const riffle_info *info, size_t row,
                      uint64_t number, totals *sum) {
    const reference_cell *cells = number < self->count ? self->samples[number].cells : NULL;
    const uint64_t length = (uint64_t)info->seq_len;
    checker_expect(self, "sample number", number, batch->samples[row],
                   cells ? (int64_t)number : -1);
    for (uint64_t from = 0, end; from < length; from = end) {
        for (end = from + 1; end < length && !(cells && cells[end].begins_sequence);)
            end++;
        uint64_t real = 0;
        for (uint64_t i = from; i < end; i++) {
            real = is_padding(cells, i) ? real : i + 1 - from;
            if (!(cuts_sequences(self, info) ? gets_column(self, info, i - from, end - from)
                                             : gets_column(self, info, i, length)))
                continue;
            const size_t at = (size_t)sum->ids++;
            const int64_t input = checker_input(self, cells, i),
                          label = checker_label(self, cells, i);
            checker_expect(self, "input", number, id_at(batch, batch->input_ids, at), input);
            checker_expect(self, "label", number, id_at(batch, batch->labels, at), label);
            checker_expect(self, "position id", number, id_at(batch, batch->position_ids, at),
                           (int64_t)(i - from));
            checker_expect(self, "loss mask", number, batch->loss_mask[at], label != -100);
            checker_expect(self, "padding mask", number, batch->padding_mask[at],
                           is_padding(cells, i));
            sum->labels += label != -100 && is_scored(self, info, i);
        }
        check_bounds(self, batch, info, number, (int64_t)(end - from), (int64_t)real,
                     (int64_t)(row * length + end), sum);
    }
}

static void check_batch(checker *self, riffle_loader *loader, const riffle_batch *batch,
                        const riffle_info *info, uint64_t first) {
    const uint64_t offset =
        reference_offset(self->job->seed, first, info->replica, info->replicas, (int)info->batch);
    totals sum = {0};
    for (size_t row = 0; row < (size_t)info->batch; row++) {
        const uint64_t number = dealt_after(self, first, offset + row);
        sum.rows += number < self->count;
        if (!info->loads)
            continue;
        checker_expect(self, "source", number, reference_number(self, loader, batch->sources[row]),
                       number < self->count ? self->samples[number].source : -1);
        check_row(self, batch, info, row, number, &sum);
    }
    if (info->loads)
        checker_expect(self, "cu_seqlens[0]", first, batch->cu_seqlens[0], 0);
    if (info->loads && batch->cu_seqlens_padded)
        checker_expect(self, "cu_seqlens_padded[0]", first, batch->cu_seqlens_padded[0], 0);
    checker_expect(self, "label_count", first, batch->label_count, sum.labels);
    checker_expect(self, "row_count", first, batch->row_count, sum.rows);
    checker_expect(self, "sequence_count", first, batch->sequence_count, sum.sequences);
    checker_expect(self, "max_seqlen", first, batch->max_seqlen, sum.longest);
}

enum { BUFFERS = 9 };

/* Each buffer is exactly as large as riffle.h asks, so that a sanitizer sees an overrun. It is
 * filled with junk, so that a value which was never written shows. */
typedef struct buffers {
    size_t bytes[BUFFERS];
    void *on_host[BUFFERS], *on_gpu[BUFFERS];
} buffers;

static buffers allocate(const checker *self, const riffle_info *info) {
    const size_t rows = (size_t)info->batch, ids = rows * (size_t)info->row_len;
    const size_t id_bytes = ids * (self->id_type == RIFFLE_INT64 ? 8 : 4);
    const size_t bounds_bytes = 4 * (rows * (size_t)info->seq_len + 1);
    buffers made = {
        {id_bytes, id_bytes, id_bytes, ids, bounds_bytes, 8 * rows, 4 * rows, ids, bounds_bytes}};
    for (size_t i = 0; i < BUFFERS; i++) {
        made.on_host[i] = memset(malloc(made.bytes[i]), 0x5a, made.bytes[i]);
        if (info->gpu >= 0)
            MUST(device_allocate(made.bytes[i], &made.on_gpu[i], &problem));
    }
    return made;
}

static void point_at(riffle_batch *batch, void *const *at, bool wants_padded) {
    batch->input_ids = at[0], batch->labels = at[1], batch->position_ids = at[2],
    batch->loss_mask = at[3];
    batch->cu_seqlens = at[4], batch->samples = at[5], batch->sources = at[6];
    batch->padding_mask = at[7], batch->cu_seqlens_padded = wants_padded ? at[8] : NULL;
}

static bool meets_another_length(const checker *self, const riffle_info *info, uint64_t position) {
    const uint64_t next = dealt_after(self, position, (uint64_t)(info->batch * info->replicas));
    for (; position < next && position <= self->count; position++)
        if (self->samples[position].seq_len != (uint64_t)info->seq_len)
            return true;
    return false;
}

static bool check_call(checker *self, riffle_loader *loader, const riffle_info *info,
                       buffers *memory) {
    const uint64_t position = riffle_position(loader),
                   next = dealt_after(self, position, (uint64_t)(info->batch * info->replicas));
    if (!self->ends && next > self->count)
        return false;
    riffle_batch batch = {
        .size = sizeof batch, .id_type = self->id_type, .label_count = 99, .row_count = 99};
    /* It changes what cu_seqlens means, so every other call asks for it. */
    const bool wants_padded = self->calls++ % 2;
    if (info->loads)
        point_at(&batch, info->gpu >= 0 ? memory->on_gpu : memory->on_host, wants_padded);
    for (size_t i = 0; i < BUFFERS; i++)
        memset(memory->on_host[i], 0x5a, memory->bytes[i]);
    riffle_error err;
    const riffle_status status = riffle_next(loader, &batch, &err);
    const riffle_status stop = self->ends_in_error ? RIFFLE_ERR_EXHAUSTED : RIFFLE_END;
    if (status != RIFFLE_OK && status != stop && !self->mismatch[0])
        snprintf(self->mismatch, sizeof self->mismatch, "%s", err.message);
    checker_expect(self, "status", position, status,
                   dealt_after(self, position, 0) < self->count ? RIFFLE_OK : stop);
    for (size_t i = 0; i < BUFFERS && info->gpu >= 0; i++)
        MUST(device_fetch(memory->on_host[i], memory->on_gpu[i], memory->bytes[i], &problem));
    point_at(&batch, memory->on_host, wants_padded);
    if (status == RIFFLE_OK)
        check_batch(self, loader, &batch, info, position);
    checker_expect(self, "position", position, (int64_t)riffle_position(loader),
                   (int64_t)(next < self->count ? next : self->count));
    return status == RIFFLE_OK;
}

const char *checker_follow(checker *self, riffle_loader *loader, size_t calls) {
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_get_info(loader, &info, NULL);
    self->mismatch[0] = '\0';
    size_t made = 0;
    buffers memory = allocate(self, &info);
    for (; made < calls; made++) {
        if (meets_another_length(self, &info, riffle_position(loader)))
            calls = made;
        if (made == calls || !check_call(self, loader, &info, &memory))
            break;
    }
    for (size_t i = 0; i < BUFFERS; i++) {
        free(memory.on_host[i]);
        device_free(memory.on_gpu[i]);
    }
    if (calls > 0 && made == 0 && !self->ends && !self->mismatch[0])
        return "the reference is too short to check even one call";
    return self->mismatch[0] ? self->mismatch : NULL;
}

const char *checker_counts(checker *self, riffle_loader *loader) {
    const uint64_t position = riffle_position(loader);
    struct {
        bool is_listed;
        int64_t samples, tokens;
    } told[REFERENCE_SOURCES_MAX] = {0}, given[REFERENCE_SOURCES_MAX] = {0};
    for (const reference_sample *sample = self->samples; sample < self->samples + position;
         sample++) {
        given[sample->source].samples++;
        given[sample->source].tokens += (int64_t)sample->seq_len;
    }
    /* A replay lists a source once for each way in which the run has read it. */
    riffle_source_info about = RIFFLE_SOURCE_INFO_INIT;
    for (int32_t s = 0; riffle_get_source(loader, s, &about, NULL) == RIFFLE_OK; s++) {
        const int number = reference_number(self, loader, s);
        told[number].is_listed = true;
        told[number].samples += (int64_t)about.samples_given;
        told[number].tokens += (int64_t)about.tokens_given;
    }
    self->mismatch[0] = '\0';
    for (int s = 0; s < REFERENCE_SOURCES_MAX; s++)
        if (told[s].is_listed) {
            checker_expect(self, "samples_given", position, told[s].samples, given[s].samples);
            checker_expect(self, "tokens_given", position, told[s].tokens, given[s].tokens);
        }
    return self->mismatch[0] ? self->mismatch : NULL;
}
