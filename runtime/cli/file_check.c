#include "runtime/cli/file_check.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/format_table.h"
#include "io/formats/megatron.h"
#include "io/formats/native.h"
#include "io/read/bounds.h"
#include "io/read/gather.h"
#include "runtime/cli/parallel_steps.h"

#include <stdlib.h>
#include <xxhash.h>

enum { DOCUMENTS_AT_ONCE = 4096 };

typedef struct file_check {
    const corpus *corpus;
    check_depth depth;
    check_outcome *outcome;
    gather *reads;
    bounds *bounds;
    void *block;
    /* The file of the last step. */
    const token_file *file;
    uint64_t first_step;
} file_check;

static uint64_t steps_of(const file_check *self, const token_file *file) {
    if (self->depth == CHECK_REDUNDANCY && !file->kind->checksummed_parts)
        return native_block_count(file->sequences);
    return native_block_count(max_u64(max_u64(file->tokens, file->sequences), file->documents + 1));
}

/* How many values of an array of `length` lie in that block; 0 past its end. */
static size_t block_length(uint64_t length, uint64_t block) {
    return block < native_block_count(length) ? native_block_length(length, block) : 0;
}

static size_t file_number(const file_check *self) {
    return (size_t)(self->file - self->corpus->files.items);
}

static riffle_status check_sum(file_check *self, file_part part, uint64_t block,
                               riffle_error *err) {
    if (block_length(token_file_length(self->file, part), block) == 0)
        return RIFFLE_OK;
    const riffle_status status =
        corpus_reader_check_block(gather_reader(self->reads), file_number(self), part, block, err);
    self->outcome->checksums += status == RIFFLE_OK;
    return status == RIFFLE_END ? RIFFLE_OK : status;
}

static void add_to_digest(file_check *self, size_t bytes, uint64_t seed) {
    if (self->outcome->digests)
        self->outcome->digests[file_number(self)] += XXH3_64bits_withSeed(self->block, bytes, seed);
}

static riffle_status check_plane(file_check *self, token_plane plane, uint64_t block,
                                 riffle_error *err) {
    const size_t count = block_length(self->file->tokens, block);
    TRY(gather_read_one(self->reads, 0, plane, self->file->first + block * NATIVE_BLOCK_TOKENS,
                        count, self->block, err));
    add_to_digest(self, count * self->corpus->width, block * (PLANE_LABELS + 1) + plane);
    return RIFFLE_OK;
}

/* Reads the bounds of each document. One's end is the next one's start, and the probe has checked
 * the first and the last, so this shows that the documents cover the file. */
static riffle_status check_bounds(file_check *self, uint64_t block, riffle_error *err) {
    const uint64_t first = self->file->first_document + block * NATIVE_BLOCK_TOKENS;
    const size_t count = block_length(self->file->documents, block);
    for (size_t at = 0; at < count; at += DOCUMENTS_AT_ONCE) {
        uint64_t documents[DOCUMENTS_AT_ONCE];
        const size_t taken = min_u64(DOCUMENTS_AT_ONCE, count - at);
        for (size_t i = 0; i < taken; i++)
            documents[i] = first + at + i;
        TRY(bounds_read(self->bounds, 0, documents, taken, self->block, err));
        add_to_digest(self, taken * sizeof(span), first + at);
    }
    return RIFFLE_OK;
}

static riffle_status check_sequences_once(const char *path, const file_layout *layout,
                                          uint64_t block, riffle_error *err) {
    probed_file index = {.path = path};
    riffle_status status = probed_file_open(&index, &(file_stamp){0}, err);
    if (status == RIFFLE_OK)
        status = megatron_check_sequences(&index, layout, block * NATIVE_BLOCK_TOKENS,
                                          block_length(layout->sequences, block), err);
    probed_file_close(&index);
    return status;
}

static riffle_status check_sequences(const token_file *file, uint64_t block, riffle_error *err) {
    char path[PATH_MAX];
    if (block_length(file->sequences, block) == 0 ||
        !megatron_format.side_path(file->path, PART_INDEX, path))
        return RIFFLE_OK;
    const file_layout layout = layout_of(file);
    riffle_status status;
    int tries = 0;
    do
        status = check_sequences_once(path, &layout, block, err);
    while (status != RIFFLE_OK && file_should_retry(++tries));
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

/* A rank gets its steps in rising order, so the search for a step's file only goes forward. */
static riffle_status check_step(void *context, uint64_t step, riffle_error *err) {
    file_check *self = context;
    for (; step >= self->first_step + steps_of(self, self->file); self->file++)
        self->first_step += steps_of(self, self->file);
    const file_kind *kind = self->file->kind;
    const uint64_t block = step - self->first_step;
    for (file_part part = 0; part <= PART_INDEX; part++)
        TRY(check_sum(self, part, block, err));
    TRY(check_sequences(self->file, block, err));
    if (self->depth == CHECK_REDUNDANCY)
        return RIFFLE_OK;
    TRY(check_plane(self, PLANE_TOKENS, block, err));
    if (kind_has_flags(kind))
        TRY(check_plane(self, PLANE_MASK, block, err));
    if (kind->has_labels)
        TRY(check_plane(self, PLANE_LABELS, block, err));
    return check_bounds(self, block, err);
}

static riffle_status prepare(file_check *self, riffle_error *err) {
    self->block = calloc(NATIVE_BLOCK_TOKENS, sizeof(uint64_t));
    if (!self->block)
        return FAIL_MEMORY(err);
    TRY(gather_create(self->corpus, false, 2, &self->reads, err));
    return bounds_create(self->corpus, &self->bounds, err);
}

riffle_status file_check_run(const corpus *corpus, communicator *comm, check_depth depth,
                             check_outcome *outcome, riffle_error *err) {
    file_check self = {
        .corpus = corpus, .depth = depth, .outcome = outcome, .file = corpus->files.items};
    uint64_t steps = 0;
    for (size_t i = 0; i < corpus->sources.items->file_count; i++)
        steps += steps_of(&self, &corpus->files.items[i]);
    if (steps == 0)
        return RIFFLE_OK;
    riffle_status status = comm_agree(comm, prepare(&self, err), err);
    if (status == RIFFLE_OK)
        status = parallel_steps_run(
            &(parallel_steps){steps, 1, "blocks checked", check_step, &self}, comm, err);
    gather_destroy(self.reads);
    bounds_destroy(self.bounds);
    free(self.block);
    return status;
}
