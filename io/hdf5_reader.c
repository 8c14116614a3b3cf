/* HDF5 files as one process reads them. */
#include "base/arithmetic.h"
#include "io/hdf5_dataset.h"
#include "io/hdf5_lock.h"
#include "io/native.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define HANDLE_BYTES MIB /* about what HDF5 keeps for an open file */

enum { CHUNKS_LOOKED_AT = 32 };

static bool recognises(int fd, uint64_t file_bytes, const read_options *options) {
    (void)options;
    char head[8];
    /* A user block moves the signature to 512, 1024, 2048, ... */
    for (uint64_t at = 0; at < file_bytes; at = max_u64(2 * at, 512))
        if (pread(fd, head, sizeof head, (off_t)at) == sizeof head &&
            memcmp(head, "\x89HDF\r\n\x1a\n", sizeof head) == 0)
            return true;
    return false;
}

static riffle_status probe_filters(const hdf5_dataset *dataset, hid_t creation,
                                   file_details *details, riffle_error *err) {
    const int count = H5Pget_nfilters(creation);
    for (int i = 0; i < count; i++) {
        char name[32] = "";
        const H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) <= 0)
            return FAIL(err, RIFFLE_ERR_DATA,
                        "%s needs the HDF5 filter %d (%s), which is not installed; point "
                        "HDF5_PLUGIN_PATH at it, or store the tokens uncompressed",
                        dataset->name, (int)filter, name);
        const size_t used = strlen(details->filters);
        snprintf(details->filters + used, sizeof details->filters - used, "%s%s", i ? ", " : "",
                 name);
    }
    return RIFFLE_OK;
}

/* False for the target of an external link, whose offsets are those of another file. */
static bool lies_in_file(const hdf5_dataset *dataset) {
    const hid_t holder = H5Iget_file_id(dataset->data);
    H5Fclose(holder);
    return holder == dataset->file;
}

static riffle_status probe_contiguous(const hdf5_dataset *dataset, file_layout *layout,
                                      riffle_error *err) {
    /* H5Dget_offset gives a wrong address for storage that was never allocated. */
    if (dataset->tokens > 0 && H5Dget_storage_size(dataset->data) == 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s was created but never written; check the job that wrote it", dataset->name);
    if (dataset->tokens == 0 || dataset->converted || !lies_in_file(dataset))
        return RIFFLE_OK;
    layout->storage = STORAGE_FLAT;
    layout->data_offset = H5Dget_offset(dataset->data);
    if ((uint128)layout->data_offset + (uint128)layout->tokens * layout->encoding.width >
        layout->file_bytes)
        return FAIL(err, RIFFLE_ERR_DATA, "%s runs past the end of the file; copy it again whole",
                    dataset->name);
    return RIFFLE_OK;
}

/* Looks at a few chunks, from the first to the last. Counting all would take time in their number.
 */
static bool has_holes(const hdf5_dataset *dataset, uint64_t chunk_tokens) {
    const uint64_t chunks = ceil_div(dataset->tokens, chunk_tokens),
                   looks = min_u64(chunks, CHUNKS_LOOKED_AT);
    for (uint64_t i = 0; i < looks; i++) {
        const hsize_t first = share_start(chunks - 1, i, max_u64(looks - 1, 1)) * chunk_tokens;
        hsize_t bytes = 0;
        if (H5Dget_chunk_storage_size(dataset->data, &first, &bytes) < 0 || bytes == 0)
            return true;
    }
    return false;
}

static riffle_status probe_storage(const hdf5_dataset *dataset, file_layout *layout,
                                   file_details *details, riffle_error *err) {
    const hid_t creation = H5Dget_create_plist(dataset->data);
    const H5D_layout_t kind = H5Pget_layout(creation);
    riffle_status status = RIFFLE_OK;
    layout->storage = STORAGE_OTHER;
    if (kind == H5D_CONTIGUOUS && H5Pget_external_count(creation) == 0) {
        status = probe_contiguous(dataset, layout, err);
    } else if (kind == H5D_CHUNKED) {
        hsize_t chunk = 0;
        H5Pget_chunk(creation, 1, &chunk);
        layout->chunk_tokens = chunk;
        layout->has_holes = has_holes(dataset, chunk);
        layout->storage = H5Pget_nfilters(creation) > 0 ? STORAGE_COMPRESSED : STORAGE_CHUNKED;
        status = probe_filters(dataset, creation, details, err);
    } else if (kind == H5D_VIRTUAL) {
        /* HDF5 would read a missing part as zeros. */
        status = FAIL(err, RIFFLE_ERR_DATA,
                      "%s is a virtual dataset; give the files behind it as the source's `path`",
                      dataset->name);
    }
    H5Pclose(creation);
    return status;
}

static riffle_status open_alone(hdf5_dataset *dataset, const char *path,
                                const read_options *options, size_t cache_bytes,
                                riffle_error *err) {
    const hid_t access = hdf5_read_access();
    const riffle_status status =
        hdf5_dataset_open(dataset, path, options->dataset, access, cache_bytes, err);
    H5Pclose(access);
    return status;
}

static riffle_status describe(const hdf5_dataset *dataset, file_layout *layout,
                              file_details *details, riffle_error *err) {
    layout->tokens = dataset->tokens;
    layout->encoding = dataset->encoding;
    layout->dataset_hash = XXH3_64bits(dataset->name, strlen(dataset->name));
    layout->has_loss_mask = H5Lexists(dataset->file, "loss_mask", H5P_DEFAULT) > 0;
    memcpy(details->dataset, dataset->name, sizeof details->dataset);
    TRY(native_describe(dataset->file, details, err));
    return probe_storage(dataset, layout, details, err);
}

static riffle_status probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err) {
    hdf5_dataset dataset;
    hdf5_lock();
    riffle_status status = open_alone(&dataset, path, options, 0, err);
    if (status == RIFFLE_OK)
        status = describe(&dataset, layout, details, err);
    hdf5_dataset_close(&dataset);
    hdf5_unlock();
    return status;
}

/* Reads come in file order, so two inflated chunks are enough to inflate each once a round. With
 * no cache, HDF5 reads only the wanted bytes of an uncompressed chunk. */
static uint64_t cache_bytes(const file_layout *layout) {
    if (layout->storage != STORAGE_COMPRESSED)
        return 0;
    return max_u64(2 * layout->chunk_tokens * layout->encoding.width, 2 * MIB);
}

static uint64_t memory(const file_layout *layout) {
    return HANDLE_BYTES + cache_bytes(layout);
}

static void close_handle(void *handle) {
    hdf5_lock();
    hdf5_dataset_close(handle);
    hdf5_unlock();
    free(handle);
}

static riffle_status open_handle(const char *path, const read_options *options,
                                 const file_layout *layout, void **handle, riffle_error *err) {
    hdf5_dataset *dataset = malloc(sizeof *dataset);
    if (!dataset)
        return FAIL_MEMORY(err);
    hdf5_lock();
    riffle_status status = open_alone(dataset, path, options, cache_bytes(layout), err);
    hdf5_unlock();
    if (status == RIFFLE_OK)
        status = hdf5_dataset_check(dataset, layout, err);
    if (status == RIFFLE_OK)
        *handle = dataset;
    else
        close_handle(dataset);
    return status;
}

static riffle_status read_range(void *handle, const token_range *range, riffle_error *err) {
    hdf5_lock();
    const riffle_status status =
        hdf5_dataset_read(handle, range, 1, H5P_DEFAULT, range->stored, err);
    hdf5_unlock();
    if (status != RIFFLE_OK)
        error_prepend(err, "tokens %" PRIu64 " to %" PRIu64 ": ", range->first,
                      range->first + range->count - 1);
    return status;
}

const token_reader hdf5_reader = {.name = "hdf5",
                                  .recognises = recognises,
                                  .probe = probe,
                                  .open = open_handle,
                                  .read = read_range,
                                  .close = close_handle,
                                  .memory = memory};
