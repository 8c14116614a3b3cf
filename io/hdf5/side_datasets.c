#include "io/hdf5/side_datasets.h"

#include "base/arithmetic.h"
#include "io/formats/native.h"
#include "io/hdf5/find_dataset.h"
#include "io/hdf5/lookalikes.h"
#include "io/hdf5/probe.h"
#include "io/hdf5/side_names.h"

#include <stdio.h>
#include <string.h>

riffle_status hdf5_side_dataset_open(const hdf5_dataset *tokens, const read_options *options,
                                     file_part part, size_t cache_bytes, hdf5_dataset *out,
                                     riffle_error *err) {
    char path[HDF5_NAME_BYTES];
    string_list names = {0};
    riffle_status status = hdf5_list_siblings(tokens, &names, err);
    if (status == RIFFLE_OK)
        status = hdf5_find_side_name(tokens, &names, options, part, path, err);
    if (status == RIFFLE_OK)
        status = hdf5_dataset_open_beside(out, tokens, path, part_is_mask(part), cache_bytes, err);
    string_list_clear(&names);
    return status;
}

typedef struct search {
    hdf5_dataset *tokens;
    const read_options *options;
    file_layout *layout;
    file_details *details;
    string_list names;
} search;

static riffle_status take_part(const search *self, file_part part, const hdf5_dataset *dataset,
                               riffle_error *err) {
    file_layout *layout = self->layout;
    if (!hdf5_same_shape(self->tokens, dataset))
        return FAIL(err, RIFFLE_ERR_DATA, "%s has not the shape of %s", dataset->name,
                    self->tokens->name);
    TRY(hdf5_storage_probe(dataset, layout, &layout->kind.arrays[part], &layout->offsets[part],
                           NULL, err));
    const bool is_native = !self->options->parts[part].dataset &&
                           strcasecmp(basename(dataset->name), native_names[part]) == 0;
    if (is_native && layout->kind.checksummed_parts)
        layout->kind.checksummed_parts |= (uint8_t)(1U << part);
    layout->kind.has_loss_mask |= part == PART_MASK;
    layout->kind.has_labels |=
        part == PART_LABELS && is_native && self->details->native_version > 0;
    layout->kind.has_start_flags |= part == PART_POSITIONS && is_native;
    snprintf(self->details->parts[part], sizeof *self->details->parts, "%.255s",
             basename(dataset->name));
    return RIFFLE_OK;
}

static riffle_status open_part(const search *self, file_part part, const char *path,
                               riffle_error *err) {
    const bool is_named = self->options->parts[part].dataset != NULL;
    hdf5_object object;
    TRY(hdf5_look_at(self->tokens->file, path, &object, err));
    if (is_named && object <= HDF5_NO_DATASET)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "there is no dataset %s; check `%s_dataset`", path,
                    part_keys[part]);
    /* Strings, or a few values for each document, are labels for a classifier, and are ignored. */
    if ((part == PART_LABELS || part == PART_POSITIONS) && !is_named &&
        (object < HDF5_FLAGS || !hdf5_is_per_token(self->tokens, path, part)))
        return RIFFLE_OK;
    hdf5_dataset dataset;
    riffle_status status =
        hdf5_dataset_open_beside(&dataset, self->tokens, path, part_is_mask(part), 0, err);
    if (status == RIFFLE_OK)
        status = take_part(self, part, &dataset, err);
    hdf5_dataset_close(&dataset);
    return status;
}

static riffle_status probe_part(const search *self, file_part part, riffle_error *err) {
    const part_choice *choice = &self->options->parts[part];
    /* A native file's labels are not a mask, so they are wanted even if masks are ignored. */
    const bool is_wanted =
        options_want(self->options, part) ||
        (part == PART_LABELS && !choice->is_off && self->details->native_version > 0);
    if (!is_wanted || choice->is_in_files)
        return RIFFLE_OK;
    char path[HDF5_NAME_BYTES];
    TRY(hdf5_find_side_name(self->tokens, &self->names, self->options, part, path, err));
    const riffle_status status = *path ? open_part(self, part, path, err) : RIFFLE_OK;
    if (status == RIFFLE_ERR_DATA)
        error_append(err, "; to do without it, set `%s_dataset` to none%s", part_keys[part],
                     part == PART_POSITIONS ? "" : ", or `loss_mask` to false");
    return status;
}

static riffle_status read_entry(hdf5_dataset *index, uint64_t number, uint64_t *value,
                                riffle_error *err) {
    uint64_t stored;
    TRY(hdf5_dataset_read_run(index, 0, &(token_range){number, 1, &stored}, err));
    encoding_widen(index->encoding, &stored, 1, value);
    return RIFFLE_OK;
}

/* An index that does not fit the tokens is marked as broken, and is an error only if it is used. */
static riffle_status probe_index(const search *self, hdf5_dataset *index, riffle_error *err) {
    file_layout *layout = self->layout;
    stored_array array = {0};
    uint64_t offset = 0;
    char path[HDF5_NAME_BYTES];
    TRY(hdf5_find_side_name(self->tokens, &self->names, self->options, PART_INDEX, path, err));
    if (!*path)
        return RIFFLE_OK;
    TRY(hdf5_look_at(self->tokens->file, path, &(hdf5_object){0}, err));
    layout->kind.bounds = BOUNDS_BROKEN;
    layout->documents = 1;
    riffle_error unusable;
    if (hdf5_dataset_open_beside(index, self->tokens, path, false, 0, &unusable) != RIFFLE_OK ||
        index->dimensions != 1 || index->is_ragged)
        return RIFFLE_OK;
    const riffle_status status = hdf5_storage_probe(index, layout, &array, &offset, NULL, err);
    if (status != RIFFLE_OK)
        return self->options->needs_bounds ? status : RIFFLE_OK;
    uint64_t first = 1, last = 0;
    if (index->tokens > 0) {
        TRY(read_entry(index, 0, &first, err));
        TRY(read_entry(index, index->tokens - 1, &last, err));
    }
    layout->documents = max_u64(index->tokens, 2) - 1;
    if (last != layout->tokens)
        return RIFFLE_OK;
    layout->kind.bounds = first == 0 ? BOUNDS_OFFSETS : BOUNDS_ENDS;
    layout->documents = index->tokens - (first == 0);
    layout->kind.arrays[PART_INDEX] = array;
    layout->offsets[PART_INDEX] = offset;
    if (layout->kind.checksummed_parts)
        layout->kind.checksummed_parts |= 1U << PART_INDEX;
    return RIFFLE_OK;
}

static riffle_status probe_all(const search *self, riffle_error *err) {
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        TRY(probe_part(self, part, err));
    TRY(hdf5_refuse_lookalikes(self->tokens, &self->names, self->options, err));
    if (self->details->native_version < 0)
        TRY(hdf5_refuse_lookalikes_elsewhere(self->tokens, self->options, err));
    hdf5_dataset index = {0};
    const riffle_status status =
        self->layout->kind.bounds == BOUNDS_NONE ? probe_index(self, &index, err) : RIFFLE_OK;
    hdf5_dataset_close(&index);
    return status;
}

riffle_status hdf5_side_datasets_probe(hdf5_dataset *tokens, const read_options *options,
                                       file_layout *layout, file_details *details,
                                       riffle_error *err) {
    search self = {.tokens = tokens, .options = options, .layout = layout, .details = details};
    riffle_status status = hdf5_list_siblings(tokens, &self.names, err);
    if (status == RIFFLE_OK)
        status = probe_all(&self, err);
    string_list_clear(&self.names);
    return status;
}
