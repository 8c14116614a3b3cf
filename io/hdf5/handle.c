#include "io/hdf5/handle.h"

#include "io/hdf5/find_dataset.h"
#include "io/hdf5/lock.h"
#include "io/hdf5/probe.h"
#include "io/hdf5/side_datasets.h"
#include "io/metadata.h"

#include <stdlib.h>

#define HANDLE_BYTES MIB /* about what HDF5 keeps for an open file */

enum { ROWS_AT_ONCE = 64 };

typedef struct hdf5_handle {
    hdf5_dataset parts[PART_INDEX + 1];
    hdf5_storage storage[PART_INDEX + 1];
} hdf5_handle;

static hdf5_storage *storage_of(hdf5_handle *self, const hdf5_dataset *dataset) {
    return &self->storage[dataset - self->parts];
}

uint64_t hdf5_handle_memory(const file_layout *layout) {
    uint64_t bytes = 0;
    for (file_part part = 0; part <= PART_INDEX; part++) {
        const stored_array *array = &layout->kind.arrays[part];
        const bool needs_library = array->storage != STORAGE_FLAT && layout->offsets[part] == 0;
        if (kind_has(&layout->kind, part) && (needs_library || layout->kind.has_ragged_rows))
            bytes = max_u64(bytes, HANDLE_BYTES) + array->cache_bytes;
    }
    return bytes;
}

void hdf5_handle_close(open_file *file) {
    hdf5_handle *handle = file->handle;
    hdf5_lock();
    for (int part = PART_INDEX; handle && part >= 0; part--)
        hdf5_dataset_close(&handle->parts[part]);
    hdf5_unlock();
    free(handle);
    file->handle = NULL;
}

/* HDF5 opens the file by its path, which may lead to another file than the one that `file` has
 * open. */
static riffle_status open_tokens(const open_file *file, hdf5_dataset *tokens, riffle_error *err) {
    TRY(hdf5_find_dataset(tokens, file->path, file->fd, file->options, H5P_DEFAULT,
                          file->layout->kind.arrays[PART_TOKENS].cache_bytes, err));
    void *fd;
    struct stat theirs;
    if (H5Fget_vfd_handle(tokens->file, H5P_DEFAULT, &fd) < 0)
        return FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot open");
    if (metadata_fstat(*(int *)fd, &theirs) != 0)
        return FAIL_ERRNO(err, "cannot open");
    if (theirs.st_ino != file->inode)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "another file took its place while the job ran; restart from a checkpoint");
    return RIFFLE_OK;
}

static riffle_status open_part(open_file *file, file_part part, hdf5_dataset **out,
                               riffle_error *err) {
    if (!file->handle && !(file->handle = calloc(1, sizeof(hdf5_handle))))
        return FAIL_MEMORY(err);
    hdf5_dataset *tokens = ((hdf5_handle *)file->handle)->parts;
    *out = file->layout->kind.dimensions == 3 ? tokens : tokens + part;
    if (tokens->data > 0 && (*out)->data > 0)
        return RIFFLE_OK;
    riffle_status status = tokens->data > 0 ? RIFFLE_OK : open_tokens(file, tokens, err);
    if (status == RIFFLE_OK && (*out)->data <= 0)
        status = hdf5_side_dataset_open(tokens, file->options, part,
                                        file->layout->kind.arrays[part].cache_bytes, *out, err);
    if (status == RIFFLE_OK)
        status = hdf5_storage_describe(tokens, storage_of(file->handle, tokens), err);
    if (status == RIFFLE_OK && *out != tokens)
        status = hdf5_storage_describe(*out, storage_of(file->handle, *out), err);
    if (hdf5_check_reads(err) != RIFFLE_OK)
        status = RIFFLE_ERR_IO;
    if (status != RIFFLE_OK) {
        hdf5_dataset_close(*out);
        hdf5_dataset_close(tokens);
    }
    return status;
}

riffle_status hdf5_handle_storage(open_file *file, file_part part, hdf5_storage *out,
                                  riffle_error *err) {
    hdf5_dataset *dataset;
    hdf5_lock();
    const riffle_status status = open_part(file, part, &dataset, err);
    if (status == RIFFLE_OK)
        *out = *storage_of(file->handle, dataset);
    hdf5_unlock();
    return status;
}

static riffle_status make_descriptors(hdf5_dataset *dataset, const token_range *range,
                                      riffle_error *err) {
    for (uint64_t done = 0; done < range->count; done += ROWS_AT_ONCE) {
        hvl_t rows[ROWS_AT_ONCE];
        const uint64_t count = min_u64(ROWS_AT_ONCE, range->count - done);
        TRY(hdf5_dataset_read_rows(dataset, range->first + done, count, rows, err));
        for (uint64_t i = 0; i < count; i++) {
            ((row_descriptor *)range->stored)[done + i].length = (uint32_t)rows[i].len;
            free(rows[i].p);
        }
    }
    return RIFFLE_OK;
}

riffle_status hdf5_handle_read(open_file *file, file_part part, const token_range *range,
                               riffle_error *err) {
    hdf5_dataset *dataset;
    hdf5_lock();
    riffle_status status = open_part(file, part, &dataset, err);
    if (status == RIFFLE_OK)
        status =
            dataset->is_ragged
                ? make_descriptors(dataset, range, err)
                : hdf5_dataset_read_run(dataset, hdf5_plane_of(file->layout, part), range, err);
    hdf5_unlock();
    return status;
}

riffle_status hdf5_handle_read_rows(open_file *file, file_part part, uint64_t first, uint64_t count,
                                    hvl_t *rows, riffle_error *err) {
    hdf5_dataset *dataset;
    hdf5_lock();
    riffle_status status = open_part(file, part, &dataset, err);
    if (status == RIFFLE_OK)
        status = hdf5_dataset_read_rows(dataset, first, count, rows, err);
    hdf5_unlock();
    return status;
}

static riffle_status read_chunk(open_file *file, file_part part, const uint64_t *corner,
                                byte_buffer *into, chunk_location *location, riffle_error *err) {
    hdf5_dataset *dataset;
    TRY(open_part(file, part, &dataset, err));
    const hsize_t first[] = {corner[0], corner[1], corner[2]};
    hsize_t bytes = 0;
    *location = (chunk_location){0};
    /* This also fails for a chunk that was never written. */
    if (H5Dget_chunk_storage_size(dataset->data, first, &bytes) < 0 || bytes == 0)
        return hdf5_check_reads(err);
    location->bytes = (uint32_t)min_u64(bytes, UINT32_MAX);
    if (!into)
        return RIFFLE_OK;
    if (bytes > min_u64(file->layout->stamp.bytes, UINT32_MAX))
        return FAIL(err, RIFFLE_ERR_DATA, "the list of chunks is damaged; copy the file again");
    TRY(ARRAY_RESERVE(into, bytes, err));
    if (H5Dread_chunk(dataset->data, H5P_DEFAULT, first, &location->skipped_filters, into->items) <
        0)
        return FAIL_HDF5(err, RIFFLE_ERR_IO, "cannot read");
    return RIFFLE_OK;
}

riffle_status hdf5_handle_read_chunk(open_file *file, file_part part, const uint64_t *corner,
                                     byte_buffer *into, chunk_location *location,
                                     riffle_error *err) {
    hdf5_lock();
    const riffle_status status = read_chunk(file, part, corner, into, location, err);
    hdf5_unlock();
    return status;
}
