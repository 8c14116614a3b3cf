#include "io/hdf5/probe.h"

#include "base/files.h"
#include "io/hdf5/btree.h"
#include "io/hdf5/filters.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { CHUNKS_SAMPLED = 32 };

#define CACHE_WISH_MAX (256 * MIB)

static unsigned stored_width(const hdf5_dataset *dataset) {
    return dataset->is_ragged ? sizeof(row_descriptor) : dataset->encoding.width;
}

/* Clears *are_known if Riffle cannot undo them all itself. */
static riffle_status probe_filters(const hdf5_dataset *dataset, hid_t creation, stored_array *array,
                                   bool *are_known, file_details *details, riffle_error *err) {
    const int count = H5Pget_nfilters(creation);
    for (int i = 0; i < count; i++) {
        char name[32] = "";
        unsigned width = stored_width(dataset); /* the first value of a shuffle */
        const H5Z_filter_t filter = H5Pget_filter2(creation, (unsigned)i, NULL, &(size_t){1},
                                                   &width, sizeof name, name, NULL);
        const chunk_filter known = hdf5_filter_adopt(filter);
        *are_known &= known != FILTER_NONE && i < ARRAY_FILTERS_MAX &&
                      (known != FILTER_SHUFFLE || width == stored_width(dataset));
        if (*are_known)
            array->filters[i] = (uint8_t)known;
        if (H5Zfilter_avail(filter) <= 0)
            return FAIL(err, RIFFLE_ERR_DATA,
                        "%s needs the HDF5 filter %d (%s), which is not installed; point "
                        "HDF5_PLUGIN_PATH at it, or store the tokens uncompressed",
                        dataset->name, (int)filter, name);
        if (!details)
            continue;
        const size_t used = strlen(details->filters);
        snprintf(details->filters + used, sizeof details->filters - used, "%s%s", i ? ", " : "",
                 name);
    }
    return RIFFLE_OK;
}

riffle_status hdf5_storage_adopt_filters(const hdf5_dataset *dataset, riffle_error *err) {
    const hid_t creation = H5Dget_create_plist(dataset->data);
    const riffle_status status =
        probe_filters(dataset, creation, &(stored_array){0}, &(bool){false}, NULL, err);
    H5Pclose(creation);
    return status;
}

/* False for the target of an external link, whose offsets are those of another file. */
static bool lies_in_file(const hdf5_dataset *dataset) {
    const hid_t holder = H5Iget_file_id(dataset->data);
    H5Fclose(holder);
    return holder == dataset->file;
}

typedef struct file_form {
    bool has_wide_addresses, has_user_block;
} file_form;

static file_form form_of(const hdf5_dataset *dataset) {
    const hid_t creation = H5Fget_create_plist(dataset->file);
    size_t address_bytes = 0;
    hsize_t user_block = 1;
    H5Pget_sizes(creation, &address_bytes, NULL);
    H5Pget_userblock(creation, &user_block);
    H5Pclose(creation);
    return (file_form){address_bytes == 8, user_block > 0};
}

/* Whether the bytes in this file are the values as Riffle wants them. */
static bool is_plain(const hdf5_dataset *dataset) {
    return (dataset->is_ragged ? form_of(dataset).has_wide_addresses : !dataset->converted) &&
           lies_in_file(dataset);
}

/* Leaves the offset 0 if the chunks are listed in another way. */
static riffle_status find_tree(const hdf5_dataset *dataset, const file_layout *layout,
                               stored_array *array, riffle_error *err) {
#if H5_VERSION_GE(1, 12, 0)
    H5O_info1_t info;
#else
    H5O_info_t info;
#endif
    const file_form form = form_of(dataset);
    void *fd;
    if (!form.has_wide_addresses || form.has_user_block ||
        H5Oget_info2(dataset->data, &info, H5O_INFO_BASIC) < 0 ||
        info.addr >= layout->stamp.bytes || H5Fget_vfd_handle(dataset->file, H5P_DEFAULT, &fd) < 0)
        return RIFFLE_OK;
    unsigned char header[4 * KIB];
    const size_t bytes = min_u64(sizeof header, layout->stamp.bytes - info.addr);
    TRY(file_read_at(*(int *)fd, NULL, header, bytes, info.addr, err));
    array->offset = hdf5_btree_root(header, bytes, dataset->dimensions);
    return RIFFLE_OK;
}

static riffle_status probe_contiguous(const hdf5_dataset *dataset, const file_layout *layout,
                                      stored_array *array, riffle_error *err) {
    /* H5Dget_offset gives a wrong address for storage that was never allocated. */
    if (dataset->tokens > 0 && H5Dget_storage_size(dataset->data) == 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s was created but never written; check the job that wrote it", dataset->name);
    if (dataset->tokens == 0 || !is_plain(dataset))
        return RIFFLE_OK;
    array->route = ROUTE_CONTIGUOUS;
    array->storage = dataset->planes > 1 || dataset->is_ragged ? STORAGE_OTHER : STORAGE_FLAT;
    array->offset = H5Dget_offset(dataset->data);
    if (array->offset + (uint128)dataset->tokens * dataset->planes * stored_width(dataset) >
        layout->stamp.bytes)
        return FAIL(err, RIFFLE_ERR_DATA, "%s runs past the end of the file; copy it again whole",
                    dataset->name);
    return RIFFLE_OK;
}

/* Looks at a few chunks, from the first to the last: all would take time in their number. */
static riffle_status look_for_holes(const hdf5_dataset *dataset, const stored_array *array,
                                    bool *has_holes, riffle_error *err) {
    const uint64_t across = ceil_div(dataset->columns, array->chunk[2]),
                   deep = ceil_div(dataset->planes, array->chunk[1]),
                   chunks = across * deep * ceil_div(dataset->rows, array->chunk[0]),
                   samples = dataset->refuses_holes ? chunks : min_u64(chunks, CHUNKS_SAMPLED);
    for (uint64_t i = 0; i < samples; i++) {
        const uint64_t chunk = share_start(chunks - 1, i, max_u64(samples - 1, 1));
        const uint64_t row = chunk / across / deep * array->chunk[0],
                       column = chunk % across * array->chunk[2];
        hsize_t first[3], bytes = 0;
        hdf5_coordinates(dataset->dimensions, row, chunk / across % deep * array->chunk[1], column,
                         first);
        if (H5Dget_chunk_storage_size(dataset->data, first, &bytes) >= 0 && bytes > 0)
            continue;
        *has_holes = true;
        if (!dataset->refuses_holes)
            break;
        return FAIL(
            err, RIFFLE_ERR_DATA,
            "%s %" PRIu64 " to %" PRIu64 " were never written, or their chunk is lost; check "
            "the job that wrote the file",
            dataset->name, row * dataset->columns + column,
            row * dataset->columns + min_u64(column + array->chunk[2], dataset->columns) - 1);
    }
    return RIFFLE_OK;
}

static riffle_status probe_chunked(const hdf5_dataset *dataset, hid_t creation, file_layout *layout,
                                   stored_array *array, file_details *details, riffle_error *err) {
    hsize_t chunk[3] = {0};
    const int dimensions = dataset->dimensions;
    H5Pget_chunk(creation, dimensions, chunk);
    array->chunk[0] = dimensions > 1 ? (uint32_t)chunk[0] : 1;
    array->chunk[1] = dimensions > 2 ? (uint32_t)chunk[1] : 1;
    array->chunk[2] = (uint32_t)chunk[dimensions - 1];
    array->storage = H5Pget_nfilters(creation) > 0 ? STORAGE_COMPRESSED : STORAGE_CHUNKED;
    const uint64_t bytes = saturate((uint128)array->chunk[0] * array->chunk[1] * array->chunk[2] *
                                    stored_width(dataset));
    if (bytes == 0 || bytes > UINT32_MAX)
        return FAIL(err, RIFFLE_ERR_DATA, "%s has chunks of no possible size; the file is damaged",
                    dataset->name);
    if ((array->storage == STORAGE_COMPRESSED || dataset->is_ragged) && bytes > CHUNK_BYTES_MAX)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s has compressed chunks of %" PRIu64 " MiB, and the limit is %" PRIu64
                    " MiB; write it with smaller ones",
                    dataset->name, ceil_div(bytes, MIB), CHUNK_BYTES_MAX / MIB);
    unsigned exceptions = 0; /* chunks at the edge that are not filtered */
    H5Pget_chunk_opts(creation, &exceptions);
    bool is_known = exceptions == 0 && is_plain(dataset);
    TRY(probe_filters(dataset, creation, array, &is_known, details, err));
    TRY(look_for_holes(dataset, array, &layout->has_holes, err));
    if (is_known)
        TRY(find_tree(dataset, layout, array, err));
    if (is_known && array->offset != 0)
        array->route = ROUTE_BTREE;
    else if (is_known && (array->storage == STORAGE_COMPRESSED || dataset->is_ragged))
        array->route = ROUTE_RAW_CHUNKS;
    return RIFFLE_OK;
}

riffle_status hdf5_storage_probe(const hdf5_dataset *dataset, file_layout *layout,
                                 stored_array *array, file_details *details, riffle_error *err) {
    const hid_t creation = H5Dget_create_plist(dataset->data);
    const H5D_layout_t kind = H5Pget_layout(creation);
    riffle_status status = RIFFLE_OK;
    array->encoding = dataset->encoding;
    array->storage = STORAGE_OTHER;
    if (kind == H5D_CONTIGUOUS && H5Pget_external_count(creation) == 0) {
        status = probe_contiguous(dataset, layout, array, err);
    } else if (kind == H5D_CHUNKED) {
        status = probe_chunked(dataset, creation, layout, array, details, err);
    } else if (kind == H5D_VIRTUAL) {
        /* HDF5 would read a missing part as zeros. */
        status = FAIL(err, RIFFLE_ERR_DATA,
                      "%s is a virtual dataset; give the files behind it as the source's `path`",
                      dataset->name);
    }
    H5Pclose(creation);
    return status;
}

hdf5_shape hdf5_shape_of(const file_layout *layout, file_part part) {
    const unsigned width = layout->arrays[part].encoding.width;
    if (layout->has_ragged_rows)
        return (hdf5_shape){1, 1, layout->documents, sizeof(row_descriptor)};
    if (layout->dimensions == 1)
        return (hdf5_shape){1, 1, layout_length(layout, part), width};
    return (hdf5_shape){layout->dimensions, layout->documents, layout->row_tokens, width};
}

bool hdf5_reads_whole_chunks(const file_layout *layout, file_part part) {
    const stored_array *array = &layout->arrays[part];
    const hdf5_shape shape = hdf5_shape_of(layout, part);
    const bool is_narrow = array->chunk[0] > 1 && array->chunk[2] < shape.columns &&
                           (uint64_t)array->chunk[2] * shape.width < KIB &&
                           chunk_values(array) * shape.width <= MIB;
    return array->storage == STORAGE_COMPRESSED || array->route == ROUTE_RAW_CHUNKS ||
           (array->route == ROUTE_BTREE && is_narrow);
}

uint64_t hdf5_cache_bytes(const file_layout *layout, file_part part) {
    const stored_array *array = &layout->arrays[part];
    const hdf5_shape shape = hdf5_shape_of(layout, part);
    const uint64_t bytes = chunk_values(array) * shape.width + KIB;
    const uint64_t across = array->chunk[0] > 1 ? ceil_div(shape.columns, array->chunk[2]) : 1;
    return max_u64(bytes, min_u64(saturate((uint128)2 * across * bytes), CACHE_WISH_MAX));
}
