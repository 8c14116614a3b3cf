#include "io/checks/source_check.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/format_table.h"
#include "io/names.h"
#include "io/read/corpus_reader.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { TOKENS_COMPARED = 32, TOKENS_ENOUGH = 8, FLAGS_ENOUGH = 8, MANY_FILES = 10000 };

enum { NUMBER_BITS = 22 };
_Static_assert(CORPUS_FILES_MAX <= 1 << NUMBER_BITS, "a file's number fits its bits");

/* A file, and the low bits of what it is sorted by. There may be millions, so it is one word. */
typedef struct keyed_file {
    uint64_t key : 64 - NUMBER_BITS, number : NUMBER_BITS;
} keyed_file;

static const token_file *file_of(const corpus *corpus, const keyed_file *keyed) {
    return &corpus->files.items[keyed->number];
}

static int by_key(const void *a, const void *b) {
    const keyed_file *x = a, *y = b;
    const int order = compare_u64(x->key, y->key);
    return order ? order : compare_u64(x->number, y->number);
}

/* Checks a run of two or more files with equal keys. */
typedef riffle_status (*run_check)(const corpus *corpus, const keyed_file *run, size_t count,
                                   riffle_error *err);

/* Sorts a source's files by a key, and checks each run of equal keys. It skips files that have no
 * tokens, and those whose key is 0. */
static riffle_status check_by(const corpus *corpus, const corpus_source *source,
                              uint64_t (*key_of)(const token_file *), run_check check,
                              riffle_error *err) {
    keyed_file *all = calloc(source->file_count, sizeof *all);
    if (!all)
        return FAIL_MEMORY(err);
    size_t count = 0;
    for (size_t i = source->first_file; i < source->first_file + source->file_count; i++) {
        const token_file *file = &corpus->files.items[i];
        const uint64_t key = file->tokens > 0 ? key_of(file) : 0;
        all[count] = (keyed_file){key & UINT64_MAX >> NUMBER_BITS, i & ((1U << NUMBER_BITS) - 1)};
        count += all[count].key != 0;
    }
    qsort(all, count, sizeof *all, by_key);
    riffle_status status = RIFFLE_OK;
    for (size_t first = 0, end = 0; first < count && status == RIFFLE_OK; first = end) {
        while (end < count && all[end].key == all[first].key)
            end++;
        if (end - first > 1)
            status = check(corpus, all + first, end - first, err);
    }
    free(all);
    return status;
}

static uint64_t stat_hash_of(const token_file *file) {
    return layout_of(file).stamp.stat_hash;
}

static uint64_t group_of(const token_file *file) {
    return file->group;
}

static uint64_t letters_of(const token_file *file) {
    return (name_of_file(file->path).letters_hash + file->group) | 1;
}

/* Equal stamps nearly prove that two paths are one file. But two ranks may have taken them on
 * different local disks, so this asks again. */
static riffle_status refuse_links(const corpus *corpus, const keyed_file *run, size_t count,
                                  riffle_error *err) {
    for (size_t i = 1; i < count; i++)
        if (path_is_same_file(file_of(corpus, &run[i - 1])->path, file_of(corpus, &run[i])->path))
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s and %s are one file, which is in the `path` twice, so its tokens "
                        "would repeat; list it once",
                        file_of(corpus, &run[i - 1])->path, file_of(corpus, &run[i])->path);
    return RIFFLE_OK;
}

/* A headerless file among files of another format has either lost its index, or holds no tokens at
 * all. */
static riffle_status refuse_formats(const corpus *corpus, const keyed_file *run, size_t count,
                                    riffle_error *err) {
    const token_file *first = file_of(corpus, run);
    for (const keyed_file *other = run + 1; other < run + count; other++)
        if (file_of(corpus, other)->kind->format != first->kind->format)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s (%s) and %s (%s) are different kinds of file; check that none has "
                        "lost its index or header. To mix formats, name the files in a list",
                        first->path, format_of(first->kind)->name, file_of(corpus, other)->path,
                        format_of(file_of(corpus, other)->kind)->name);
    return RIFFLE_OK;
}

/* A file that has only the ids 0 and 1, beside files with other ids, is a mask. */
static riffle_status refuse_flags(const corpus *corpus, const keyed_file *run, size_t count,
                                  riffle_error *err) {
    const token_file *flags = NULL, *tokens = NULL;
    for (const keyed_file *each = run; each < run + count; each++) {
        if (file_of(corpus, each)->largest_sampled == 1 &&
            file_of(corpus, each)->tokens >= FLAGS_ENOUGH)
            flags = file_of(corpus, each);
        if (file_of(corpus, each)->largest_sampled > 1)
            tokens = file_of(corpus, each);
    }
    if (!flags || !tokens)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s seems to hold only 0 and 1, unlike %s; if it is a mask, name it in "
                "`mask_path`. If it holds tokens, name it on its own in a list",
                flags->path, tokens->path);
}

static riffle_status read_start(const corpus *corpus, corpus_reader *reader, const token_file *file,
                                uint64_t values[TOKENS_COMPARED], riffle_error *err) {
    uint64_t stored[TOKENS_COMPARED];
    const token_range range = {0, min_u64(TOKENS_COMPARED, file->tokens), stored};
    TRY(read_one_range(reader, (size_t)(file - corpus->files.items), PART_TOKENS, range, err));
    encoding_widen(file->kind->encoding, stored, range.count, values);
    return RIFFLE_OK;
}

/* A part may be too short to show anything, so the comparison goes on with any part that could
 * follow it. `opener[n]` is the first of some parts that together match the first n tokens. */
static riffle_status refuse_same_start(const corpus *corpus, corpus_reader *reader,
                                       const token_file *whole, const keyed_file *run, size_t count,
                                       riffle_error *err) {
    uint64_t ours[TOKENS_COMPARED], theirs[TOKENS_COMPARED];
    const token_file *opener[TOKENS_COMPARED + 1] = {0};
    const size_t length = min_u64(TOKENS_COMPARED, whole->tokens);
    TRY(read_start(corpus, reader, whole, ours, err));
    for (size_t at = 0; at < length; at++)
        for (size_t i = 0; i < count && (at == 0 || opener[at]) && !opener[length]; i++) {
            const token_file *part = file_of(corpus, &run[i]);
            const size_t compared = min_u64(length - at, part->tokens);
            TRY(read_start(corpus, reader, part, theirs, err));
            if (part != whole && memcmp(ours + at, theirs, compared * sizeof *ours) == 0)
                opener[at + compared] = at == 0 ? part : opener[at];
        }
    if (!opener[length])
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s is as long as %zu other files together, and begins as %s does, so it seems to "
                "be their merge, and the tokens would repeat; name either it or them",
                whole->path, count - 1, opener[length]->path);
}

/* Tools such as Megatron's leave the parts beside the file that they were merged into, which would
 * repeat every token. Files of a few tokens may agree by chance. */
static riffle_status refuse_merge(const corpus *corpus, const keyed_file *run, size_t count,
                                  riffle_error *err) {
    const token_file *largest = file_of(corpus, run);
    uint64_t total = 0;
    for (const keyed_file *each = run; each < run + count; each++) {
        total += file_of(corpus, each)->tokens;
        if (file_of(corpus, each)->tokens > largest->tokens)
            largest = file_of(corpus, each);
    }
    if (count < 3 || largest->tokens < TOKENS_ENOUGH || total != 2 * largest->tokens)
        return RIFFLE_OK;
    corpus_reader *reader;
    TRY(corpus_reader_create(corpus, true, &reader, err));
    const riffle_status status = refuse_same_start(corpus, reader, largest, run, count, err);
    corpus_reader_destroy(reader);
    return status;
}

static bool has_part(const file_kind *kind, file_part part) {
    return part == PART_MASK     ? kind->has_loss_mask
           : part == PART_LABELS ? kind->has_labels
                                 : kind_has(kind, part);
}

static riffle_status refuse_partial(const corpus *corpus, const corpus_source *source,
                                    file_part part, riffle_error *err) {
    static const char *const nouns[] = {[PART_MASK] = "a loss mask",
                                        [PART_PADDING] = "an attention mask",
                                        [PART_POSITIONS] = "position ids"};
    const token_file *with = NULL, *without = NULL;
    for (size_t i = source->file_count; i > 0; i--) {
        const token_file *file = &corpus->files.items[source->first_file + i - 1];
        if (file->tokens > 0)
            *(has_part(file->kind, part) ? &with : &without) = file;
    }
    if (!with || !without)
        return RIFFLE_OK;
    if (part == PART_LABELS)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s stores shifted labels and %s does not; make them separate sources",
                    with->path, without->path);
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s has %s and %s has none; write that file again with it, or set `partial_mask` "
                "if all its tokens count",
                with->path, nouns[part], without->path);
}

static riffle_status check_source(const corpus *corpus, const corpus_source *source,
                                  riffle_error *err) {
    const read_options *options = &source->options;
    if (source->file_count < 2)
        return RIFFLE_OK;
    if (!options->allows_repeats)
        TRY(check_by(corpus, source, stat_hash_of, refuse_links, err));
    TRY(check_by(corpus, source, group_of, refuse_formats, err));
    TRY(check_by(corpus, source, group_of, refuse_flags, err));
    TRY(check_by(corpus, source, group_of, refuse_merge, err));
    TRY(check_by(corpus, source, letters_of, refuse_merge, err));
    if (!options->allows_mixed_labels)
        TRY(refuse_partial(corpus, source, PART_LABELS, err));
    for (file_part part = PART_MASK; part < PART_INDEX && !options->allows_partial_mask; part++)
        if (part != PART_LABELS)
            TRY(refuse_partial(corpus, source, part, err));
    return RIFFLE_OK;
}

riffle_status source_check(const corpus *corpus, riffle_error *err) {
    for (size_t s = 0; s < corpus->sources.count; s++)
        TRY(check_source(corpus, &corpus->sources.items[s], err));
    if (corpus->files.count > MANY_FILES)
        malloc_trim(0); /* or malloc would keep what the sorting took */
    return RIFFLE_OK;
}
