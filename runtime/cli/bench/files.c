#include "runtime/cli/bench/files.h"

#include "io/format_table.h"
#include "io/formats/megatron.h"
#include "io/formats/native.h"
#include "io/hdf5/dataset.h"
#include "io/hdf5/lock.h"
#include "shuffle/keys.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

riffle_status token_run_make(token_run *self, riffle_error *err) {
    for (size_t i = 0; i < RUN_TOKENS; i++) {
        const uint64_t random = avalanche(i + 1);
        self->tokens[i] = (uint16_t)((random >> 48) >> random % 16);
    }
    self->deflated_bytes = sizeof self->deflated;
    /* Level 4 is h5py's. */
    return compress2(self->deflated, &self->deflated_bytes, (const Bytef *)self->tokens,
                     sizeof self->tokens, 4) == Z_OK
               ? RIFFLE_OK
               : FAIL_MEMORY(err);
}

/* Writes `bytes` at the start, and the runs at `offset`. Flushed, so that no write-back runs beside
 * the measurements. */
static riffle_status write_runs(const char *path, const void *head, size_t bytes, uint64_t offset,
                                const token_run *run, uint64_t runs, riffle_error *err) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    riffle_status status = file_write_at(fd, path, head, bytes, 0, err);
    for (uint64_t i = 0; i < runs && status == RIFFLE_OK; i++)
        status = file_write_at(fd, path, run->tokens, sizeof run->tokens,
                               offset + i * sizeof run->tokens, err);
    if (status == RIFFLE_OK)
        return file_sync_and_close(fd, path, err);
    close(fd);
    return status;
}

riffle_status make_native(const char *path, const token_run *run, uint64_t runs,
                          riffle_error *err) {
    const native_spec spec = {.tokens = runs * RUN_TOKENS,
                              .width = 2,
                              .eos = -1,
                              .vocab_size = -1,
                              .lacks_checksums = true};
    native_offsets extents;
    TRY(native_create(path, &spec, &extents, err));
    return write_runs(path, NULL, 0, extents.values[PART_TOKENS], run, runs, err);
}

/* Each run is a document. */
riffle_status make_megatron(const char *path, const token_run *run, uint64_t runs,
                            riffle_error *err) {
    const size_t bytes = MEGATRON_HEADER_BYTES + 20 * runs + 8;
    char *index = calloc(bytes, 1), index_path[PATH_MAX];
    if (!index)
        return FAIL_MEMORY(err);
    memcpy(index, MEGATRON_MAGIC, sizeof MEGATRON_MAGIC);
    index[9] = 1;  /* the version */
    index[17] = 8; /* uint16 */
    memcpy(index + 18, (uint64_t[]){runs, runs + 1}, 16);
    char *lengths = index + MEGATRON_HEADER_BYTES, *starts = lengths + 4 * runs,
         *documents = starts + 8 * runs;
    for (uint64_t i = 0; i < runs; i++) {
        memcpy(lengths + 4 * i, &(int32_t){RUN_TOKENS}, 4);
        memcpy(starts + 8 * i, &(uint64_t){i * sizeof run->tokens}, 8);
        memcpy(documents + 8 * (i + 1), &(uint64_t){i + 1}, 8);
    }
    megatron_format.side_path(path, PART_INDEX, index_path);
    const riffle_status status = write_runs(index_path, index, bytes, 0, run, 0, err);
    free(index);
    TRY(status);
    return write_runs(path, NULL, 0, 0, run, runs, err);
}

riffle_status make_llmc(const char *path, const token_run *run, uint64_t runs, riffle_error *err) {
    const uint32_t head[256] = {20240520, 1, (uint32_t)(runs * RUN_TOKENS)};
    return write_runs(path, head, sizeof head, sizeof head, run, runs, err);
}

riffle_status make_npy(const char *path, const token_run *run, uint64_t runs, riffle_error *err) {
    char fields[118], head[128 + 1] = "\x93NUMPY\1\0\x76";
    snprintf(fields, sizeof fields,
             "{'descr': '<u2', 'fortran_order': False, 'shape': (%" PRIu64 ",), }",
             runs * RUN_TOKENS);
    snprintf(head + 10, sizeof head - 10, "%-117s\n", fields);
    return write_runs(path, head, 128, 128, run, runs, err);
}

riffle_status make_chunked(const char *path, const token_run *run, uint64_t runs,
                           uint64_t chunk_tokens, const void *deflated, size_t deflated_bytes,
                           riffle_error *err) {
    const hsize_t chunk = chunk_tokens;
    const hsize_t tokens = runs * RUN_TOKENS;
    hdf5_lock();
    const hid_t access = hdf5_read_access(), creation = H5Pcreate(H5P_DATASET_CREATE);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const hid_t space = H5Screate_simple(1, &tokens, NULL);
    H5Pset_chunk(creation, 1, &chunk);
    if (deflated)
        H5Pset_deflate(creation, 4);
    const hid_t data =
        H5Dcreate2(file, NATIVE_TOKENS, H5T_STD_U16LE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    herr_t result = 0;
    for (hsize_t at = 0; at < tokens && result >= 0; at += chunk)
        result = H5Dwrite_chunk(data, H5P_DEFAULT, 0, &at,
                                deflated ? deflated_bytes : chunk * sizeof *run->tokens,
                                deflated ? deflated : run->tokens + at % RUN_TOKENS);
    const riffle_status status = result < 0 || H5Fflush(file, H5F_SCOPE_LOCAL) < 0
                                     ? FAIL_HDF5(err, RIFFLE_ERR_IO, path)
                                     : RIFFLE_OK;
    hdf5_release(data);
    hdf5_release(space);
    hdf5_release(file);
    hdf5_release(creation);
    hdf5_release(access);
    hdf5_unlock();
    TRY(status);
    return write_runs(path, NULL, 0, 0, run, 0, err);
}

riffle_status make_small_chunks(const char *path, const token_run *run, uint64_t runs,
                                riffle_error *err) {
    return make_chunked(path, run, runs, 1024, NULL, 0, err);
}

riffle_status make_large_chunks(const char *path, const token_run *run, uint64_t runs,
                                riffle_error *err) {
    return make_chunked(path, run, runs, RUN_TOKENS, NULL, 0, err);
}

riffle_status make_gzip(const char *path, const token_run *run, uint64_t runs, riffle_error *err) {
    return make_chunked(path, run, runs, RUN_TOKENS, run->deflated, run->deflated_bytes, err);
}
