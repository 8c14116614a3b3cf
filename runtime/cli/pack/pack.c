/* `riffle pack`: joins text or token files into one native file. Rank 0 lays out a hidden file,
 * each rank copies a run of blocks into it, and it gets its name last. The public writer would not
 * do: it is for one process, and writes the data twice. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "io/checks/eos.h"
#include "io/mask_flags.h"
#include "runtime/cli/file_check.h"
#include "runtime/cli/pack/packer.h"
#include "runtime/cli/parallel_steps.h"
#include "runtime/cli/report.h"
#include "runtime/cli/temp_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HOW_TO_REPLACE "give --force"

enum { BLOCKS_CACHED = 32 };

static riffle_status write_part(packer *self, file_part part, uint64_t block, const void *values,
                                riffle_error *err) {
    /* Drops an earlier block from the page cache, if it has reached the disk. A large output then
     * reuses its own pages, and does not evict other programs' data. */
    const uint64_t bytes = (uint64_t)NATIVE_BLOCK_TOKENS * native_part_width(&self->spec, part);
    if (block >= BLOCKS_CACHED)
        posix_fadvise(self->fd,
                      (off_t)(self->partial.extents.values[part] + (block - BLOCKS_CACHED) * bytes),
                      (off_t)bytes, POSIX_FADV_DONTNEED);
    return native_write_part(self->fd, self->output, &self->spec, &self->partial.extents, part,
                             block, values, err);
}

/* RIFFLE_END if an id does not fit the output's width. */
static riffle_status copy_ids(packer *self, token_plane plane, uint64_t block, riffle_error *err) {
    const unsigned width = self->inputs.width;
    const size_t count = native_block_length(self->spec.tokens, block);
    TRY(pack_read_block(self, plane, block, err));
    if (self->spec.width == 2 &&
        compact_find_at_least(self->block, count, width, UINT16_MAX + 1) < count)
        return RIFFLE_END;
    if (plane == PLANE_TOKENS)
        TRY(pack_bounds_note(self, block, err));
    compact_narrow(self->block, count, width, self->spec.width);
    return write_part(self, plane == PLANE_TOKENS ? PART_TOKENS : PART_LABELS, block, self->block,
                      err);
}

/* The mask plane is stored as up to three arrays. */
static riffle_status copy_flags(packer *self, uint64_t block, riffle_error *err) {
    static const file_part parts[] = {PART_MASK, PART_PADDING, PART_POSITIONS};
    const size_t count = native_block_length(self->spec.tokens, block);
    TRY(pack_read_block(self, PLANE_MASK, block, err));
    compact_narrow(self->block, count, self->inputs.width, 1);
    const uint8_t *flags = self->block;
    uint8_t *values = (uint8_t *)self->block + count;
    for (const file_part *part = parts; part < parts + LENGTH_OF(parts); part++) {
        if (native_part_length(&self->spec, *part) == 0)
            continue;
        const uint8_t bit = *part == PART_MASK ? FLAG_COUNTS : FLAG_STARTS;
        for (size_t i = 0; i < count; i++)
            values[i] =
                *part == PART_PADDING ? (uint8_t)flags_attention(flags[i]) : (flags[i] & bit) != 0;
        TRY(write_part(self, *part, block, values, err));
    }
    return RIFFLE_OK;
}

static riffle_status copy_block(void *context, uint64_t block, riffle_error *err) {
    packer *self = context;
    TRY(copy_ids(self, PLANE_TOKENS, block, err));
    if (self->spec.has_labels)
        TRY(copy_ids(self, PLANE_LABELS, block, err));
    const bool has_flags = self->inputs.sources.items->has_flags || self->spec.has_mask;
    return has_flags ? copy_flags(self, block, err) : RIFFLE_OK;
}

static riffle_status copy_blocks(packer *self, riffle_error *err) {
    self->ends = 0;
    TRY(pack_bounds_note_moved(self, err));
    return parallel_steps_run(
        &(parallel_steps){self->spec.tokens, NATIVE_BLOCK_TOKENS, "tokens", copy_block, self},
        self->comm, err);
}

static riffle_status lay_out_partial(packer *self, riffle_error *err) {
    if (native_create(self->partial.path, &self->spec, &self->partial.extents, err) == RIFFLE_OK)
        return RIFFLE_OK;
    self->job->must_abort = true; /* HDF5 crashes at exit over a file that it could not close */
    error_prepend(err, "%s: ", self->output);
    return err->status;
}

static riffle_status open_partial(packer *self, riffle_error *err) {
    self->fd = open(self->partial.path, O_RDWR | O_CLOEXEC);
    if (self->fd < 0)
        return FAIL_ERRNO(err, "%s: every rank must be able to write here", self->output);
    return RIFFLE_OK;
}

/* Closing and opening is what lets a rank see another's writes on NFS. */
static riffle_status write_durably(packer *self, riffle_status (*write)(packer *, riffle_error *),
                                   riffle_error *err) {
    riffle_status status = comm_agree(self->comm, open_partial(self, err), err);
    if (status == RIFFLE_OK)
        status = write(self, err);
    if (status == RIFFLE_OK)
        return comm_agree(self->comm, file_sync_and_close(self->fd, self->output, err), err);
    if (self->fd >= 0)
        close(self->fd);
    return status;
}

static riffle_status write_partial(packer *self, riffle_error *err) {
    communicator *comm = self->comm;
    TRY(comm_agree(comm, comm->rank == 0 ? lay_out_partial(self, err) : RIFFLE_OK, err));
    TRY(comm_broadcast(comm, &self->partial, sizeof self->partial, 0, err));
    TRY(write_durably(self, copy_blocks, err));
    return self->spec.documents > 0 ? write_durably(self, pack_bounds_finish, err) : RIFFLE_OK;
}

static riffle_status describe_output(packer *self, riffle_error *err) {
    const arguments *given = self->given;
    const file_details *known = &self->details;
    native_spec *spec = &self->spec;
    corpus_source *source = self->inputs.sources.items;
    *spec = (native_spec){
        .tokens = source->tokens - self->excluded_tokens,
        .has_mask = source->has_loss_mask || (source->has_labels && self->excluded_tokens > 0),
        .has_labels = source->has_labels,
        .has_padding = source->has_padding,
        .has_starts = source->has_positions,
        .tokenizer_hash = known->tokenizer_hash[0] ? known->tokenizer_hash : NULL,
        .width = 2,
        .eos = (int64_t)given_or(given->eos, (uint64_t)known->eos),
        .vocab_size = (int64_t)given_or(given->vocab_size, (uint64_t)known->vocab_size),
        .tokenizer = known->tokenizer[0] ? known->tokenizer : NULL};
    source->options.vocab_size = spec->vocab_size > 0 ? (uint64_t)spec->vocab_size : 0;
    if (given->tokenizer)
        spec->tokenizer = given->tokenizer;
    if (spec->vocab_size > 0 && spec->eos >= spec->vocab_size)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the eos id %" PRId64 " is outside the vocabulary of %" PRId64
                    "; check --eos and --vocab-size",
                    spec->eos, spec->vocab_size);
    return RIFFLE_OK;
}

/* Refuses an --eos that the stored documents contradict, since it would be recorded and then be the
 * default of every run. */
static riffle_status check_eos(packer *self, riffle_error *err) {
    const arguments *given = self->given;
    if (given->eos == NOT_GIVEN || given->mix_tokenizers || !self->inputs.sources.items->has_bounds)
        return RIFFLE_OK;
    TRY(pack_read_block(self, PLANE_TOKENS, 0, err));
    for (size_t i = 0; i < native_block_length(self->spec.tokens, 0); i++)
        if (compact_get(self->block, self->inputs.width, i) == given->eos)
            return RIFFLE_OK;
    return eos_check_ends(&self->inputs, 0, given->eos, self->reads, err);
}

static riffle_status prepare(packer *self, riffle_error *err) {
    TRY(describe_output(self, err));
    self->block = calloc(NATIVE_BLOCK_TOKENS, sizeof(uint32_t));
    self->entries = calloc(NATIVE_BLOCK_TOKENS, sizeof *self->entries);
    if (!self->block || !self->entries)
        return FAIL_MEMORY(err);
    TRY(gather_create(&self->inputs, false, 1, &self->reads, err));
    if (self->comm->rank != 0)
        return RIFFLE_OK;
    TRY(check_eos(self, err));
    char folder[PATH_MAX];
    path_parent(self->output, folder);
    return temp_file_create(folder, "partial", self->partial.path, err);
}

static riffle_status pack(packer *self, riffle_error *err) {
    communicator *comm = self->comm;
    const bool is_root = comm->rank == 0;
    const bool force = self->given->force;
    TRY(comm_agree(
        comm, is_root ? native_check_output(self->output, force, HOW_TO_REPLACE, err) : RIFFLE_OK,
        err));
    TRY(pack_inputs_open(self, err));
    TRY(pack_exclude_open(self, err));
    /* Check the inputs first: damage would get fresh checksums, and could never be found again. */
    TRY(file_check_run(&self->inputs, comm, CHECK_REDUNDANCY, &(check_outcome){0}, err));
    TRY(comm_agree(comm, prepare(self, err), err));
    TRY(pack_bounds_count(self, err));
    /* Try uint16 first, since wide types mostly hold small ids. If there is a large id, it usually
     * comes in the first blocks, so little work is lost. */
    riffle_status status = write_partial(self, err);
    if (status == RIFFLE_END) {
        self->spec.width = 4;
        status = write_partial(self, err);
    }
    TRY(status);
    if (is_root)
        status = native_publish(self->partial.path, self->output, force, HOW_TO_REPLACE, err);
    return comm_agree(comm, status, err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    const uint64_t start = clock_now();
    packer self = {.job = job, .comm = job->comm, .given = given, .output = given->operands[0]};
    const riffle_status status = pack(&self, err);
    if (status == RIFFLE_OK)
        *report = json_pack("{so sI so sb sb ss sI si sf sI}", "output", report_text(self.output),
                            "tokens", (json_int_t)self.spec.tokens, "documents",
                            report_count(self.spec.documents ? (int64_t)self.spec.documents : -1),
                            "loss_mask", self.spec.has_mask, "labels", self.spec.has_labels,
                            "dtype", self.spec.width == 2 ? "uint16" : "uint32", "files",
                            (json_int_t)self.inputs.sources.items->file_count, "ranks", job->size,
                            "seconds", clock_seconds(clock_now() - start), "excluded_tokens",
                            (json_int_t)self.excluded_tokens);
    temp_files_remove_all();
    gather_destroy(self.reads);
    bounds_destroy(self.stored_bounds);
    inputs_warn_of_reads(&self.inputs);
    corpus_clear(&self.inputs);
    exclusions_clear(&self.excluded);
    free(self.seams);
    free(self.block);
    free(self.entries);
    return arguments_point_to_flags(&pack_command.syntax, status, err);
}

static void print(const json_t *report) {
    const long long files = report_integer(report, "files");
    const long long documents = report_integer(report, "documents");
    printf("%s: %lld %s tokens from %lld file%s", report_string(report, "output"),
           report_integer(report, "tokens"), report_string(report, "dtype"), files,
           files == 1 ? "" : "s");
    if (documents > 0)
        printf(", in %lld document%s", documents, documents == 1 ? "" : "s");
    if (report_integer(report, "excluded_tokens") > 0)
        printf("; %lld excluded", report_integer(report, "excluded_tokens"));
    putchar('\n');
}

static const char *const flags[] = {INPUT_FLAGS, "eos",     "bounds", "vocab-size",
                                    "tokenizer", "exclude", "force",  NULL};

const command pack_command = {
    .syntax = {"pack", "OUT.h5 INPUT...", 2, INT_MAX, flags},
    .summary = "join text or token files into one native HDF5 file",
    .details =
        "Joins the inputs, in the order given, into one HDF5 file with block checksums. An\n"
        "input is a file, a folder or a glob: token files of any format (give --dtype if they\n"
        "have no header), or text, of which each byte becomes a token. Ids are stored as uint16\n"
        "if all fit. Masks, labels and document bounds are kept. Inputs without bounds are split\n"
        "after each --eos; without it, each text file is a document. --exclude leaves listed\n"
        "documents and tokens out.\n\n"
        "Examples:\n"
        "  riffle pack notes.h5 chapter-1.txt chapter-2.txt\n"
        "  riffle pack train.h5 train.bin --dtype uint16 --eos 50256\n"
        "  mpirun -n 16 riffle pack web.h5 'shards/*.h5' --dataset train\n",
    .run = run,
    .print = print};
