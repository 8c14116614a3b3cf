#include "io/hdf5/find_dataset.h"

#include "io/formats/native.h"
#include "io/hdf5/lock.h"
#include "io/hdf5/side_names.h"
#include "io/names.h"

#include <stdio.h>
#include <string.h>

enum { NAMES_SHOWN = 8 };

/* The datasets of a file that could be the wanted one. */
typedef struct candidates {
    file_part holds;
    bool takes_labels; /* set only if no other dataset can be the tokens */
    size_t count;
    char first[HDF5_NAME_BYTES];
    riffle_error names, fault;
} candidates;

static hdf5_object kind_of_dataset(hid_t data) {
    const hid_t stored = H5Dget_type(data), space = H5Dget_space(data);
    const hid_t inner = H5Tget_class(stored) == H5T_VLEN ? H5Tget_super(stored) : 0;
    const H5T_class_t class = H5Tget_class(inner > 0 ? inner : stored);
    const bool is_array = H5Sget_simple_extent_ndims(space) > 0;
    hdf5_release(inner);
    hdf5_release(space);
    hdf5_release(stored);
    if (is_array && class == H5T_INTEGER)
        return HDF5_INTEGERS;
    return is_array && (class == H5T_ENUM || class == H5T_FLOAT || class == H5T_BITFIELD)
               ? HDF5_FLAGS
               : HDF5_OTHER;
}

riffle_status hdf5_look_at(hid_t file, const char *name, hdf5_object *found, riffle_error *err) {
    *found = HDF5_ABSENT;
    if (H5Lexists(file, name, H5P_DEFAULT) <= 0) /* it also fails if a group on the way is absent */
        return RIFFLE_OK;
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    if (object < 0)
        return hdf5_refuse_unopened(name, err);
    *found = H5Iget_type(object) == H5I_DATASET ? kind_of_dataset(object) : HDF5_NO_DATASET;
    hdf5_release(object);
    return RIFFLE_OK;
}

static bool is_ruled_out(const candidates *found, const char *path) {
    const file_part part = hdf5_part_by_name(basename(path));
    if (part == found->holds || (part == PART_LABELS && found->takes_labels))
        return false;
    return part != PART_TOKENS;
}

static herr_t consider(hid_t file, const char *name, const H5L_info_t *link, void *context) {
    (void)link;
    candidates *found = context;
    hdf5_object object;
    if (is_ruled_out(found, name))
        return 0;
    if (hdf5_look_at(file, name, &object, &found->fault) != RIFFLE_OK)
        return 1; /* ends the walk */
    if (object < (part_is_mask(found->holds) ? HDF5_FLAGS : HDF5_INTEGERS))
        return 0;
    if (found->count++ == 0)
        snprintf(found->first, sizeof found->first, "/%s", name);
    if (found->count > NAMES_SHOWN) {
        error_append(&found->names, ", ...");
        return 1;
    }
    error_append(&found->names, "%s/%s", found->count > 1 ? ", " : "", name);
    return 0;
}

static riffle_status find_candidates(hid_t file, file_part holds, candidates *found,
                                     riffle_error *err) {
    *found = (candidates){.holds = holds};
    herr_t result = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, consider, found);
    if (result == 0 && found->count == 0 && holds == PART_TOKENS) {
        found->takes_labels = true;
        result = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, consider, found);
    }
    if (result < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA,
                         "cannot list its datasets; it is damaged, or needs a newer HDF5");
    if (found->fault.status != RIFFLE_OK)
        *err = found->fault;
    return found->fault.status;
}

/* Adds the advice to set the setting that names the dataset. */
static void append_key(file_part holds, riffle_error *err) {
    error_append(err, "; set `%s%sdataset`", holds == PART_TOKENS ? "" : part_keys[holds],
                 holds == PART_TOKENS ? "" : "_");
}

static riffle_status refuse_name(const hdf5_dataset *self, file_part holds, riffle_error *err) {
    candidates found;
    TRY(find_candidates(self->file, holds, &found, err));
    if (found.count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "there is no dataset %s, nor any other array of integers", self->name);
    error_set(err, RIFFLE_ERR_SETTINGS, "there is no dataset %s", self->name);
    append_key(holds, err);
    error_append(err, " to one of: %s", found.names.message);
    return RIFFLE_ERR_SETTINGS;
}

static riffle_status choose_only_one(hdf5_dataset *self, file_part holds, riffle_error *err) {
    candidates found;
    TRY(find_candidates(self->file, holds, &found, err));
    if (found.count == 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "no dataset is an array of integers; store the tokens as one");
    const file_part named = name_of_dataset(found.first).part;
    if (found.count == 1 &&
        (holds != PART_TOKENS || named == PART_TOKENS || named == PART_LABELS)) {
        memcpy(self->name, found.first, sizeof self->name);
        return RIFFLE_OK;
    }
    if (found.count == 1)
        error_set(err, RIFFLE_ERR_SETTINGS,
                  "its only array of integers, %s, is not named like tokens", found.first);
    else
        error_set(err, RIFFLE_ERR_SETTINGS, "several datasets could hold %s (%s)", part_keys[holds],
                  found.names.message);
    append_key(holds, err);
    return RIFFLE_ERR_SETTINGS;
}

/* Takes the name if it is that of a dataset. */
static riffle_status try_name(hdf5_dataset *self, const char *name, bool *is_taken,
                              riffle_error *err) {
    hdf5_object object;
    snprintf(self->name, sizeof self->name, "%s%s", name[0] == '/' ? "" : "/", name);
    TRY(hdf5_look_at(self->file, self->name, &object, err));
    *is_taken = object > HDF5_NO_DATASET;
    return RIFFLE_OK;
}

static riffle_status choose_name(hdf5_dataset *self, const read_options *options,
                                 riffle_error *err) {
    bool is_taken = false;
    if (options->dataset) {
        TRY(try_name(self, options->dataset, &is_taken, err));
        return is_taken ? RIFFLE_OK : refuse_name(self, options->holds, err);
    }
    TRY(try_name(self, native_names[options->holds], &is_taken, err));
    if (!is_taken && options->holds == PART_TOKENS)
        TRY(try_name(self, "input_ids", &is_taken, err));
    return is_taken ? RIFFLE_OK : choose_only_one(self, options->holds, err);
}

riffle_status hdf5_find_dataset(hdf5_dataset *self, const char *path, int fd,
                                const read_options *options, hid_t file_access, size_t cache_bytes,
                                riffle_error *err) {
    TRY(hdf5_dataset_open_file(self, path, fd, file_access, err));
    self->refuses_holes = options->refuses_holes;
    TRY(choose_name(self, options, err));
    return hdf5_dataset_open(self, part_is_mask(options->holds), cache_bytes, err);
}
