/* Opens the inputs of `riffle pack`, as one array of tokens. Unlike other subcommands, it takes
 * text too, keeps the order given, and leaves out its own output. All ranks take part, on the state
 * in packer.h. */
#include "io/checks/eos.h"
#include "io/checks/tokenizers.h"
#include "io/format_table.h"
#include "io/names.h"
#include "runtime/cli/pack/packer.h"

#include <sys/stat.h>

static const file_details bytes_of_text = {
    .eos = -1, .vocab_size = 256, .tokenizer = TOKENIZER_OF_BYTES};

static bool is_file(const char *path, const struct stat *which) {
    struct stat info;
    return stat(path, &info) == 0 && info.st_dev == which->st_dev && info.st_ino == which->st_ino;
}

/* Leaves out an earlier output that a folder or a glob takes in, since it would double the tokens.
 * One that is named itself is refused: the user may mean to append, or the shell may have expanded
 * a glob. */
static riffle_status drop_output(const char *output, const char *pattern, listing *files,
                                 size_t first, riffle_error *err) {
    struct stat old;
    if (stat(output, &old) != 0)
        return RIFFLE_OK;
    if (is_file(pattern, &old))
        return FAIL(
            err, RIFFLE_ERR_USAGE,
            "%s is both an input and the output; name another output, or put the glob in quotes",
            output);
    for (size_t i = first; i < files->files.count; i++)
        if (is_file(files->files.items[i].path, &old))
            TRY(listing_drop(files, &files->files.items[i], NULL, err));
    listing_compact(files);
    return RIFFLE_OK;
}

/* In the order given, and each folder or glob in natural order. */
static riffle_status list_inputs(const arguments *given, bool is_of_text, listing *files,
                                 riffle_error *err) {
    listing_clear(files);
    files->is_of_text = is_of_text;
    files->may_be_expanded = given->operand_count > 2;
    for (int i = 1; i < given->operand_count; i++) {
        const size_t before = files->files.count;
        TRY(inputs_list(files, given->operands[i], err));
        TRY(drop_output(given->operands[0], given->operands[i], files, before, err));
    }
    if (files->files.count == 0)
        return FAIL(err, RIFFLE_ERR_USAGE, "%s: the output is the only input; name others",
                    given->operands[0]);
    return RIFFLE_OK;
}

/* An empty file among token files does not count as text. It is a shard that failed, and the probe
 * will name it. */
static bool is_empty(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && info.st_size == 0;
}

/* Indexes an array that has, for each kind of file, the number of the last one plus 1; or 0. */
enum { LAST_OTHER, LAST_TEXT, KINDS };

static riffle_status list_and_classify(communicator *comm, const arguments *given, bool is_of_text,
                                       listing *files, uint64_t last[KINDS], riffle_error *err) {
    const riffle_status status = list_inputs(given, is_of_text, files, err);
    last[LAST_OTHER] = last[LAST_TEXT] = 0;
    for (size_t i = (size_t)comm->rank; i < files->files.count && given->dtype == DTYPE_UNSET;
         i += (size_t)comm->size) {
        const char *path = files->files.items[i].path;
        if (is_of_text || !is_empty(path))
            last[format_sees_text(path) ? LAST_TEXT : LAST_OTHER] = i + 1;
    }
    TRY(comm_agree_with_maxima(comm, status, last, KINDS, err));
    return inputs_agree_on_count(comm, files->files.count, err);
}

/* Whether there are mask files. If so, --dtype uint8 means tokens of a small vocabulary, not
 * text. */
static bool has_companions(const listing *files) {
    for (size_t i = 0; i < files->files.count; i++) {
        const char *path = files->files.items[i].path;
        if (name_of_file(path).part == PART_MASK && !name_is_note(path) && !format_sees_text(path))
            return true;
    }
    return false;
}

static riffle_status find_inputs(communicator *comm, const arguments *given, listing *files,
                                 bool *is_text, riffle_error *err) {
    const bool may_be_text = given->dtype == DTYPE_UNSET || given->dtype == DTYPE_UINT8;
    uint64_t last[KINDS];
    TRY(list_and_classify(comm, given, may_be_text, files, last, err));
    const bool is_masked = given->dtype == DTYPE_UINT8 && has_companions(files);
    /* If a folder has both, its text files are notes such as a README. List it again without
     * them. */
    if (is_masked || (last[LAST_OTHER] && last[LAST_TEXT]))
        TRY(list_and_classify(comm, given, false, files, last, err));
    if (last[LAST_OTHER] && last[LAST_TEXT])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s is text and %s is not; pack them apart, or give --dtype uint8 to take "
                    "every file that is not HDF5 byte by byte",
                    files->files.items[last[LAST_TEXT] - 1].path,
                    files->files.items[last[LAST_OTHER] - 1].path);
    *is_text = last[LAST_TEXT] != 0;
    files->is_of_text = *is_text || (given->dtype == DTYPE_UINT8 && !is_masked);
    /* A folder of text need not be of one kind, as one of token files must: all is read byte by
     * byte. */
    for (size_t i = 0; i < files->files.count && files->is_of_text; i++)
        files->files.items[i].group = 0;
    return RIFFLE_OK;
}

static riffle_status add_inputs(packer *self, listing *files, riffle_error *err) {
    read_options options = inputs_options(self->given);
    options.allows_repeats = true;
    if (self->is_text)
        options.dtype = DTYPE_UINT8;
    return inputs_add(&self->inputs, self->given, &options, files, err);
}

riffle_status pack_inputs_open(packer *self, riffle_error *err) {
    communicator *comm = self->comm;
    const arguments *given = self->given;
    listing files = {0};
    riffle_status status = find_inputs(comm, given, &files, &self->is_text, err);
    if (status == RIFFLE_OK)
        status = comm_agree(comm, add_inputs(self, &files, err), err);
    listing_clear(&files);
    TRY(status);
    TRY(inputs_probe(&self->inputs, comm, given, &self->details, err));
    if (self->is_text)
        self->details = bytes_of_text;
    if (self->inputs.sources.items->tokens == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: it is empty, so there is nothing to pack",
                    self->inputs.files.items->path);
    /* --bounds eos may contradict the files, since that is how a file's eos is changed. */
    if (given->eos == NOT_GIVEN || given->mix_tokenizers || given->bounds == FROM_EOS)
        return RIFFLE_OK;
    return eos_check_recorded(&self->inputs, 0, given->eos, err);
}
