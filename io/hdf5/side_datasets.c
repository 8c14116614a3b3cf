#include "io/hdf5/side_datasets.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "io/formats/native.h"
#include "io/hdf5/find_dataset.h"
#include "io/hdf5/lock.h"
#include "io/hdf5/lookalikes.h"
#include "io/hdf5/probe.h"

#include <stdio.h>
#include <string.h>

/* stored_array.name is an index into these, or NAMED_BY_USER. */
static const struct known_name {
    const char *name;
    file_part part;
    bool is_fallback; /* to another of its part; otherwise two leave doubt */
} known[] = {{NATIVE_MASK, PART_MASK, false},        {"completion_mask", PART_MASK, false},
             {"assistant_masks", PART_MASK, false},  {"assistant_mask", PART_MASK, false},
             {"label_mask", PART_MASK, false},       {"labels_mask", PART_MASK, false},
             {"input_mask", PART_MASK, true},        {NATIVE_LABELS, PART_LABELS, false},
             {NATIVE_PADDING, PART_PADDING, false},  {"position_ids", PART_POSITIONS, false},
             {"pos_ids", PART_POSITIONS, true},      {"positions", PART_POSITIONS, true},
             {NATIVE_STARTS, PART_POSITIONS, false}, {NATIVE_OFFSETS, PART_INDEX, false}};

enum { NAMED_BY_USER = LENGTH_OF(known) };

static size_t known_index(const char *name) {
    size_t index = 0;
    while (index < LENGTH_OF(known) && strcasecmp(known[index].name, name) != 0)
        index++;
    return index;
}

file_part hdf5_part_by_name(const char *name) {
    for (file_part part = 0; part < (file_part)NATIVE_PARTS; part++)
        if (strcmp(name, native_checksum_names[part]) == 0)
            return PART_INDEX;
    const size_t index = known_index(name);
    return index < LENGTH_OF(known) ? known[index].part : PART_TOKENS;
}

static bool has_native_name(const stored_array *array, file_part part) {
    return array->name != NAMED_BY_USER && strcmp(known[array->name].name, native_names[part]) == 0;
}

/* The other members of the tokens' group, by their whole names. */
typedef struct siblings {
    const hdf5_dataset *tokens;
    string_list names;
    riffle_error *err;
} siblings;

static int group_length(const hdf5_dataset *tokens) {
    return (int)(basename(tokens->name) - tokens->name);
}

static herr_t add_sibling(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    (void)group, (void)link;
    siblings *self = context;
    if (strcmp(name, basename(self->tokens->name)) == 0)
        return 0;
    return string_list_add(&self->names, self->err, "%.*s%s", group_length(self->tokens),
                           self->tokens->name, name) != RIFFLE_OK;
}

/* Clear `names` even after a failure. */
static riffle_status list_siblings(const hdf5_dataset *tokens, string_list *names,
                                   riffle_error *err) {
    char group[HDF5_NAME_BYTES];
    snprintf(group, sizeof group, "%.*s", group_length(tokens), tokens->name);
    siblings found = {.tokens = tokens, .err = err};
    const herr_t result = H5Literate_by_name(tokens->file, group, H5_INDEX_NAME, H5_ITER_INC, NULL,
                                             add_sibling, &found, H5P_DEFAULT);
    *names = found.names;
    if (result < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA, "the file is damaged: cannot list its datasets");
    return result == 0 ? RIFFLE_OK : RIFFLE_ERR_MEMORY;
}

/* A name without a leading slash is looked for beside the tokens, and then from the root. */
static void resolve_named(const hdf5_dataset *tokens, const char *name, char out[HDF5_NAME_BYTES]) {
    snprintf(out, HDF5_NAME_BYTES, "%.*s%s", name[0] == '/' ? 0 : group_length(tokens),
             tokens->name, name);
    if (name[0] != '/' && H5Lexists(tokens->file, out, H5P_DEFAULT) <= 0)
        snprintf(out, HDF5_NAME_BYTES, "/%s", name);
}

static const char *sibling_called(const string_list *names, size_t index) {
    for (size_t i = 0; i < names->count; i++)
        if (strcasecmp(basename(names->items[i]), known[index].name) == 0)
            return names->items[i];
    return NULL;
}

riffle_status hdf5_side_dataset_open(const hdf5_dataset *tokens, const read_options *options,
                                     const stored_array *array, file_part part, size_t cache_bytes,
                                     hdf5_dataset *out, riffle_error *err) {
    char path[HDF5_NAME_BYTES] = "";
    string_list names = {0};
    riffle_status status = RIFFLE_OK;
    if (array->name == NAMED_BY_USER)
        resolve_named(tokens, options->parts[part].dataset, path);
    else
        status = list_siblings(tokens, &names, err);
    const char *name = names.count > 0 ? sibling_called(&names, array->name) : NULL;
    if (status == RIFFLE_OK)
        status = hdf5_dataset_open_beside(out, tokens, name ? name : path, part_is_mask(part),
                                          cache_bytes, err);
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

/* Leaves `path` empty if the file has no such part. */
static riffle_status find_known(const search *self, file_part part, stored_array *array,
                                char path[HDF5_NAME_BYTES], riffle_error *err) {
    *path = '\0';
    for (size_t index = 0; index < LENGTH_OF(known); index++) {
        const char *name = known[index].part == part ? sibling_called(&self->names, index) : NULL;
        if (!name || (*path && known[index].is_fallback) || hdf5_is_named(self->options, name))
            continue;
        if (*path)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "both %s and %s could be its %s; name one with `%s_dataset`", path, name,
                        part_keys[part], part_keys[part]);
        snprintf(path, HDF5_NAME_BYTES, "%s", name);
        array->name = (uint8_t)index;
    }
    return RIFFLE_OK;
}

static riffle_status take_part(const search *self, file_part part, stored_array array,
                               const hdf5_dataset *dataset, riffle_error *err) {
    file_layout *layout = self->layout;
    if (!hdf5_same_shape(self->tokens, dataset))
        return FAIL(err, RIFFLE_ERR_DATA, "%s has not the shape of %s", dataset->name,
                    self->tokens->name);
    TRY(hdf5_storage_probe(dataset, layout, &array, NULL, err));
    layout->arrays[part] = array;
    const bool is_native = has_native_name(&array, part);
    if (is_native && layout->checksummed_parts)
        layout->checksummed_parts |= 1U << part;
    layout->has_loss_mask |= part == PART_MASK;
    layout->has_labels |= part == PART_LABELS && is_native && self->details->native_version > 0;
    layout->has_start_flags |= part == PART_POSITIONS && is_native;
    snprintf(self->details->parts[part], sizeof *self->details->parts, "%.255s",
             basename(dataset->name));
    return RIFFLE_OK;
}

static riffle_status open_part(const search *self, file_part part, stored_array array,
                               const char *path, riffle_error *err) {
    const bool is_named = array.name == NAMED_BY_USER;
    hdf5_object object;
    TRY(hdf5_look_at(self->tokens->file, path, &object, err));
    if (is_named && object <= HDF5_NO_DATASET)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "there is no dataset %s; check `%s_dataset`", path,
                    part_keys[part]);
    /* A few labels for each document, or words, are a classifier's. */
    if ((part == PART_LABELS || part == PART_POSITIONS) && !is_named &&
        (object < HDF5_FLAGS || !hdf5_is_per_token(self->tokens, path, part)))
        return RIFFLE_OK;
    hdf5_dataset dataset;
    riffle_status status =
        hdf5_dataset_open_beside(&dataset, self->tokens, path, part_is_mask(part), 0, err);
    if (status == RIFFLE_OK)
        status = take_part(self, part, array, &dataset, err);
    hdf5_dataset_close(&dataset);
    return status;
}

static riffle_status probe_part(const search *self, file_part part, riffle_error *err) {
    const part_choice *choice = &self->options->parts[part];
    /* A native file's labels are no mask. */
    const bool is_wanted =
        options_want(self->options, part) ||
        (part == PART_LABELS && !choice->is_off && self->details->native_version > 0);
    if (!is_wanted || choice->is_in_files)
        return RIFFLE_OK;
    stored_array array = {.name = NAMED_BY_USER};
    char path[HDF5_NAME_BYTES];
    if (choice->dataset)
        resolve_named(self->tokens, choice->dataset, path);
    else
        TRY(find_known(self, part, &array, path, err));
    const riffle_status status = *path ? open_part(self, part, array, path, err) : RIFFLE_OK;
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

/* An index that opens but does not fit is no error until it is needed. */
static riffle_status probe_index(const search *self, hdf5_dataset *index, riffle_error *err) {
    file_layout *layout = self->layout;
    stored_array array = {0};
    char path[HDF5_NAME_BYTES];
    TRY(find_known(self, PART_INDEX, &array, path, err));
    if (!*path)
        return RIFFLE_OK;
    TRY(hdf5_look_at(self->tokens->file, path, &(hdf5_object){0}, err));
    layout->bounds = BOUNDS_BROKEN;
    layout->documents = 1;
    riffle_error unusable;
    if (hdf5_dataset_open_beside(index, self->tokens, path, false, 0, &unusable) != RIFFLE_OK ||
        index->dimensions != 1 || index->is_ragged)
        return RIFFLE_OK;
    const riffle_status status = hdf5_storage_probe(index, layout, &array, NULL, err);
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
    layout->bounds = first == 0 ? BOUNDS_OFFSETS : BOUNDS_ENDS;
    layout->documents = index->tokens - (first == 0);
    layout->arrays[PART_INDEX] = array;
    if (layout->checksummed_parts)
        layout->checksummed_parts |= 1U << PART_INDEX;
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
        self->layout->bounds == BOUNDS_NONE ? probe_index(self, &index, err) : RIFFLE_OK;
    hdf5_dataset_close(&index);
    return status;
}

riffle_status hdf5_side_datasets_probe(hdf5_dataset *tokens, const read_options *options,
                                       file_layout *layout, file_details *details,
                                       riffle_error *err) {
    search self = {.tokens = tokens, .options = options, .layout = layout, .details = details};
    riffle_status status = list_siblings(tokens, &self.names, err);
    if (status == RIFFLE_OK)
        status = probe_all(&self, err);
    string_list_clear(&self.names);
    return status;
}
