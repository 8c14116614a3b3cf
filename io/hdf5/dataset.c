#include "io/hdf5/dataset.h"

#include "base/arithmetic.h"
#include "io/hdf5/lock.h"
#include "io/metadata.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CACHE_SLOTS = 4099, LINKS_LOOKED_AT = 64 };

hid_t hdf5_read_access(void) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_sec2(access); /* whatever HDF5_DRIVER says */
    /* Locking fails on some parallel file systems, and nothing writes these files. */
    H5Pset_file_locking(access, false, true);
    /* The sieve buffer would turn each small read into one of 64 KiB. */
    H5Pset_sieve_buf_size(access, 0);
    return access;
}

static riffle_status learn_encoding(hdf5_dataset *self, hid_t value, bool is_mask,
                                    riffle_error *err) {
    const H5T_class_t class = H5Tget_class(value);
    const size_t width = H5Tget_size(value);
    const bool is_usual =
        width <= 8 && (width & (width - 1)) == 0 && H5Tget_precision(value) == 8 * width;
    /* A mask may also be an enum (h5py's bool), a float or a bit field. Only zero matters, and in
     * each of these types it is all zero bits. */
    const bool is_flag =
        is_mask && is_usual && (class == H5T_ENUM || class == H5T_FLOAT || class == H5T_BITFIELD);
    if (class != H5T_INTEGER && !is_flag)
        return FAIL(err, RIFFLE_ERR_DATA, "%s holds %s; store it as an array of integers",
                    self->name, class == H5T_FLOAT ? "floating-point numbers" : "no integers");
    self->converted = !is_usual;
    self->encoding =
        self->converted
            ? (token_encoding){.width = 8, .is_signed = true}
            : (token_encoding){.width = (uint8_t)width,
                               .is_signed = !is_flag && H5Tget_sign(value) != H5T_SGN_NONE,
                               .big_endian = width > 1 && H5Tget_order(value) == H5T_ORDER_BE};
    const hid_t read_as = self->converted ? H5T_STD_I64LE : value;
    self->type = self->is_ragged ? H5Tvlen_create(read_as) : H5Tcopy(read_as);
    return RIFFLE_OK;
}

static riffle_status learn_type(hdf5_dataset *self, bool is_mask, riffle_error *err) {
    const hid_t stored = H5Dget_type(self->data);
    self->is_ragged = H5Tget_class(stored) == H5T_VLEN;
    const hid_t inner = self->is_ragged ? H5Tget_super(stored) : 0;
    const riffle_status status =
        learn_encoding(self, self->is_ragged ? inner : stored, is_mask, err);
    hdf5_release(inner);
    hdf5_release(stored);
    return status;
}

static riffle_status learn_shape(hdf5_dataset *self, riffle_error *err) {
    self->space = H5Dget_space(self->data);
    const int dimensions = self->dimensions = H5Sget_simple_extent_ndims(self->space);
    if (dimensions < 1 || dimensions > (self->is_ragged ? 1 : 3))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s has %d dimensions; store the tokens as one array, or as one list of rows",
                    self->name, dimensions);
    hsize_t lengths[3] = {0};
    H5Sget_simple_extent_dims(self->space, lengths, NULL);
    self->rows = dimensions > 1 ? lengths[0] : 1;
    self->planes = dimensions > 2 ? lengths[1] : 1;
    self->columns = lengths[dimensions - 1];
    if (dimensions == 3 && self->planes != 3 && self->planes != 5)
        return FAIL(
            err, RIFFLE_ERR_DATA,
            "%s has 3 dimensions with %" PRIu64 " planes to a row, but Riffle knows only "
            "Cerebras's 3 (inputs, mask and labels) and 5; store the tokens in 2 dimensions",
            self->name, self->planes);
    self->tokens = saturate((uint128)self->rows * self->columns);
    if (max_u64(self->tokens, max_u64(self->rows, self->columns)) > COUNT_MAX / 8)
        return FAIL(err, RIFFLE_ERR_DATA, "%s claims more than 2^59 tokens; the file is damaged",
                    self->name);
    return RIFFLE_OK;
}

riffle_status hdf5_refuse_unopened(const char *name, riffle_error *err) {
    hdf5_set_error(err, RIFFLE_ERR_DATA, "exists, but cannot be opened");
    const bool is_newer = hdf5_met_unknown_version();
    error_prepend(err, "%s%s ", name[0] == '/' ? "" : "/", name);
    unsigned major = 0, minor = 0, release = 0;
    H5get_libversion(&major, &minor, &release);
    if (is_newer)
        error_append(err,
                     "; it needs a newer HDF5 than this one, %u.%u.%u, unless it is damaged. Build "
                     "Riffle with the HDF5 that wrote it, or write it without libver=\"latest\"",
                     major, minor, release);
    else
        error_append(err, "; the file is damaged, or this is a link to something that is missing");
    return RIFFLE_ERR_DATA;
}

riffle_status hdf5_dataset_open(hdf5_dataset *self, bool is_mask, size_t cache_bytes,
                                riffle_error *err) {
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(access, CACHE_SLOTS, cache_bytes, H5D_CHUNK_CACHE_W0_DEFAULT);
    self->data = H5Dopen2(self->file, self->name, access);
    const riffle_status status = self->data < 0 ? hdf5_refuse_unopened(self->name, err) : RIFFLE_OK;
    hdf5_release(access);
    TRY(status);
    TRY(learn_type(self, is_mask, err));
    return learn_shape(self, err);
}

static hid_t open_counted(const char *path, hid_t access) {
    metadata_note(3, 1); /* HDF5 makes an open, an fstat and an lstat */
    return H5Fopen(path, H5F_ACC_RDONLY, access);
}

/* Stops at an external link, and gives up after a few others. */
static herr_t find_external(hid_t group, const char *name, const H5L_info_t *link, void *left) {
    (void)group, (void)name;
    return link->type == H5L_TYPE_EXTERNAL || --*(int *)left == 0;
}

/* Given a symbolic link, HDF5 asks the file system about every folder on the way to its target. The
 * kernel knows that path already. But external links are looked for beside the path that was given,
 * so a file that may have any is not opened like this. */
static hid_t open_target(const char *path, int fd, hid_t access) {
    char link[32], target[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd < 0 || readlink(link, target, sizeof target - 1) <= 0 || strcmp(target, path) == 0)
        return H5I_INVALID_HID;
    const hid_t file = open_counted(target, access);
    int left = LINKS_LOOKED_AT;
    if (file < 0 || H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, find_external, &left) == 0)
        return file;
    H5Fclose(file);
    return H5I_INVALID_HID;
}

riffle_status hdf5_dataset_open_file(hdf5_dataset *self, const char *path, int fd,
                                     hid_t file_access, riffle_error *err) {
    const hid_t own = file_access == H5P_DEFAULT ? hdf5_read_access() : 0;
    *self = (hdf5_dataset){.file = open_target(path, fd, own ? own : file_access)};
    if (self->file < 0)
        self->file = open_counted(path, own ? own : file_access);
    riffle_status status = RIFFLE_OK;
    if (self->file < 0)
        status = FAIL_HDF5(err, RIFFLE_ERR_DATA,
                           "HDF5 cannot open it; check that it was written and copied whole");
    hdf5_release(own);
    return status;
}

riffle_status hdf5_dataset_open_beside(hdf5_dataset *self, const hdf5_dataset *other,
                                       const char *name, bool is_mask, size_t cache_bytes,
                                       riffle_error *err) {
    *self = (hdf5_dataset){.file = other->file, .refuses_holes = other->refuses_holes};
    H5Iinc_ref(self->file);
    snprintf(self->name, sizeof self->name, "%s", name);
    return hdf5_dataset_open(self, is_mask, cache_bytes, err);
}

void hdf5_dataset_close(hdf5_dataset *self) {
    hdf5_release(self->space);
    hdf5_release(self->type);
    hdf5_release(self->data);
    if (self->file > 0)
        H5Fclose(self->file);
    *self = (hdf5_dataset){0};
}

/* Adding a range to a selection takes time in proportion to the ranges that it has. So ranges are
 * joined in small sets first, and then the sets. */
static herr_t select_ranges(hid_t space, const token_range *ranges, size_t count) {
    enum { RANGES_PER_SET = 24 };
    const hsize_t one = 1;
    herr_t result = H5Sselect_none(space);
    const hid_t later = count > RANGES_PER_SET ? H5Scopy(space) : H5I_INVALID_HID;
    for (size_t i = 0; i < count && result >= 0; i++) {
        const hsize_t first = ranges[i].first, length = ranges[i].count;
        const bool is_later = i >= RANGES_PER_SET;
        result = H5Sselect_hyperslab(is_later ? later : space,
                                     i % RANGES_PER_SET == 0 ? H5S_SELECT_SET : H5S_SELECT_OR,
                                     &first, NULL, &one, &length);
        if (result >= 0 && is_later && ((i + 1) % RANGES_PER_SET == 0 || i + 1 == count))
            result = H5Smodify_select(space, H5S_SELECT_OR, later);
    }
    hdf5_release(later);
    return result;
}

riffle_status hdf5_dataset_read(hdf5_dataset *self, const token_range *ranges, size_t count,
                                hid_t transfer, void *stored, riffle_error *err) {
    const hsize_t one = 1;
    hsize_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += ranges[i].count;
    const herr_t result = select_ranges(self->space, ranges, count);
    const hid_t memory = H5Screate_simple(1, total ? &total : &one, NULL);
    if (total == 0)
        H5Sselect_none(memory);
    riffle_status status = RIFFLE_OK;
    if (result < 0 || H5Dread(self->data, self->type, memory, self->space, transfer, stored) < 0)
        status = FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot read");
    hdf5_release(memory);
    return status;
}

/* A memory space of the selection's own shape lets HDF5 copy whole runs. */
static riffle_status read_box(hdf5_dataset *self, const hsize_t *first, const hsize_t *lengths,
                              void *stored, riffle_error *err) {
    const hid_t memory = H5Screate_simple(self->dimensions, lengths, NULL);
    riffle_status status = RIFFLE_OK;
    if (H5Sselect_hyperslab(self->space, H5S_SELECT_SET, first, NULL, lengths, NULL) < 0 ||
        H5Dread(self->data, self->type, memory, self->space, H5P_DEFAULT, stored) < 0)
        status = FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot read");
    hdf5_release(memory);
    return status;
}

riffle_status hdf5_dataset_read_run(hdf5_dataset *self, unsigned plane, const token_range *range,
                                    riffle_error *err) {
    for (uint64_t done = 0; done < range->count;) {
        const uint64_t at = range->first + done, column = at % self->columns;
        const uint64_t columns = min_u64(self->columns - column, range->count - done);
        const uint64_t rows = columns == self->columns ? (range->count - done) / columns : 1;
        hsize_t first[3], lengths[3];
        hdf5_coordinates(self->dimensions, at / self->columns, plane, column, first);
        hdf5_coordinates(self->dimensions, rows, 1, columns, lengths);
        TRY(read_box(self, first, lengths, (char *)range->stored + done * self->encoding.width,
                     err));
        done += rows * columns;
    }
    return RIFFLE_OK;
}

riffle_status hdf5_dataset_read_rows(hdf5_dataset *self, uint64_t first, uint64_t count,
                                     hvl_t *rows, riffle_error *err) {
    memset(rows, 0, count * sizeof *rows);
    return read_box(self, &(hsize_t){first}, &(hsize_t){count}, rows, err);
}
