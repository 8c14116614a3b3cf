#include "io/formats/native.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/hdf5/dataset.h"
#include "io/hdf5/lock.h"

#include <fcntl.h>
#include <hdf5.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

#define PAGE_BYTES 4096

const char *const native_names[] = {NATIVE_TOKENS,  NATIVE_MASK,   NATIVE_LABELS,
                                    NATIVE_PADDING, NATIVE_STARTS, NATIVE_OFFSETS};
const char *const native_checksum_names[] = {
    NATIVE_CHECKSUMS,           NATIVE_MASK "_checksums",
    NATIVE_LABELS "_checksums", NATIVE_PADDING "_checksums",
    NATIVE_STARTS "_checksums", NATIVE_OFFSETS "_checksums"};

uint64_t native_part_length(const native_spec *spec, file_part part) {
    if (part == PART_INDEX)
        return spec->documents + (spec->documents > 0);
    const bool exists[] = {true, spec->has_mask, spec->has_labels, spec->has_padding,
                           spec->has_starts};
    return exists[part] ? spec->tokens : 0;
}

unsigned native_part_width(const native_spec *spec, file_part part) {
    return part == PART_TOKENS || part == PART_LABELS ? spec->width : part == PART_INDEX ? 8 : 1;
}

uint64_t native_block_count(uint64_t tokens) {
    return ceil_div(tokens, NATIVE_BLOCK_TOKENS);
}

uint64_t native_block_length(uint64_t tokens, uint64_t block) {
    return min_u64(NATIVE_BLOCK_TOKENS, tokens - block * NATIVE_BLOCK_TOKENS);
}

static bool put_attribute(hid_t owner, const char *name, hid_t type, const void *value) {
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool written = H5Awrite(attribute, type, value) >= 0;
    H5Aclose(attribute);
    H5Sclose(space);
    return written;
}

static bool put_number(hid_t owner, const char *name, int64_t value) {
    return value < 0 || put_attribute(owner, name, H5T_STD_I64LE, &value);
}

static bool put_text(hid_t owner, const char *name, const char *value) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    const bool written = !value || put_attribute(owner, name, type, &value);
    H5Tclose(type);
    return written;
}

static bool put_array(hid_t file, const char *name, hid_t type, hsize_t length, uint64_t *offset) {
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    H5Pset_obj_track_times(creation, false); /* the same tokens give the same bytes */
    const hid_t space = H5Screate_simple(1, &length, NULL);
    const hid_t data = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    *offset = H5Dget_offset(data);
    H5Dclose(data);
    H5Sclose(space);
    H5Pclose(creation);
    return *offset != HADDR_UNDEF;
}

static bool put_parts(hid_t file, const native_spec *spec, native_offsets *offsets) {
    const hid_t types[] = {H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
    bool written = true;
    for (file_part part = 0; part < (file_part)NATIVE_PARTS && written; part++) {
        const uint64_t length = native_part_length(spec, part);
        written =
            length == 0 || (put_array(file, native_checksum_names[part], H5T_STD_U64LE,
                                      native_block_count(length), &offsets->checksums[part]) &&
                            put_array(file, native_names[part],
                                      types[__builtin_ctz(native_part_width(spec, part))], length,
                                      &offsets->values[part]));
    }
    return written;
}

static bool lay_out(hid_t file, const native_spec *spec, native_offsets *offsets) {
    return put_number(file, NATIVE_VERSION_ATTRIBUTE, NATIVE_VERSION) &&
           put_number(file, "eos", spec->eos) && put_number(file, "vocab_size", spec->vocab_size) &&
           put_text(file, "tokenizer", spec->tokenizer) &&
           put_text(file, "tokenizer_hash", spec->tokenizer_hash) &&
           put_number(file, "checksum_block_tokens",
                      spec->lacks_checksums ? -1 : NATIVE_BLOCK_TOKENS) &&
           put_parts(file, spec, offsets);
}

riffle_status native_create(const char *path, const native_spec *spec, native_offsets *offsets,
                            riffle_error *err) {
    hdf5_lock();
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true);
    /* Aligned arrays keep the writers of neighbouring blocks from ever sharing a page. */
    H5Pset_alignment(access, PAGE_BYTES, PAGE_BYTES);
    /* HDF5 2 defaults to a newer format, which would put the time of writing in the file. */
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    riffle_status status = RIFFLE_OK;
    if (file < 0 || !lay_out(file, spec, offsets))
        status = FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot create the file");
    if (file >= 0 && H5Fclose(file) < 0 && status == RIFFLE_OK)
        status = FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot write the file");
    H5Pclose(access);
    hdf5_unlock();
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

riffle_status native_write_part(int fd, const char *path, const native_spec *spec,
                                const native_offsets *offsets, file_part part, uint64_t block,
                                const void *values, riffle_error *err) {
    const unsigned width = native_part_width(spec, part);
    const size_t bytes = native_block_length(native_part_length(spec, part), block) * width;
    const uint64_t checksum = XXH3_64bits(values, bytes);
    const uint64_t offset = offsets->values[part] + block * NATIVE_BLOCK_TOKENS * width;
    TRY(file_write_at(fd, path, values, bytes, offset, err));
    /* This hint lets the disk work while the next block is made, instead of all at the end. */
    sync_file_range(fd, (off_t)offset, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
    return file_write_at(fd, path, &checksum, sizeof checksum,
                         offsets->checksums[part] + block * sizeof checksum, err);
}

static riffle_status read_checksum(const hdf5_dataset *root, hdf5_dataset *sums, file_part part,
                                   uint64_t length, const token_range *range, riffle_error *err) {
    const char *name = native_checksum_names[part];
    if (H5Lexists(root->file, name, H5P_DEFAULT) <= 0)
        return RIFFLE_END;
    TRY(hdf5_dataset_open_beside(sums, root, name, false, 0, err));
    if (sums->tokens != native_block_count(length) || sums->is_ragged ||
        !encoding_is_compact(sums->encoding, sizeof(uint64_t)))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "/%s does not fit /%s; one was changed, so pack the file again", name,
                    native_names[part]);
    return hdf5_dataset_read_run(sums, 0, range, err);
}

static riffle_status open_and_read_checksums(const char *path, file_part part, uint64_t length,
                                             const token_range *blocks, riffle_error *err) {
    hdf5_dataset root, sums = {0};
    hdf5_lock();
    riffle_status status = hdf5_dataset_open_file(&root, path, -1, H5P_DEFAULT, err);
    if (status == RIFFLE_OK)
        status = read_checksum(&root, &sums, part, length, blocks, err);
    if (hdf5_check_reads(err) != RIFFLE_OK)
        status = RIFFLE_ERR_IO;
    hdf5_dataset_close(&sums);
    hdf5_dataset_close(&root);
    hdf5_unlock();
    if (status != RIFFLE_OK && status != RIFFLE_END)
        error_prepend(err, "%s: ", path);
    return status;
}

riffle_status native_read_checksums(const char *path, file_part part, uint64_t length,
                                    const token_range *blocks, riffle_error *err) {
    riffle_status status;
    int tries = 0;
    do
        status = open_and_read_checksums(path, part, length, blocks, err);
    while (status > RIFFLE_END && file_should_retry(++tries));
    return status;
}

riffle_status native_check_block(const char *path, file_part part, const token_range *block,
                                 unsigned width, uint64_t checksum, riffle_error *err) {
    if (XXH3_64bits(block->stored, block->count * width) == checksum)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: /%s %" PRIu64 " to %" PRIu64 " are damaged: their checksum is wrong; copy or "
                "pack the file again",
                path, native_names[part], block->first, block->first + block->count - 1);
}

riffle_status native_check_output(const char *output, bool replaces, const char *how,
                                  riffle_error *err) {
    struct stat info;
    if (lstat(output, &info) != 0)
        return errno == ENOENT ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot create", output);
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return FAIL(err, RIFFLE_ERR_IO, "%s: the output exists, and is not a file; name another",
                    output);
    if (replaces)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_IO,
                "%s: the output exists already; name another, or %s to replace it", output, how);
}

riffle_status native_publish(const char *partial, const char *output, bool replaces,
                             const char *how, riffle_error *err) {
    if (renameat2(AT_FDCWD, partial, AT_FDCWD, output, RENAME_NOREPLACE) != 0) {
        /* Either the output exists, or this is NFS or Lustre, which reject the flag. */
        TRY(native_check_output(output, replaces, how, err));
        if (rename(partial, output) != 0)
            return FAIL_ERRNO(err, "%s: cannot create", output);
    }
    return folder_sync_entry(output, err);
}
