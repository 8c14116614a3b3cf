#include "runtime/catalog/overlap.h"

#include "runtime/settings/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Some tokens of one file. Each is listed under two keys: a link has another path than its file,
 * and a copy on another node has another inode. */
typedef struct file_piece {
    uint64_t key;
    span tokens; /* numbered in the file */
    const token_file *file;
} file_piece;

typedef ARRAY_OF(file_piece) piece_list;

/* One side of a comparison. `tokens_of` says which tokens of each source take part. */
typedef struct side {
    const catalog *catalog;
    span (*tokens_of)(const catalog *catalog, uint32_t source);
    piece_list pieces;
} side;

/* Fails if it is a fault that these two sources both have `shared` tokens of a file. */
typedef riffle_status (*overlap_judge)(const catalog_source *a, const catalog_source *b,
                                       const token_file *file, span shared, riffle_error *err);

static riffle_status add_file(piece_list *pieces, const token_file *file, span tokens,
                              riffle_error *err) {
    const span own = span_overlap(tokens, (span){file->first, file->tokens});
    if (own.count == 0)
        return RIFFLE_OK;
    const file_stamp probed = layout_of(file).stamp;
    const uint64_t stamp[] = {probed.stat_hash, probed.content_hash};
    file_piece piece = {
        XXH3_64bits_withSeed(file->path, strlen(file->path), file->kind->dataset_hash),
        {own.first - file->first, own.count},
        file};
    TRY(ARRAY_PUSH(pieces, piece, err));
    piece.key = XXH3_64bits_withSeed(stamp, sizeof stamp, file->kind->dataset_hash);
    return ARRAY_PUSH(pieces, piece, err);
}

static int by_key(const void *a, const void *b) {
    return compare_u64(((const file_piece *)a)->key, ((const file_piece *)b)->key);
}

static riffle_status list_pieces(side *self, riffle_error *err) {
    const corpus *corpus = &self->catalog->corpus;
    for (uint32_t s = 0; s < self->catalog->listed; s++) {
        const corpus_source *stored = &corpus->sources.items[s];
        const span tokens = self->tokens_of(self->catalog, s);
        for (size_t i = 0; tokens.count > 0 && i < stored->file_count; i++)
            TRY(add_file(&self->pieces, &corpus->files.items[stored->first_file + i], tokens, err));
    }
    if (self->pieces.count > 1)
        qsort(self->pieces.items, self->pieces.count, sizeof(file_piece), by_key);
    return RIFFLE_OK;
}

static riffle_status judge_overlaps(side *a, side *b, overlap_judge judge, riffle_error *err) {
    TRY(list_pieces(a, err));
    if (a->pieces.count == 0)
        return RIFFLE_OK;
    TRY(list_pieces(b, err));
    const file_piece *others = b->pieces.items;
    for (size_t i = 0, first = 0; i < a->pieces.count; i++) {
        const file_piece *own = &a->pieces.items[i];
        while (first < b->pieces.count && others[first].key < own->key)
            first++;
        for (size_t j = first; j < b->pieces.count && others[j].key == own->key; j++) {
            const span shared = span_overlap(own->tokens, others[j].tokens);
            if (shared.count > 0)
                TRY(judge(&a->catalog->sources[own->file->source],
                          &b->catalog->sources[others[j].file->source], own->file, shared, err));
        }
    }
    return RIFFLE_OK;
}

static riffle_status compare(side a, side b, overlap_judge judge, riffle_error *err) {
    const riffle_status status = judge_overlaps(&a, &b, judge, err);
    free(a.pieces.items);
    free(b.pieces.items);
    return status;
}

static span held_out_tokens(const catalog *self, uint32_t s) {
    return (span){0, self->sources[s].settings.holdout};
}

static span given_tokens(const catalog *self, uint32_t s) {
    return self->fingerprints[s].tokens;
}

static riffle_status refuse_leak(const catalog_source *holder, const catalog_source *giver,
                                 const token_file *file, span shared, riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s`: %s: it would give %" PRIu64 " tokens of this file that `%s` holds "
                "out; give it a `holdout` that covers them, or leave the file out of its `path`",
                giver->settings.name, file->path, shared.count, holder->settings.name);
}

riffle_status overlap_check_holdouts(const catalog *self, riffle_error *err) {
    if (self->listed == 1 || self->job.split == SPLIT_VALIDATION)
        return RIFFLE_OK;
    return compare((side){.catalog = self, .tokens_of = held_out_tokens},
                   (side){.catalog = self, .tokens_of = given_tokens}, refuse_leak, err);
}

static riffle_status refuse_training(const catalog_source *validator, const catalog_source *trainer,
                                     const token_file *file, span shared, riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s: source `%s` of one open loader trains on %" PRIu64 " tokens of this file that "
                "source `%s` of another gives as `split: validation`; give both the same `holdout`",
                file->path, trainer->settings.name, shared.count, validator->settings.name);
}

static riffle_status check_splits(const catalog *validation, const catalog *training,
                                  riffle_error *err) {
    if (validation->job.split != SPLIT_VALIDATION || training->job.evaluation)
        return RIFFLE_OK;
    return compare((side){.catalog = validation, .tokens_of = given_tokens},
                   (side){.catalog = training, .tokens_of = given_tokens}, refuse_training, err);
}

/* A source that is used whole is apart from no other. One that grows has its `range` applied to
 * each new part, so a resume may give it tokens from anywhere. */
static span tokens_of_a_part(const catalog *self, uint32_t s) {
    const decimal *range = self->sources[s].settings.range;
    const bool is_whole =
        range[0].digits == 0 && decimal_compare(range[1], (decimal){.digits = 1}) == 0;
    return is_whole ? (span){0} : catalog_readable_tokens(self, s);
}

static riffle_status refuse_if_apart(const catalog_source *own, const catalog_source *other,
                                     const token_file *file, span shared, riffle_error *err) {
    const source_settings *a = &own->settings, *b = &other->settings;
    if (decimal_compare(a->range[1], b->range[0]) > 0 &&
        decimal_compare(b->range[1], a->range[0]) > 0)
        return RIFFLE_OK;
    const option range = {.kind = OPTION_RANGE};
    char texts[2][OPTION_TEXT_SIZE];
    if (a->grows || b->grows)
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "source `%s` (`range` %s) and source `%s` of a loader that is open (%s) would "
            "come to share tokens of %s, since a `range` moves when its source grows; use "
            "`holdout` and `split: validation`, or give the validation set files of its own",
            a->name, option_format(&range, a->range, texts[0]), b->name,
            option_format(&range, b->range, texts[1]), file->path);
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s` (`range` %s under `%s`) and source `%s` of a loader that is open (%s "
                "under `%s`) share %" PRIu64 " tokens of %s, since a `range` counts tokens or "
                "documents, by packing; use `holdout` and `split: validation` instead",
                a->name, option_format(&range, a->range, texts[0]), packing_names[a->packing],
                b->name, option_format(&range, b->range, texts[1]), packing_names[b->packing],
                shared.count, file->path);
}

riffle_status overlap_check_loaders(const catalog *self, const catalog *other, riffle_error *err) {
    TRY(check_splits(self, other, err));
    TRY(check_splits(other, self, err));
    return compare((side){.catalog = self, .tokens_of = tokens_of_a_part},
                   (side){.catalog = other, .tokens_of = tokens_of_a_part}, refuse_if_apart, err);
}
