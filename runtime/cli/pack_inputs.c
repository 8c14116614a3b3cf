#include "runtime/cli/pack_inputs.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/listing.h"
#include "runtime/catalog.h"

#include <string.h>

static const file_details bytes_of_text = {.eos = -1, .vocab_size = 256, .tokenizer = "bytes"};

/* In the order given, and each folder or glob in natural order. */
static riffle_status list_inputs(const arguments *given, bool text_wanted, string_list *paths,
                                 riffle_error *err) {
    char here[PATH_MAX];
    string_list_clear(paths);
    TRY(path_absolute(".", here, err));
    for (int i = 1; i < given->operand_count; i++)
        TRY(listing_add(paths, here, given->operands[i], text_wanted, err));
    return RIFFLE_OK;
}

/* Of the last file of each kind, its index plus 1; or 0. */
enum { LAST_OTHER, LAST_TEXT, KINDS };

static riffle_status list_and_classify(team *world, const arguments *given, bool text_wanted,
                                       string_list *paths, uint64_t last[KINDS],
                                       riffle_error *err) {
    const riffle_status status = list_inputs(given, text_wanted, paths, err);
    last[LAST_OTHER] = last[LAST_TEXT] = 0;
    for (size_t i = (size_t)world->rank; i < paths->count && given->dtype == DTYPE_UNSET;
         i += (size_t)world->size)
        last[reader_sees_text(paths->items[i]) ? LAST_TEXT : LAST_OTHER] = i + 1;
    uint64_t most[] = {last[LAST_OTHER], last[LAST_TEXT], paths->count, ~(uint64_t)paths->count};
    TRY(team_agree_with_maxima(world, status, most, LENGTH_OF(most), err));
    if (most[KINDS] != ~most[KINDS + 1])
        return FAIL(err, RIFFLE_ERR_IO, "the ranks see different inputs; use a shared file system");
    memcpy(last, most, KINDS * sizeof *last);
    return RIFFLE_OK;
}

static riffle_status find_inputs(team *world, const arguments *given, string_list *paths,
                                 bool *is_text, riffle_error *err) {
    uint64_t last[KINDS];
    TRY(list_and_classify(world, given, given->dtype == DTYPE_UNSET, paths, last, err));
    /* Text beside token files in a folder is their notes. */
    if (last[LAST_OTHER] && last[LAST_TEXT])
        TRY(list_and_classify(world, given, false, paths, last, err));
    if (last[LAST_OTHER] && last[LAST_TEXT])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s is text and %s is not; pack them apart, or give --dtype uint8 to take "
                    "every file that is not HDF5 byte by byte",
                    paths->items[last[LAST_TEXT] - 1], paths->items[last[LAST_OTHER] - 1]);
    *is_text = last[LAST_TEXT] != 0;
    return RIFFLE_OK;
}

static riffle_status find_common_details(pack_inputs *self, riffle_error *err) {
    file_details *common = &self->details;
    for (size_t i = 0; i < self->corpus.files.count; i++) {
        file_layout layout;
        file_details next;
        TRY(reader_probe(self->corpus.files.items[i].path, &self->corpus.sources.items->options,
                         &layout, i == 0 ? common : &next, err));
        if (i > 0 && next.eos != common->eos)
            common->eos = -1;
        if (i > 0 && next.vocab_size != common->vocab_size)
            common->vocab_size = -1;
        if (i > 0 && strcmp(next.tokenizer, common->tokenizer) != 0)
            common->tokenizer[0] = '\0';
        if (common->eos < 0 && common->vocab_size < 0 && !common->tokenizer[0])
            break;
    }
    return RIFFLE_OK;
}

riffle_status pack_inputs_open(pack_inputs *self, team *world, const arguments *given,
                               riffle_error *err) {
    *self = (pack_inputs){.details = bytes_of_text};
    string_list paths = {0};
    bool is_text = false;
    riffle_status status = find_inputs(world, given, &paths, &is_text, err);
    const read_options options = {given->dataset, is_text ? DTYPE_UINT8 : given->dtype};
    if (status == RIFFLE_OK)
        status = team_agree(world, corpus_add_source(&self->corpus, &paths, &options, err), err);
    string_list_clear(&paths);
    TRY(status);
    TRY(catalog_probe_together(&self->corpus, world, err));
    if (self->corpus.sources.items->tokens == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: it is empty, so there is nothing to pack",
                    self->corpus.files.items->path);
    corpus_warn(&self->corpus, &(notifier){world->rank == 0 ? notice_to_stderr : NULL, NULL});
    const bool looks = world->rank == 0 && !is_text;
    TRY(team_agree(world, looks ? find_common_details(self, err) : RIFFLE_OK, err));
    return team_broadcast(world, &self->details, sizeof self->details, 0, err);
}
