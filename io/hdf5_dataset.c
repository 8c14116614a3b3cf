#include "io/hdf5_dataset.h"

#include "base/arithmetic.h"
#include "io/hdf5_lock.h"
#include "io/native.h"

#include <stdio.h>
#include <string.h>

enum { NAMES_SHOWN = 8, CACHE_SLOTS = 4099 };

static void release(hid_t id) {
    if (id > 0)
        H5Idec_ref(id);
}

hid_t hdf5_read_access(void) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    /* Locking fails on some parallel file systems, and nothing writes these files. */
    H5Pset_file_locking(access, false, true);
    /* The sieve buffer would turn each small read into one of 64 KiB. */
    H5Pset_sieve_buf_size(access, 0);
    return access;
}

/* The datasets of a file that could hold tokens. */
typedef struct candidates {
    size_t count;
    char first[sizeof((hdf5_dataset){0}.name)];
    riffle_error names;
} candidates;

static bool is_dataset(hid_t file, const char *name) {
    const hid_t data = H5Dopen2(file, name, H5P_DEFAULT);
    release(data);
    return data >= 0;
}

static bool holds_integers(hid_t file, const char *name) {
    const hid_t data = H5Dopen2(file, name, H5P_DEFAULT);
    if (data < 0)
        return false;
    const hid_t type = H5Dget_type(data), space = H5Dget_space(data);
    const H5T_class_t class = H5Tget_class(type);
    const bool found =
        (class == H5T_INTEGER || class == H5T_VLEN) && H5Sget_simple_extent_ndims(space) > 0;
    release(space);
    release(type);
    release(data);
    return found;
}

static bool is_companion(const char *path) {
    const char *name = basename(path);
    return strcmp(name, "doc_offsets") == 0 || strcmp(name, "loss_mask") == 0 ||
           strcmp(name, NATIVE_CHECKSUMS) == 0;
}

static herr_t consider(hid_t file, const char *name, const H5L_info_t *link, void *context) {
    (void)link;
    candidates *found = context;
    if (is_companion(name) || !holds_integers(file, name))
        return 0;
    if (found->count++ == 0)
        snprintf(found->first, sizeof found->first, "/%s", name);
    if (found->count > NAMES_SHOWN) {
        error_append(&found->names, ", ...");
        return 1; /* ends the walk */
    }
    error_append(&found->names, "%s/%s", found->count > 1 ? ", " : "", name);
    return 0;
}

static riffle_status find_candidates(hid_t file, candidates *found, riffle_error *err) {
    *found = (candidates){0};
    if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, consider, found) < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA, "the file is damaged: cannot list its datasets");
    return RIFFLE_OK;
}

static riffle_status choose_name(hdf5_dataset *self, const char *wanted, riffle_error *err) {
    if (!wanted && is_dataset(self->file, NATIVE_TOKENS))
        wanted = NATIVE_TOKENS;
    if (wanted) {
        snprintf(self->name, sizeof self->name, "%s%s", wanted[0] == '/' ? "" : "/", wanted);
        return RIFFLE_OK;
    }
    candidates found;
    TRY(find_candidates(self->file, &found, err));
    if (found.count == 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "no dataset is an array of integers; store the tokens as one");
    if (found.count > 1)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "several datasets could hold tokens (%s); set `dataset`", found.names.message);
    memcpy(self->name, found.first, sizeof self->name);
    return RIFFLE_OK;
}

static riffle_status refuse_name(const hdf5_dataset *self, riffle_error *err) {
    candidates found;
    TRY(find_candidates(self->file, &found, err));
    if (found.count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "there is no dataset %s, nor any other array of integers", self->name);
    return FAIL(err, RIFFLE_ERR_SETTINGS, "there is no dataset %s; set `dataset` to one of: %s",
                self->name, found.names.message);
}

static riffle_status learn_type(hdf5_dataset *self, riffle_error *err) {
    self->type = H5Dget_type(self->data);
    const H5T_class_t class = H5Tget_class(self->type);
    if (class != H5T_INTEGER)
        return FAIL(err, RIFFLE_ERR_DATA, "%s holds %s; store the tokens as a 1-D integer array",
                    self->name,
                    class == H5T_FLOAT  ? "floating-point numbers"
                    : class == H5T_VLEN ? "variable-length rows, which Riffle cannot read yet"
                                        : "no integers");
    const size_t width = H5Tget_size(self->type);
    self->converted =
        width > 8 || (width & (width - 1)) != 0 || H5Tget_precision(self->type) != 8 * width;
    if (self->converted) {
        release(self->type);
        self->type = H5Tcopy(H5T_STD_I64LE);
    }
    self->encoding.width = (uint8_t)H5Tget_size(self->type);
    self->encoding.is_signed = H5Tget_sign(self->type) != H5T_SGN_NONE;
    self->encoding.big_endian = width > 1 && H5Tget_order(self->type) == H5T_ORDER_BE;
    return RIFFLE_OK;
}

static riffle_status learn_length(hdf5_dataset *self, riffle_error *err) {
    self->space = H5Dget_space(self->data);
    const int dimensions = H5Sget_simple_extent_ndims(self->space);
    if (dimensions != 1)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s has %d dimensions; store the tokens as a 1-D integer array", self->name,
                    dimensions);
    hsize_t length = 0;
    H5Sget_simple_extent_dims(self->space, &length, NULL);
    if (length > COUNT_MAX / 8)
        return FAIL(err, RIFFLE_ERR_DATA, "%s claims more than 2^59 tokens; the file is damaged",
                    self->name);
    self->tokens = length;
    return RIFFLE_OK;
}

riffle_status hdf5_dataset_open(hdf5_dataset *self, const char *path, const char *wanted,
                                hid_t file_access, size_t cache_bytes, riffle_error *err) {
    *self = (hdf5_dataset){0};
    self->file = H5Fopen(path, H5F_ACC_RDONLY, file_access);
    if (self->file < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_DATA,
                         "HDF5 cannot open it; check that it was written and copied whole");
    TRY(choose_name(self, wanted, err));
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, CACHE_SLOTS, cache_bytes, H5D_CHUNK_CACHE_W0_DEFAULT);
    self->data = H5Dopen2(self->file, self->name, access);
    release(access);
    if (self->data < 0)
        return refuse_name(self, err);
    TRY(learn_type(self, err));
    return learn_length(self, err);
}

void hdf5_dataset_close(hdf5_dataset *self) {
    release(self->space);
    release(self->type);
    release(self->data);
    if (self->file > 0)
        H5Fclose(self->file);
    *self = (hdf5_dataset){0};
}

riffle_status hdf5_dataset_check(const hdf5_dataset *self, const file_layout *layout,
                                 riffle_error *err) {
    if (self->tokens != layout->tokens ||
        memcmp(&self->encoding, &layout->encoding, sizeof self->encoding) != 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s changed after it was opened, or differs between nodes; put it back",
                    self->name);
    return RIFFLE_OK;
}

riffle_status hdf5_dataset_read(hdf5_dataset *self, const token_range *ranges, size_t count,
                                hid_t transfer, void *stored, riffle_error *err) {
    const hsize_t one = 1;
    hsize_t total = 0;
    herr_t result = H5Sselect_none(self->space);
    for (size_t i = 0; i < count && result >= 0; i++) {
        const hsize_t first = ranges[i].first, length = ranges[i].count;
        result = H5Sselect_hyperslab(self->space, i == 0 ? H5S_SELECT_SET : H5S_SELECT_OR, &first,
                                     NULL, &one, &length);
        total += length;
    }
    const hid_t memory = H5Screate_simple(1, total ? &total : &one, NULL);
    if (total == 0)
        H5Sselect_none(memory);
    riffle_status status = RIFFLE_OK;
    if (result < 0 || H5Dread(self->data, self->type, memory, self->space, transfer, stored) < 0)
        status = FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot read");
    release(memory);
    return status;
}
