#include "io/read/verify.h"

#include "base/arithmetic.h"
#include "base/bits.h"
#include "base/span.h"
#include "io/checks/corpus_notices.h"
#include "io/formats/native.h"

#include <stdlib.h>

/* A run of zeros is long if it fills a page, which is the least that storage loses. Rows may be
 * padded with zeros, so there it must also be longer than a row, up to a limit. */
#define LONG_BYTES (4 * KIB)
#define LONG_BYTES_MAX MIB

/* Zeros at the edge of a range may be the end of a long run, and only another read can tell. Where
 * id 0 is common, that would double the reads, so only one range in RANGES_PER_REREAD gets one. */
enum { RANGES_PER_REREAD = 256, REREADS_SAVED_MAX = 32 };

struct read_verifier {
    const corpus *corpus;
    file_pool *pool;
    uint64_t credit; /* ranges checked, less RANGES_PER_REREAD for each reread */
    /* By file, once needed: a bit for each part of each block that was checked. */
    uint64_t **checked;
    void *buffer; /* holds one block of any part */
};

/* One part of one file. */
typedef struct target {
    size_t file;
    file_part part;
    unsigned width;
    uint64_t tokens, long_run; /* in values */
    bool has_checksums;
} target;

riffle_status read_verifier_create(const corpus *corpus, file_pool *pool, read_verifier **out,
                                   riffle_error *err) {
    read_verifier *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    *self = (read_verifier){.corpus = corpus,
                            .pool = pool,
                            .credit = (uint64_t)RANGES_PER_REREAD * REREADS_SAVED_MAX,
                            .buffer = malloc(NATIVE_BLOCK_TOKENS * sizeof(uint64_t))};
    return self->buffer ? RIFFLE_OK : FAIL_MEMORY(err);
}

void read_verifier_destroy(read_verifier *self) {
    if (!self)
        return;
    for (size_t i = 0; self->checked && i < self->corpus->files.count; i++)
        free(self->checked[i]);
    free(self->checked);
    free(self->buffer);
    free(self);
}

static riffle_status read_again(read_verifier *self, size_t file, file_part part, token_range range,
                                riffle_error *err) {
    return file_pool_read(
        self->pool, &(range_request){.file = file, .part = part, .ranges = &range, .count = 1},
        err);
}

riffle_status verify_block(read_verifier *self, size_t file, file_part part, uint64_t block,
                           riffle_error *err) {
    const token_file *entry = &self->corpus->files.items[file];
    if (!kind_has_checksums(entry->kind, part))
        return RIFFLE_END;
    const uint64_t length = token_file_length(entry, part);
    const token_range range = {block * NATIVE_BLOCK_TOKENS, native_block_length(length, block),
                               self->buffer};
    uint64_t stored;
    TRY(native_read_checksums(entry->path, part, length, &(token_range){block, 1, &stored}, err));
    TRY(read_again(self, file, part, range, err));
    return native_check_block(entry->path, part, &range, entry->kind->arrays[part].encoding.width,
                              stored, err);
}

static bool is_zero(const token_range *range, unsigned width, uint64_t i) {
    return encoding_load(range->stored, i, width, false) == 0;
}

/* The run of zeros that includes or ends at index `at` of the range. */
static span run_around(const token_range *range, unsigned width, uint64_t at) {
    uint64_t first = at, end = at;
    while (first > 0 && is_zero(range, width, first - 1))
        first--;
    while (end < range->count && is_zero(range, width, end))
        end++;
    return (span){first, end - first};
}

static riffle_status check_blocks(read_verifier *self, const target *at, span run,
                                  riffle_error *err) {
    if (!self->checked &&
        !(self->checked = calloc(self->corpus->files.count, sizeof *self->checked)))
        return FAIL_MEMORY(err);
    uint64_t **checked = &self->checked[at->file];
    const uint64_t words = ceil_div(native_block_count(at->tokens) * PART_INDEX, 64);
    if (!*checked && !(*checked = calloc(words, sizeof **checked)))
        return FAIL_MEMORY(err);
    for (uint64_t block = run.first / NATIVE_BLOCK_TOKENS;
         block < native_block_count(span_end(run)); block++) {
        if (bits_get(*checked, block * PART_INDEX + at->part))
            continue;
        const riffle_status status = verify_block(self, at->file, at->part, block, err);
        if (status != RIFFLE_OK && status != RIFFLE_END)
            return status;
        if (status == RIFFLE_END && at->part == PART_TOKENS)
            corpus_note_zeros(self->corpus, at->file, run.first);
        bits_set(*checked, block * PART_INDEX + at->part);
    }
    return RIFFLE_OK;
}

/* Reads on both sides of a short run, to see whether it is part of a long one. */
static riffle_status read_around(read_verifier *self, const target *at, span run, bool *is_long,
                                 riffle_error *err) {
    const uint64_t first = run.first - min_u64(run.first, at->long_run);
    const token_range around = {first, min_u64(span_end(run) + at->long_run, at->tokens) - first,
                                self->buffer};
    const riffle_status status = read_again(self, at->file, at->part, around, err);
    if (status != RIFFLE_OK) /* a lost chunk nearby is an error only if the stream needs it */
        return status == RIFFLE_ERR_DATA ? RIFFLE_OK : status;
    *is_long = run_around(&around, at->width, run.first - first).count >= at->long_run;
    return RIFFLE_OK;
}

static bool may_reread(read_verifier *self) {
    if (self->credit < RANGES_PER_REREAD)
        return false;
    self->credit -= RANGES_PER_REREAD;
    return true;
}

/* Decides whether a run of zeros is long, and acts on it. `run` is relative to the range. */
static riffle_status check_run(read_verifier *self, const target *at, const token_range *range,
                               span run, riffle_error *err) {
    const span in_file = {range->first + run.first, run.count};
    const bool fills_range = run.count == range->count;
    const bool is_at_edge = run.first == 0 || span_end(run) == range->count;
    /* Masks have short runs of zeros everywhere, so their edges are not read again. */
    const bool is_mask = at->part != PART_TOKENS;
    bool is_long = run.count >= at->long_run || (is_mask && fills_range);
    if (!is_long && !is_mask && is_at_edge && (fills_range || may_reread(self)))
        TRY(read_around(self, at, in_file, &is_long, err));
    if (is_long && at->has_checksums)
        return check_blocks(self, at, in_file, err);
    if (is_long)
        corpus_note_zeros(self->corpus, at->file, in_file.first);
    return RIFFLE_OK;
}

/* Tests one value in every `long_run`, which no long run can fall between. */
static riffle_status check_range(read_verifier *self, const target *at, const token_range *range,
                                 riffle_error *err) {
    const uint64_t last = range->count - 1;
    for (uint64_t i = 0;; i = min_u64(i + at->long_run, last)) {
        if (is_zero(range, at->width, i)) {
            const span run = run_around(range, at->width, i);
            TRY(check_run(self, at, range, run, err));
            i = span_end(run) - 1;
        }
        if (i == last)
            return RIFFLE_OK;
    }
}

static riffle_status check_zero_runs(read_verifier *self, const range_request *request,
                                     riffle_error *err) {
    const token_file *entry = &self->corpus->files.items[request->file];
    const file_part part = request->part;
    const file_kind *kind = entry->kind;
    const bool has_checksums = kind_has_checksums(kind, part);
    /* Without checksums, only tokens are checked, and only until a file has had its notice.
     * Compressed chunks need no check, since one that was zeroed fails to inflate. */
    if (!has_checksums && (part != PART_TOKENS || entry->zeros_at != 0 ||
                           kind->storage == STORAGE_COMPRESSED || kind->has_ragged_rows))
        return RIFFLE_OK;
    const unsigned width = kind->arrays[part].encoding.width;
    const uint64_t long_run =
        clamp_u64(kind->row_tokens + 1, LONG_BYTES / width, LONG_BYTES_MAX / width);
    const target at = {request->file, part, width, entry->tokens, long_run, has_checksums};
    self->credit =
        min_u64(self->credit + request->count, (uint64_t)RANGES_PER_REREAD * REREADS_SAVED_MAX);
    for (const token_range *range = request->ranges; range < request->ranges + request->count;
         range++)
        if (range->count > 0)
            TRY(check_range(self, &at, range, err));
    return RIFFLE_OK;
}

/* Open MPI reports a failed read as a short one, and HDF5 then fills the rest with zeros and
 * reports success. So if the last ranges end in zeros, those are read again with pread. */
static riffle_status reread_zero_tail(read_verifier *self, const range_request *request,
                                      riffle_error *err) {
    const unsigned width = self->corpus->files.items[request->file].kind->encoding.width;
    size_t first = request->count;
    span zeros = {0};
    while (first > 0 && zeros.first == 0) {
        const token_range *range = &request->ranges[--first];
        zeros = run_around(range, width, range->count);
    }
    const token_range *partly = &request->ranges[first];
    const token_range tail = {partly->first + zeros.first, zeros.count,
                              (char *)partly->stored + zeros.first * width};
    if (tail.count > 0)
        TRY(read_again(self, request->file, PART_TOKENS, tail, err));
    const range_request rest = {
        .file = request->file, .ranges = partly + 1, .count = request->count - first - 1};
    return rest.count > 0 ? file_pool_read(self->pool, &rest, err) : RIFFLE_OK;
}

riffle_status verify_request(read_verifier *self, const range_request *request, riffle_error *err) {
    if (request->count == 0)
        return RIFFLE_OK;
    /* The pool has checked that the files of its own reads are unchanged, but MPI-IO does not. */
    if (request->is_collective) {
        TRY(file_pool_check(self->pool, request->file, err));
        TRY(reread_zero_tail(self, request, err));
    }
    return request->checks_zeros && !self->corpus->skips_zero_runs
               ? check_zero_runs(self, request, err)
               : RIFFLE_OK;
}
