/* `riffle verify`: the ranks share the blocks of all files, and read everything in them. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/files.h"
#include "io/bounds.h"
#include "io/gather.h"
#include "io/listing.h"
#include "io/megatron.h"
#include "io/native.h"
#include "runtime/cli/pack_inputs.h"
#include "runtime/cli/report.h"
#include "runtime/cli/sweep.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum { DOCUMENTS_AT_ONCE = 4096 };

typedef struct verifier {
    const arguments *given;
    corpus corpus;
    gather *reads;
    bounds *bounds;
    void *block;
    /* The file of the last step. */
    const token_file *file;
    uint64_t first_step;
    file_details details;
    uint64_t checksums;
} verifier;

static uint64_t steps_of(const file_layout *layout) {
    return native_block_count(
        max_u64(max_u64(layout->tokens, layout->sequences), layout->documents + 1));
}

/* The values of an array that a block has; 0 past its end. */
static size_t block_length(uint64_t length, uint64_t block) {
    return block < native_block_count(length) ? native_block_length(length, block) : 0;
}

static riffle_status check_sum(verifier *self, file_part part, uint64_t block, riffle_error *err) {
    const file_layout *layout = &self->file->layout;
    const uint64_t length = layout_length(layout, part), first = block * NATIVE_BLOCK_TOKENS;
    const token_range range = {first, block_length(length, block), self->block};
    uint64_t stored;
    if (!layout_has(layout, part) || range.count == 0)
        return RIFFLE_OK;
    const riffle_status status =
        native_read_checksum(self->file->path, part, length, block, &stored, err);
    if (status != RIFFLE_OK)
        return status == RIFFLE_END ? RIFFLE_OK : status;
    TRY(gather_read_stored(self->reads, (size_t)(self->file - self->corpus.files.items), part,
                           &range, err));
    self->checksums++;
    if (XXH3_64bits(self->block, range.count * layout->arrays[part].encoding.width) == stored)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: /%s %" PRIu64 " to %" PRIu64 " are damaged: their checksum is wrong; copy or "
                "pack the file again",
                self->file->path, native_names[part], first, first + range.count - 1);
}

static riffle_status check_plane(verifier *self, token_plane plane, uint64_t block,
                                 riffle_error *err) {
    gather_reset(self->reads);
    TRY(gather_add_plane(self->reads, 0, plane, self->file->first + block * NATIVE_BLOCK_TOKENS,
                         block_length(self->file->layout.tokens, block), self->block, err));
    return gather_read_alone(self->reads, err);
}

/* Neighbours share an entry, and the probe has seen the first and the last, so reading each
 * document shows that together they cover the file. */
static riffle_status check_bounds(verifier *self, uint64_t block, riffle_error *err) {
    const uint64_t first = self->file->first_document + block * NATIVE_BLOCK_TOKENS;
    const size_t count = block_length(self->file->layout.documents, block);
    for (size_t at = 0; at < count; at += DOCUMENTS_AT_ONCE) {
        uint64_t documents[DOCUMENTS_AT_ONCE];
        const size_t taken = min_u64(DOCUMENTS_AT_ONCE, count - at);
        for (size_t i = 0; i < taken; i++)
            documents[i] = first + at + i;
        TRY(bounds_read(self->bounds, 0, documents, taken, self->block, err));
    }
    return RIFFLE_OK;
}

static riffle_status check_sequences(const token_file *file, uint64_t block, riffle_error *err) {
    const size_t count = block_length(file->layout.sequences, block);
    char path[PATH_MAX];
    if (count == 0 || !megatron_reader.side_path(file->path, PART_INDEX, path))
        return RIFFLE_OK;
    int fd;
    file_identity identity;
    riffle_status status = identity_open(path, &fd, &identity, err);
    if (status == RIFFLE_OK) {
        status =
            megatron_check_sequences(fd, &file->layout, block * NATIVE_BLOCK_TOKENS, count, err);
        close(fd);
    }
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

/* A rank's steps rise. Each file is held to its own vocabulary, unless one is given. */
static riffle_status find_file(verifier *self, uint64_t step, riffle_error *err) {
    const token_file *file = self->file ? self->file : self->corpus.files.items;
    for (; step >= self->first_step + steps_of(&file->layout); file++)
        self->first_step += steps_of(&file->layout);
    if (file == self->file)
        return RIFFLE_OK;
    self->file = file;
    read_options *options = &self->corpus.sources.items->options;
    options->refuses_holes = step == self->first_step; /* one rank looks at all chunks */
    file_layout layout;
    TRY(reader_probe(file->path, options, &layout, &self->details, err));
    const int64_t recorded = self->details.vocab_size;
    options->vocab_size = given_or(self->given->vocab_size, recorded > 0 ? (uint64_t)recorded : 0);
    return RIFFLE_OK;
}

static riffle_status check_step(void *context, uint64_t step, riffle_error *err) {
    verifier *self = context;
    TRY(find_file(self, step, err));
    const uint64_t block = step - self->first_step;
    const bool has_checksums = self->details.checksum_block_tokens == NATIVE_BLOCK_TOKENS &&
                               strcmp(self->details.dataset, "/" NATIVE_TOKENS) == 0;
    for (file_part part = 0; has_checksums && part <= PART_INDEX; part++)
        TRY(check_sum(self, part, block, err));
    TRY(check_plane(self, PLANE_TOKENS, block, err));
    if (self->file->layout.has_loss_mask)
        TRY(check_plane(self, PLANE_MASK, block, err));
    if (self->file->layout.has_labels)
        TRY(check_plane(self, PLANE_LABELS, block, err));
    TRY(check_sequences(self->file, block, err));
    return check_bounds(self, block, err);
}

static riffle_status list_files(verifier *self, riffle_error *err) {
    const arguments *given = self->given;
    read_options options = arguments_read_options(given);
    options.allows_repeats = options.allows_mixed_labels = true;
    char here[PATH_MAX];
    string_list paths = {0};
    riffle_status status = path_absolute(".", here, err);
    for (int i = 0; i < given->operand_count && status == RIFFLE_OK; i++)
        status =
            listing_add(&paths, here, given->operands[i],
                        given->dtype == DTYPE_UNSET ? LISTING_TOKENS : LISTING_HEADERLESS, err);
    if (status == RIFFLE_OK)
        status = corpus_add_source(&self->corpus, &paths, &options, err);
    string_list_clear(&paths);
    return status;
}

static riffle_status prepare(verifier *self, riffle_error *err) {
    if (self->corpus.sources.items->tokens == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: it is empty; write it again",
                    self->corpus.files.items->path);
    self->block = calloc(NATIVE_BLOCK_TOKENS, sizeof(uint64_t));
    if (!self->block)
        return FAIL_MEMORY(err);
    TRY(gather_create(&self->corpus, false, 2, &self->reads, err));
    return bounds_create(&self->corpus, &self->bounds, err);
}

static riffle_status verify(verifier *self, team *world, riffle_error *err) {
    TRY(team_agree(world, list_files(self, err), err));
    TRY(pack_inputs_probe(&self->corpus, world, &self->details, err));
    TRY(team_agree(world, prepare(self, err), err));
    uint64_t steps = 0;
    for (size_t i = 0; i < self->corpus.files.count; i++)
        steps += steps_of(&self->corpus.files.items[i].layout);
    TRY(sweep_run(&(sweep){steps, 1, "blocks", check_step, self}, world, err));
    return team_reduce(world, &self->checksums, 1, MPI_SUM, err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    const uint64_t start = clock_now();
    verifier self = {.given = given};
    const riffle_status status = verify(&self, job->world, err);
    const corpus_source *source = self.corpus.sources.items;
    if (status == RIFFLE_OK)
        *report = json_pack("{sI sI sI sI si sf}", "files", (json_int_t)source->file_count,
                            "tokens", (json_int_t)source->tokens, "documents",
                            (json_int_t)source->documents, "checksums", (json_int_t)self.checksums,
                            "ranks", job->size, "seconds", clock_seconds(clock_now() - start));
    gather_destroy(self.reads);
    bounds_destroy(self.bounds);
    corpus_warn_of_touch(&self.corpus, &(notifier){notice_to_stderr, NULL});
    corpus_clear(&self.corpus);
    free(self.block);
    return arguments_point_to_flags(status, err);
}

static void print(const json_t *report) {
    report_print_members(report);
    puts(report_integer(report, "checksums") > 0
             ? "No damage found."
             : "No damage found. There are no block checksums, so a changed id could pass.");
}

static const char *const flags[] = {"dtype", "dataset", "no-loss-mask", "vocab-size", NULL};

const command verify_command = {
    .syntax = {"verify", "FILE...", 1, INT_MAX, flags},
    .summary = "check all of a token file",
    .details =
        "Reads every token, label, mask value and document bound, and names the first damaged\n"
        "range. Ids must lie below --vocab-size, or else the size that the file records. A\n"
        "native file's checksums are compared. FILE may be a folder or a glob.\n\n"
        "Examples:\n"
        "  riffle verify web.h5\n"
        "  mpirun -n 16 riffle verify shards --vocab-size 50257\n",
    .run = run,
    .print = print};
