#include "runtime/cli/pack_inputs.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/listing.h"
#include "runtime/catalog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const file_details bytes_of_text = {.eos = -1, .vocab_size = 256, .tokenizer = "bytes"};

static bool is_file(const char *path, const struct stat *which) {
    struct stat info;
    return stat(path, &info) == 0 && info.st_dev == which->st_dev && info.st_ino == which->st_ino;
}

/* An earlier output that a folder or a glob takes in would double the tokens. If it is named
 * itself, the user may mean to append, or the shell may have expanded a glob. */
static riffle_status drop_output(const char *output, const char *pattern, string_list *paths,
                                 size_t first, riffle_error *err) {
    struct stat old;
    if (stat(output, &old) != 0)
        return RIFFLE_OK;
    if (is_file(pattern, &old))
        return FAIL(
            err, RIFFLE_ERR_USAGE,
            "%s is both an input and the output; name another output, or put the glob in quotes",
            output);
    size_t kept = first;
    for (size_t i = first; i < paths->count; i++) {
        if (is_file(paths->items[i], &old))
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
    return RIFFLE_OK;
}

/* In the order given, and each folder or glob in natural order. */
static riffle_status list_inputs(const arguments *given, listing_kind kind, string_list *paths,
                                 riffle_error *err) {
    char here[PATH_MAX];
    string_list_clear(paths);
    TRY(path_absolute(".", here, err));
    for (int i = 1; i < given->operand_count; i++) {
        const size_t before = paths->count;
        TRY(listing_add(paths, here, given->operands[i], kind, err));
        TRY(drop_output(given->operands[0], given->operands[i], paths, before, err));
    }
    if (paths->count == 0)
        return FAIL(err, RIFFLE_ERR_USAGE, "%s: the output is the only input; name others",
                    given->operands[0]);
    return RIFFLE_OK;
}

/* Of the last file of each kind, its index plus 1; or 0. */
enum { LAST_OTHER, LAST_TEXT, KINDS };

static riffle_status list_and_classify(team *world, const arguments *given, listing_kind kind,
                                       string_list *paths, uint64_t last[KINDS],
                                       riffle_error *err) {
    const riffle_status status = list_inputs(given, kind, paths, err);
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
    const bool may_be_text = given->dtype == DTYPE_UNSET || given->dtype == DTYPE_UINT8;
    uint64_t last[KINDS];
    TRY(list_and_classify(world, given, may_be_text ? LISTING_TEXT : LISTING_HEADERLESS, paths,
                          last, err));
    /* Text beside token files in a folder is their notes. */
    if (last[LAST_OTHER] && last[LAST_TEXT])
        TRY(list_and_classify(world, given, LISTING_TOKENS, paths, last, err));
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
