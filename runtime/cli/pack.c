/* `riffle pack`: each rank copies a run of blocks into a hidden file, which gets its name last. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "io/gather.h"
#include "io/native.h"
#include "runtime/cli/pack_inputs.h"
#include "runtime/cli/progress.h"
#include "runtime/cli/report.h"
#include "runtime/cli/scratch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCKS_BETWEEN_AGREEMENTS = 16 };

typedef struct packer {
    job *job;
    team *world;
    const char *output;
    pack_inputs inputs;
    native_spec spec;
    struct {
        char path[PATH_MAX];
        native_extents extents;
    } partial;
    int fd;
    gather *reads;
    void *block, *narrowed;
    uint64_t needs_widening; /* an id did not fit spec.width */
} packer;

static uint32_t token_at(const void *tokens, unsigned width, size_t i) {
    return width == 2 ? ((const uint16_t *)tokens)[i] : ((const uint32_t *)tokens)[i];
}

static uint32_t largest_token(const void *tokens, unsigned width, size_t count) {
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = token_at(tokens, width, i) > largest ? token_at(tokens, width, i) : largest;
    return largest;
}

static riffle_status refuse_token(const packer *self, uint64_t first, riffle_error *err) {
    const corpus *corpus = &self->inputs.corpus;
    size_t i = 0;
    while (token_at(self->block, corpus->width, i) < self->spec.vocab_size)
        i++;
    const token_file *file = &corpus->files.items[corpus_file_at(corpus, 0, first + i)];
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: token %" PRIu64 " is %" PRIu32 ", but the vocabulary size is %" PRId64
                "; check --vocab-size and the file's type",
                file->path, first + i - file->first, token_at(self->block, corpus->width, i),
                self->spec.vocab_size);
}

static riffle_status copy_block(packer *self, uint64_t block, riffle_error *err) {
    const unsigned width = self->inputs.corpus.width;
    const uint64_t first = block * NATIVE_BLOCK_TOKENS;
    const size_t count = native_block_length(self->spec.tokens, block);
    TRY(gather_read_one(self->reads, 0, first, count, self->block, err));
    const bool narrows = width > self->spec.width, has_vocabulary = self->spec.vocab_size > 0;
    const uint32_t largest =
        narrows || has_vocabulary ? largest_token(self->block, width, count) : 0;
    if (has_vocabulary && largest >= self->spec.vocab_size)
        return refuse_token(self, first, err);
    if (narrows && largest > UINT16_MAX) {
        self->needs_widening = true;
        return RIFFLE_OK;
    }
    for (size_t i = 0; narrows && i < count; i++)
        ((uint16_t *)self->narrowed)[i] = (uint16_t)((const uint32_t *)self->block)[i];
    return native_write_block(self->fd, self->output, &self->spec, &self->partial.extents, block,
                              narrows ? self->narrowed : self->block, err);
}

static riffle_status copy_share(packer *self, riffle_error *err) {
    const uint64_t blocks = native_block_count(self->spec.tokens);
    const uint64_t rank = (uint64_t)self->world->rank, ranks = (uint64_t)self->world->size;
    const uint64_t start = share_start(blocks, rank, ranks),
                   end = share_start(blocks, rank + 1, ranks);
    const uint64_t turns = ceil_div(blocks, ranks);
    progress shown = progress_begin(self->world->rank, "tokens", 0, self->spec.tokens);
    riffle_status status = RIFFLE_OK;
    for (uint64_t turn = 0; turn < turns && status == RIFFLE_OK && !self->needs_widening;) {
        for (int i = 0; i < BLOCKS_BETWEEN_AGREEMENTS; i++, turn++)
            if (start + turn < end && status == RIFFLE_OK && !self->needs_widening)
                status = copy_block(self, start + turn, err);
        status = team_agree_with_maxima(self->world, status, &self->needs_widening, 1, err);
        progress_update(&shown, turn * ranks * NATIVE_BLOCK_TOKENS);
    }
    progress_end(&shown);
    return status;
}

static riffle_status lay_out_partial(packer *self, riffle_error *err) {
    if (native_create(self->partial.path, &self->spec, &self->partial.extents, err) == RIFFLE_OK)
        return RIFFLE_OK;
    self->job->must_abort = true; /* HDF5 crashes at exit over a file that it could not close */
    error_prepend(err, "%s: ", self->output);
    return err->status;
}

static riffle_status open_partial(packer *self, riffle_error *err) {
    self->fd = open(self->partial.path, O_WRONLY | O_CLOEXEC);
    if (self->fd < 0)
        return FAIL_ERRNO(err, "%s: every rank must be able to write here", self->output);
    return RIFFLE_OK;
}

static riffle_status write_partial(packer *self, riffle_error *err) {
    team *world = self->world;
    self->needs_widening = false;
    TRY(team_agree(world, world->rank == 0 ? lay_out_partial(self, err) : RIFFLE_OK, err));
    TRY(team_broadcast(world, &self->partial, sizeof self->partial, 0, err));
    riffle_status status = team_agree(world, open_partial(self, err), err);
    if (status == RIFFLE_OK)
        status = copy_share(self, err);
    if (status == RIFFLE_OK && !self->needs_widening)
        return team_agree(world, file_sync_and_close(self->fd, self->output, err), err);
    if (self->fd >= 0)
        close(self->fd);
    return status;
}

static riffle_status check_output(const char *output, bool force, riffle_error *err) {
    struct stat info;
    if (lstat(output, &info) != 0)
        return errno == ENOENT ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot create", output);
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return FAIL(err, RIFFLE_ERR_IO, "%s: the output exists, and is not a file; name another",
                    output);
    if (force)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_IO,
                "%s: the output exists already; name another, or give --force to replace it",
                output);
}

static riffle_status publish(const packer *self, bool force, riffle_error *err) {
    if (renameat2(AT_FDCWD, self->partial.path, AT_FDCWD, self->output, RENAME_NOREPLACE) != 0) {
        /* The output exists, or this is NFS or Lustre, which take no flags. */
        TRY(check_output(self->output, force, err));
        if (rename(self->partial.path, self->output) != 0)
            return FAIL_ERRNO(err, "%s: cannot create", self->output);
    }
    return folder_sync_entry(self->output, err);
}

static riffle_status describe_output(packer *self, const arguments *given, riffle_error *err) {
    const file_details *known = &self->inputs.details;
    native_spec *spec = &self->spec;
    *spec = (native_spec){.tokens = self->inputs.corpus.sources.items->tokens,
                          .width = 2,
                          .eos = (int64_t)given_or(given->eos, (uint64_t)known->eos),
                          .vocab_size =
                              (int64_t)given_or(given->vocab_size, (uint64_t)known->vocab_size),
                          .tokenizer = known->tokenizer[0] ? known->tokenizer : NULL};
    if (given->tokenizer)
        spec->tokenizer = given->tokenizer;
    if (spec->vocab_size > 0 && spec->eos >= spec->vocab_size)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the eos id %" PRId64 " is outside the vocabulary of %" PRId64
                    "; check --eos and --vocab-size",
                    spec->eos, spec->vocab_size);
    return RIFFLE_OK;
}

static riffle_status prepare(packer *self, const arguments *given, riffle_error *err) {
    TRY(describe_output(self, given, err));
    self->block = calloc(NATIVE_BLOCK_TOKENS, sizeof(uint32_t));
    self->narrowed = calloc(NATIVE_BLOCK_TOKENS, sizeof(uint16_t));
    if (!self->block || !self->narrowed)
        return FAIL_MEMORY(err);
    TRY(gather_create(&self->inputs.corpus, false, 1, &self->reads, err));
    char folder[PATH_MAX];
    path_parent(self->output, folder);
    return self->world->rank == 0 ? scratch_create(folder, "partial", self->partial.path, err)
                                  : RIFFLE_OK;
}

static riffle_status pack(packer *self, const arguments *given, riffle_error *err) {
    team *world = self->world;
    const bool leads = world->rank == 0;
    TRY(team_agree(world, leads ? check_output(self->output, given->force, err) : RIFFLE_OK, err));
    TRY(arguments_point_to_flags(pack_inputs_open(&self->inputs, world, given, err), err));
    TRY(team_agree(world, prepare(self, given, err), err));
    /* Wide types mostly hold small ids. A large one, if there is any, shows in the first blocks. */
    TRY(write_partial(self, err));
    if (self->needs_widening) {
        self->spec.width = 4;
        TRY(write_partial(self, err));
    }
    return team_agree(world, leads ? publish(self, given->force, err) : RIFFLE_OK, err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    const uint64_t start = clock_now();
    packer self = {.job = job, .world = job->world, .output = given->operands[0]};
    const riffle_status status = pack(&self, given, err);
    if (status == RIFFLE_OK)
        *report = json_pack("{so sI ss sI si sf}", "output", report_text(self.output), "tokens",
                            (json_int_t)self.spec.tokens, "dtype",
                            self.spec.width == 2 ? "uint16" : "uint32", "files",
                            (json_int_t)self.inputs.corpus.files.count, "ranks", job->size,
                            "seconds", clock_seconds(clock_now() - start));
    scratch_remove_all();
    gather_destroy(self.reads);
    corpus_clear(&self.inputs.corpus);
    free(self.block);
    free(self.narrowed);
    return status;
}

static void print(const json_t *report) {
    const long long files = report_integer(report, "files");
    printf("%s: %lld %s tokens from %lld file%s\n", report_string(report, "output"),
           report_integer(report, "tokens"), report_string(report, "dtype"), files,
           files == 1 ? "" : "s");
}

static const char *const flags[] = {"dtype",     "dataset", "eos", "vocab-size",
                                    "tokenizer", "force",   NULL};

const command pack_command = {
    .syntax = {"pack", "OUT.h5 INPUT...", 2, INT_MAX, flags},
    .summary = "join text or token files into one native HDF5 file",
    .details =
        "Joins the inputs, in the order given, into one HDF5 file with block checksums. An\n"
        "input is a file, a folder or a glob: HDF5, tokens with no header (give --dtype), or\n"
        "text, of which each byte becomes a token. Ids are stored as uint16 if all fit.\n\n"
        "Examples:\n"
        "  riffle pack notes.h5 chapter-1.txt chapter-2.txt\n"
        "  riffle pack train.h5 train.bin --dtype uint16 --eos 50256\n"
        "  mpirun -n 16 riffle pack web.h5 'shards/*.h5' --dataset train\n",
    .run = run,
    .print = print};
