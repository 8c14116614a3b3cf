#include "io/probe.h"

#include "base/arithmetic.h"
#include "io/checks/label_check.h"
#include "io/checks/tokenizers.h"
#include "io/checks/unfinished_files.h"
#include "io/format_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

/* A headerless companion has no type, so it gets the width at which it has one value for each
 * token. */
static void fit_width(file_layout *companion, const file_layout *tokens, file_part part) {
    const uint64_t width = tokens->tokens ? companion->tokens / tokens->tokens : 1;
    if (width == 0 || width > 8 || (width & (width - 1)) != 0 || companion->tokens % width != 0)
        return;
    companion->tokens /= width;
    companion->kind.encoding = companion->kind.arrays[PART_TOKENS].encoding = (token_encoding){
        .width = (uint8_t)width,
        .is_signed = part == PART_LABELS && (width >= 4 || tokens->kind.encoding.is_signed)};
}

static bool has_bounds(const file_layout *layout) {
    return layout->kind.bounds != BOUNDS_NONE && layout->kind.bounds != BOUNDS_BROKEN;
}

/* `tokens` and `own` are the layouts of the two files. */
static riffle_status join(const token_file *owner, const token_file *companion, file_layout *tokens,
                          file_layout *own, const read_options *options, file_details *details,
                          riffle_error *err) {
    const file_part part = companion->holds;
    const bool is_bare = format_of(&own->kind) == &headerless_format;
    const bool is_named = options->parts[part].is_in_files;
    /* A file with one label for each document is meant for a classifier, and is ignored. */
    if (part == PART_LABELS && !is_named && has_bounds(tokens) && !is_bare &&
        own->tokens == tokens->documents && own->tokens != tokens->tokens)
        return RIFFLE_OK;
    if (is_bare)
        fit_width(own, tokens, part);
    const bool documents_differ =
        has_bounds(own) && has_bounds(tokens) && own->documents != tokens->documents;
    /* Only a file without a header can be cut short and still pass its own probe. */
    const bool is_short =
        is_bare || (format_of(&tokens->kind) == &headerless_format && tokens->tokens < own->tokens);
    if (own->tokens != tokens->tokens || documents_differ)
        return cut_short_if(
            is_short, FAIL(err, RIFFLE_ERR_DATA,
                           "%s does not fit %s as its %s: it has %" PRIu64 " %s for %" PRIu64
                           "; copy both again, %sor set `%s_path` to none",
                           companion->path, owner->path, part_keys[part],
                           documents_differ ? own->documents : own->tokens,
                           documents_differ ? "documents" : "values",
                           documents_differ ? tokens->documents : tokens->tokens,
                           format_of(&tokens->kind) == &headerless_format ? "check `dtype`, " : "",
                           part_keys[part]));
    if (kind_has(&tokens->kind, part) && !is_named)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s has its own %s, and %s looks like another; move that away, or name it in "
                    "`%s_path`",
                    owner->path, part_keys[part], companion->path, part_keys[part]);
    tokens->kind.arrays[part] = (stored_array){.encoding = own->kind.encoding};
    tokens->offsets[part] = 0;
    tokens->kind.has_loss_mask |= part == PART_MASK;
    snprintf(details->parts[part], sizeof *details->parts, "%.255s", basename(companion->path));
    return RIFFLE_OK;
}

/* A token file that is being probed, with its companions. */
typedef struct probing {
    corpus *corpus;
    corpus_reader *reader;
    size_t file;
    file_details *details;
    file_layout layout;
    probed_file opened;
} probing;

/* A flat file's samples lie in the blocks that its stamp has read, unless its header is long. */
static riffle_status read_samples(probing *self, const token_range *runs, size_t count,
                                  riffle_error *err) {
    const file_layout *layout = &self->layout;
    const unsigned width = layout->kind.encoding.width;
    for (; count > 0 && layout->kind.storage == STORAGE_FLAT; runs++, count--) {
        const unsigned char *known = stamp_blocks_find(
            &self->opened.blocks, layout->offsets[PART_TOKENS] + runs->first * width,
            runs->count * width);
        if (!known)
            break;
        memcpy(runs->stored, known, runs->count * width);
    }
    const range_request rest = {.file = self->file, .ranges = runs, .count = count};
    return read_ranges(self->reader, &rest, count > 0, err);
}

/* Hashes a few tokens from the start and from the middle, since the start may be boilerplate and
 * the middle may be padding. Checkpoints depend on where the tokens are taken and how they are
 * hashed. */
static riffle_status sample_tokens(probing *self, riffle_error *err) {
    enum { RUN_TOKENS = 32 };
    file_layout *layout = &self->layout;
    uint64_t stored[2 * RUN_TOKENS], values[2 * RUN_TOKENS];
    const uint64_t middle = layout->tokens / 2, first_count = min_u64(middle, RUN_TOKENS);
    const uint64_t second_count = min_u64(layout->tokens - middle, RUN_TOKENS);
    const token_range runs[] = {
        {0, first_count, stored},
        {middle, second_count, (char *)stored + first_count * layout->kind.encoding.width}};
    const size_t skipped = first_count == 0;
    TRY(read_samples(self, runs + skipped, 2 - skipped, err));
    const size_t count = first_count + second_count;
    encoding_widen(layout->kind.encoding, stored, count, values);
    layout->token_sample = XXH3_64bits(values, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        layout->largest_sampled = (uint8_t)clamp_u64(values[i], layout->largest_sampled, UINT8_MAX);
    return RIFFLE_OK;
}

/* A layout is kept even after a failure, since under `grows` it tells whether the file is only
 * unfinished. */
static riffle_status keep(corpus *corpus, size_t file, const file_layout *layout,
                          riffle_status status, riffle_error *err) {
    TRY(corpus_set_layout(corpus, file, layout, err));
    return status;
}

static riffle_status probe_companion(probing *self, file_part part, riffle_error *err) {
    corpus *corpus = self->corpus;
    const token_file *owner = &corpus->files.items[self->file];
    const token_file *companion = &corpus->files.items[owner->companions[part]];
    file_layout layout;
    riffle_status status = format_probe(companion->path, corpus_options(corpus, companion), &layout,
                                        &(file_details){0}, err);
    if (status == RIFFLE_OK)
        status = join(owner, companion, &self->layout, &layout, corpus_options(corpus, owner),
                      self->details, err);
    else
        error_append(err, " (it was taken for the %s of %s; see `%s_path`)", part_keys[part],
                     basename(owner->path), part_keys[part]);
    return keep(corpus, owner->companions[part], &layout, status, err);
}

static riffle_status probe_with_companions(probing *self, riffle_error *err) {
    corpus *corpus = self->corpus;
    const token_file *owner = &corpus->files.items[self->file];
    const read_options *options = corpus_options(corpus, owner);
    file_layout *layout = &self->layout;
    TRY(format_probe_open(owner->path, options, &self->opened, layout, self->details, err));
    layout->kind.tokenizer = tokenizer_record_of(self->details);
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        const char *dataset = options->parts[part].dataset;
        if (owner->companions[part])
            TRY(probe_companion(self, part, err));
        else if (dataset && options_want(options, part) && format_of(&layout->kind) != &hdf5_format)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s is no HDF5 file, so it has no dataset %s; for files of their own, set "
                        "`%s_path`",
                        owner->path, dataset, part_keys[part]);
    }
    const bool needs_sample = corpus->sources.items[owner->source].file_count > 1 &&
                              layout->tokens > 0 &&
                              (options->needs_sample || !layout->kind.has_ragged_rows);
    layout->token_sample = needs_sample ? UINT64_MAX : 0; /* reserves its word in the corpus */
    TRY(corpus_set_layout(corpus, self->file, layout, err));
    TRY(corpus_reader_adopt(self->reader, self->file, &self->opened, err));
    if (needs_sample)
        TRY(sample_tokens(self, err));
    return label_check_file(corpus, self->reader, self->file, &layout->kind, err);
}

static riffle_status probe_file(probing *self, second_look *later, riffle_error *err) {
    corpus *corpus = self->corpus;
    token_file *entry = &corpus->files.items[self->file];
    const uint64_t retries = corpus_reader_retries(self->reader);
    riffle_status status = probe_with_companions(self, err);
    status = keep(corpus, self->file, &self->layout, status, err);
    if (corpus_options(corpus, entry)->grows)
        status =
            unfinished_judge(corpus, self->reader, self->file, self->details, status, later, err);
    probed_file_close(&self->opened);
    corpus_reader_close_files(self->reader);
    entry->retries =
        (uint8_t)min_u64(entry->retries + corpus_reader_retries(self->reader) - retries, UINT8_MAX);
    return status;
}

riffle_status probe_files(corpus *corpus, size_t first, size_t step, file_details *details,
                          riffle_error *err) {
    probing self = {.corpus = corpus};
    file_details unused;
    second_look later = {0};
    TRY(corpus_reader_create(corpus, true, &self.reader, err));
    /* A file that changes now no longer has its stamp, which any later reader finds. */
    corpus_reader_defer_checks(self.reader, UINT64_MAX);
    riffle_status status = RIFFLE_OK;
    for (self.file = first; self.file < corpus->files.count && status == RIFFLE_OK;
         self.file += step) {
        self.details = self.file == 0 && details ? details : &unused;
        if (corpus->files.items[self.file].holds == PART_TOKENS)
            status = probe_file(&self, &later, err);
    }
    unfinished_look_again(corpus, &later);
    corpus_reader_destroy(self.reader);
    return status;
}
