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
    companion->encoding = companion->arrays[PART_TOKENS].encoding = (token_encoding){
        .width = (uint8_t)width,
        .is_signed = part == PART_LABELS && (width >= 4 || tokens->encoding.is_signed)};
}

static bool has_bounds(const file_layout *layout) {
    return layout->bounds != BOUNDS_NONE && layout->bounds != BOUNDS_BROKEN;
}

static riffle_status join(token_file *owner, token_file *companion, const read_options *options,
                          file_details *details, riffle_error *err) {
    file_layout *tokens = &owner->layout, *own = &companion->layout;
    const file_part part = companion->holds;
    const bool is_bare = format_of(own) == &headerless_format;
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
        is_bare || (format_of(tokens) == &headerless_format && tokens->tokens < own->tokens);
    if (own->tokens != tokens->tokens || documents_differ)
        return cut_short_if(is_short,
                            FAIL(err, RIFFLE_ERR_DATA,
                                 "%s does not fit %s as its %s: it has %" PRIu64 " %s for %" PRIu64
                                 "; copy both again, %sor set `%s_path` to none",
                                 companion->path, owner->path, part_keys[part],
                                 documents_differ ? own->documents : own->tokens,
                                 documents_differ ? "documents" : "values",
                                 documents_differ ? tokens->documents : tokens->tokens,
                                 format_of(tokens) == &headerless_format ? "check `dtype`, " : "",
                                 part_keys[part]));
    if (layout_has(tokens, part) && !is_named)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s has its own %s, and %s looks like another; move that away, or name it in "
                    "`%s_path`",
                    owner->path, part_keys[part], companion->path, part_keys[part]);
    tokens->arrays[part] = (stored_array){.encoding = own->encoding};
    tokens->has_loss_mask |= part == PART_MASK;
    snprintf(details->parts[part], sizeof *details->parts, "%.255s", basename(companion->path));
    return RIFFLE_OK;
}

/* Hashes a few tokens from the start and from the middle, since the start may be boilerplate and
 * the middle may be padding. Checkpoints depend on where the tokens are taken and how they are
 * hashed. */
static riffle_status sample_tokens(file_layout *layout, corpus_reader *reader, size_t file,
                                   riffle_error *err) {
    enum { RUN_TOKENS = 32 };
    uint64_t stored[2 * RUN_TOKENS], values[2 * RUN_TOKENS];
    const uint64_t middle = layout->tokens / 2, first_count = min_u64(middle, RUN_TOKENS);
    const uint64_t second_count = min_u64(layout->tokens - middle, RUN_TOKENS);
    const token_range runs[] = {
        {0, first_count, stored},
        {middle, second_count, (char *)stored + first_count * layout->encoding.width}};
    const size_t skipped = first_count == 0;
    TRY(read_ranges(reader,
                    &(range_request){.file = file, .ranges = runs + skipped, .count = 2 - skipped},
                    1, err));
    const size_t count = first_count + second_count;
    encoding_widen(layout->encoding, stored, count, values);
    layout->token_sample = XXH3_64bits(values, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        layout->largest_sampled = (uint8_t)clamp_u64(values[i], layout->largest_sampled, UINT8_MAX);
    return RIFFLE_OK;
}

static riffle_status probe_with_companions(corpus *corpus, corpus_reader *reader, size_t file,
                                           file_details *details, riffle_error *err) {
    token_file *owner = &corpus->files.items[file];
    const read_options *options = corpus_options(corpus, owner);
    TRY(format_probe(owner->path, options, &owner->layout, details, err));
    owner->layout.tokenizer = tokenizer_record_of(details);
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        const char *dataset = options->parts[part].dataset;
        if (!owner->companions[part] && dataset && options_want(options, part) &&
            format_of(&owner->layout) != &hdf5_format)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s is no HDF5 file, so it has no dataset %s; for files of their own, set "
                        "`%s_path`",
                        owner->path, dataset, part_keys[part]);
        if (!owner->companions[part])
            continue;
        token_file *companion = &corpus->files.items[owner->companions[part]];
        const riffle_status status =
            format_probe(companion->path, corpus_options(corpus, companion), &companion->layout,
                         &(file_details){0}, err);
        if (status != RIFFLE_OK) {
            error_append(err, " (it was taken for the %s of %s; see `%s_path`)", part_keys[part],
                         basename(owner->path), part_keys[part]);
            return status;
        }
        TRY(join(owner, companion, options, details, err));
    }
    if (corpus->sources.items[owner->source].file_count > 1 && owner->layout.tokens > 0 &&
        (options->needs_sample || !owner->layout.has_ragged_rows))
        TRY(sample_tokens(&owner->layout, reader, file, err));
    return label_check_file(corpus, reader, file, err);
}

/* Does nothing if the file was probed already, together with its companion or token file. */
static riffle_status probe_file(corpus *corpus, corpus_reader *reader, size_t file,
                                file_details *details, second_look *later, riffle_error *err) {
    const size_t owner = corpus->files.items[file].companions[PART_TOKENS];
    file_layout *layout = &corpus->files.items[owner].layout;
    if (layout->stamp.stat_hash != 0)
        return RIFFLE_OK;
    const uint64_t retries = corpus_reader_retries(reader);
    riffle_status status = probe_with_companions(corpus, reader, owner, details, err);
    if (corpus_options(corpus, &corpus->files.items[owner])->grows)
        status = unfinished_judge(corpus, reader, owner, details, status, later, err);
    corpus_reader_close_files(reader);
    layout->retries =
        (uint8_t)min_u64(layout->retries + corpus_reader_retries(reader) - retries, UINT8_MAX);
    return status;
}

riffle_status probe_files(corpus *corpus, size_t first, size_t step, file_details *details,
                          riffle_error *err) {
    corpus_reader *reader = NULL;
    file_details unused;
    second_look later = {0};
    riffle_status status = corpus_reader_create(corpus, true, &reader, err);
    for (size_t i = first; i < corpus->files.count && status == RIFFLE_OK; i += step)
        status = probe_file(corpus, reader, i, i == 0 && details ? details : &unused, &later, err);
    unfinished_look_again(corpus, &later);
    corpus_reader_destroy(reader);
    return status;
}
