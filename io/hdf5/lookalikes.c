#include "io/hdf5/lookalikes.h"

#include "base/arithmetic.h"
#include "base/rows.h"
#include "io/hdf5/find_dataset.h"
#include "io/hdf5/lock.h"
#include "io/hdf5/probe.h"
#include "io/hdf5/side_names.h"
#include "io/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file may have a dataset for each document. Past this many, only their names are checked. */
enum { DATASETS_OPENED_MAX = 64 };

enum { SAMPLE = 2048 };

bool hdf5_same_shape(const hdf5_dataset *a, const hdf5_dataset *b) {
    return a->dimensions == b->dimensions && a->rows == b->rows && a->planes == b->planes &&
           a->columns == b->columns && a->is_ragged == b->is_ragged;
}

bool hdf5_is_per_token(const hdf5_dataset *tokens, const char *name, file_part part) {
    const hid_t data = H5Dopen2(tokens->file, name, H5P_DEFAULT);
    const hid_t space = H5Dget_space(data), type = H5Dget_type(data);
    const uint64_t values = (uint64_t)H5Sget_simple_extent_npoints(space);
    const bool is_ragged = H5Tget_class(type) == H5T_VLEN;
    const bool has_integers = H5Tget_class(type) == H5T_INTEGER;
    hdf5_release(type);
    hdf5_release(space);
    hdf5_release(data);
    if (is_ragged || tokens->is_ragged)
        return is_ragged || values > 2 * tokens->columns;
    /* The labels may cover only the answer in each row. */
    if (part == PART_LABELS && has_integers && tokens->dimensions == 2 &&
        values >= 2 * tokens->rows)
        return true;
    /* A mask may be packed, eight tokens to a byte. */
    return values == tokens->tokens ||
           (values != tokens->rows && values * (part == PART_LABELS ? 2 : 8) >= tokens->tokens);
}

typedef struct sample {
    size_t count;
    uint64_t values[SAMPLE];
} sample;

static riffle_status take_sample(hdf5_dataset *dataset, sample *out, riffle_error *err) {
    uint64_t stored[SAMPLE];
    hvl_t row = {0};
    out->count = min_u64(SAMPLE, dataset->tokens);
    if (out->count > 0 && dataset->is_ragged) {
        TRY(hdf5_dataset_read_rows(dataset, 0, 1, &row, err));
        out->count = min_u64(SAMPLE, row.len);
    } else {
        TRY(hdf5_dataset_read_run(dataset, 0, &(token_range){0, out->count, stored}, err));
    }
    encoding_widen(dataset->encoding, row.p ? row.p : stored, out->count, out->values);
    free(row.p);
    return RIFFLE_OK;
}

/* What a dataset of the tokens' shape seems to be; PART_TOKENS for neither a mask nor labels. */
static file_part classify(const sample *tokens, const sample *other, bool has_integers) {
    const size_t count = min_u64(tokens->count, other->count);
    const uint64_t *values = other->values;
    size_t zeros = 0, ones = 0, masked = 0, same = 0, shifted = 0;
    for (size_t i = 0; i < count; i++) {
        zeros += values[i] == 0;
        ones += values[i] == 1;
        masked += (int64_t)values[i] == MASKED_LABEL || (int64_t)values[i] == -1;
        same += values[i] == tokens->values[i];
        shifted +=
            i + 1 < count && values[i] == tokens->values[i + 1] && values[i] != tokens->values[i];
    }
    /* A mask may also hold floating-point weights, of which 0 masks a token. */
    if (count > 1 && same < count && (zeros + ones == count || (!has_integers && zeros > 1)))
        return PART_MASK;
    const bool has_masked_tokens =
        masked > 0 && same < count && 2 * (masked + same + shifted) > count;
    return has_integers && (has_masked_tokens || 2 * shifted > count) ? PART_LABELS : PART_TOKENS;
}

static riffle_status look_inside(hdf5_dataset *tokens, const char *name, bool has_integers,
                                 file_part *seems, riffle_error *err) {
    hdf5_dataset other;
    sample ours, theirs;
    riffle_status status = RIFFLE_OK;
    /* HDF5 has opened it before, so a failure here only means a shape unlike the tokens'. */
    if (hdf5_dataset_open_beside(&other, tokens, name, true, 0, &(riffle_error){0}) == RIFFLE_OK &&
        hdf5_same_shape(tokens, &other)) {
        status = hdf5_storage_describe(&other, &(hdf5_storage){0}, err);
        if (status == RIFFLE_OK)
            status = take_sample(tokens, &ours, err);
        if (status == RIFFLE_OK)
            status = take_sample(&other, &theirs, err);
        if (status == RIFFLE_OK)
            *seems = classify(&ours, &theirs, has_integers);
    }
    hdf5_dataset_close(&other);
    return status;
}

static bool is_decided(const read_options *options, file_part part) {
    const part_choice *choice = &options->parts[part];
    return !options_want(options, part) || choice->dataset || choice->is_in_files;
}

static bool is_all_decided(const read_options *options) {
    return is_decided(options, PART_MASK) && is_decided(options, PART_LABELS);
}

static riffle_status find_likeness(hdf5_dataset *tokens, const char *name, name_meaning meaning,
                                   file_part *seems, riffle_error *err) {
    hdf5_object object;
    *seems = PART_TOKENS;
    TRY(hdf5_look_at(tokens->file, name, &object, err));
    if (object < HDF5_FLAGS)
        return RIFFLE_OK;
    if (meaning.part == PART_TOKENS)
        return look_inside(tokens, name, object == HDF5_INTEGERS, seems, err);
    if (hdf5_is_per_token(tokens, name, meaning.part))
        *seems = meaning.part;
    return RIFFLE_OK;
}

static riffle_status refuse(const hdf5_dataset *tokens, const char *name, file_part seems,
                            riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s looks like the %s of %s; if it is, name it with `%s_dataset`. Else set "
                "that to the right dataset or to none, or `loss_mask` to false",
                name, seems == PART_PADDING ? "attention mask" : part_keys[seems], tokens->name,
                part_keys[seems]);
}

riffle_status hdf5_refuse_lookalikes(hdf5_dataset *tokens, const string_list *names,
                                     const read_options *options, riffle_error *err) {
    for (size_t i = 0; i < names->count && !is_all_decided(options); i++) {
        const char *name = names->items[i];
        if (hdf5_part_by_name(basename(name)) != PART_TOKENS || hdf5_is_named(options, name))
            continue;
        const name_meaning meaning = name_of_dataset(name);
        if (meaning.part >= PART_POSITIONS ||
            (meaning.part == PART_TOKENS && i >= DATASETS_OPENED_MAX))
            continue;
        file_part seems;
        if (find_likeness(tokens, name, meaning, &seems, err) != RIFFLE_OK) {
            error_append(err,
                         ". It may be a mask; to read the tokens alone, set `loss_mask` to false");
            return err->status;
        }
        if (seems != PART_TOKENS && !is_decided(options, seems))
            return refuse(tokens, name, seems, err);
    }
    return RIFFLE_OK;
}

typedef struct walk {
    const hdf5_dataset *tokens;
    const read_options *options;
    uint64_t key;
    riffle_error *err;
} walk;

static herr_t check_elsewhere(hid_t file, const char *name, const H5L_info_t *link, void *context) {
    (void)link;
    const walk *self = context;
    char path[HDF5_NAME_BYTES];
    snprintf(path, sizeof path, "/%s", name);
    const name_meaning meaning = name_of_whole(path);
    if (meaning.key != self->key || meaning.part == PART_TOKENS || meaning.part >= PART_POSITIONS ||
        names_share_folder(path, self->tokens->name) || is_decided(self->options, meaning.part))
        return 0;
    hdf5_object object;
    if (hdf5_look_at(file, path, &object, self->err) != RIFFLE_OK)
        return 1;
    if (object < HDF5_FLAGS || !hdf5_is_per_token(self->tokens, path, meaning.part))
        return 0;
    return refuse(self->tokens, path, meaning.part, self->err) != RIFFLE_OK;
}

riffle_status hdf5_refuse_lookalikes_elsewhere(const hdf5_dataset *tokens,
                                               const read_options *options, riffle_error *err) {
    const name_meaning own = name_of_whole(tokens->name);
    if (own.part != PART_TOKENS || is_all_decided(options))
        return RIFFLE_OK;
    walk self = {tokens, options, own.key, err};
    const herr_t result =
        H5Lvisit(tokens->file, H5_INDEX_NAME, H5_ITER_INC, check_elsewhere, &self);
    if (result < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA,
                         "cannot list its datasets; it is damaged, or needs a newer HDF5");
    return result == 0 ? RIFFLE_OK : err->status;
}
