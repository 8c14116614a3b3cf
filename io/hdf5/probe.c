#include "io/hdf5/probe.h"

#include "io/hdf5/btree.h"
#include "io/hdf5/filters.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { CHUNKS_SAMPLED = 32 };

static unsigned stored_width(const hdf5_dataset *dataset) {
    return dataset->is_ragged ? sizeof(row_descriptor) : dataset->encoding.width;
}

static hdf5_shape shape_of(const hdf5_dataset *dataset) {
    return (hdf5_shape){dataset->dimensions, dataset->rows, dataset->columns,
                        stored_width(dataset)};
}

/* Clears *are_known unless Riffle can undo all the filters itself. */
static riffle_status probe_filters(const hdf5_dataset *dataset, hid_t creation,
                                   hdf5_storage *storage, bool *are_known, file_details *details,
                                   riffle_error *err) {
    const int count = H5Pget_nfilters(creation);
    for (int i = 0; i < count; i++) {
        char name[32] = "";
        unsigned width = stored_width(dataset); /* a shuffle's first value is its width */
        const H5Z_filter_t filter = H5Pget_filter2(creation, (unsigned)i, NULL, &(size_t){1},
                                                   &width, sizeof name, name, NULL);
        const chunk_filter known = hdf5_filter_adopt(filter);
        *are_known &= known != FILTER_NONE && i < ARRAY_FILTERS_MAX &&
                      (known != FILTER_SHUFFLE || width == stored_width(dataset));
        if (*are_known)
            storage->filters[i] = (uint8_t)known;
        if (filter == LZF_ID && H5Zfilter_avail(filter) <= 0)
            return FAIL(err, RIFFLE_ERR_DATA,
                        "%s is compressed with lzf, but Riffle was built without liblzf; install "
                        "liblzf and build Riffle again, or store the tokens with gzip or "
                        "uncompressed",
                        dataset->name);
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

/* Whether the values can be read straight from this file's bytes, with no conversion by HDF5. */
static bool is_plain(const hdf5_dataset *dataset) {
    return (dataset->is_ragged ? form_of(dataset).has_wide_addresses : !dataset->converted) &&
           lies_in_file(dataset);
}

/* Sets *is_decodable if Riffle can make the values from the stored chunks without the library. */
static riffle_status describe_chunks(const hdf5_dataset *dataset, hid_t creation, hdf5_storage *out,
                                     bool *is_decodable, file_details *details, riffle_error *err) {
    hsize_t chunk[3] = {0};
    H5Pget_chunk(creation, dataset->dimensions, chunk);
    *out = (hdf5_storage){.chunk = {1, 1, 1}, .is_compressed = H5Pget_nfilters(creation) > 0};
    for (int d = 0; d < dataset->dimensions; d++)
        out->chunk[chunk_axis(dataset->dimensions, d)] = (uint32_t)chunk[d];
    TRY(hdf5_check_chunk_size(out, shape_of(dataset), dataset->name, err));
    unsigned exceptions = 0; /* chunks at the edge that are not filtered */
    H5Pget_chunk_opts(creation, &exceptions);
    *is_decodable = exceptions == 0 && is_plain(dataset);
    TRY(probe_filters(dataset, creation, out, is_decodable, details, err));
    if (*is_decodable && (out->is_compressed || dataset->is_ragged))
        out->route = ROUTE_RAW_CHUNKS;
    return RIFFLE_OK;
}

riffle_status hdf5_storage_describe(const hdf5_dataset *dataset, hdf5_storage *out,
                                    riffle_error *err) {
    const hid_t creation = H5Dget_create_plist(dataset->data);
    *out = (hdf5_storage){0};
    const riffle_status status =
        H5Pget_layout(creation) == H5D_CHUNKED
            ? describe_chunks(dataset, creation, out, &(bool){false}, NULL, err)
            : RIFFLE_OK;
    H5Pclose(creation);
    return status;
}

/* Takes the B-tree route only if Riffle finds in the object header just what the library did, since
 * readers will go by that header alone. */
static riffle_status try_btree(const hdf5_dataset *dataset, const file_layout *layout,
                               hdf5_storage *storage, uint64_t *offset, riffle_error *err) {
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
    hdf5_storage parsed;
    TRY(hdf5_btree_read_header(*(int *)fd, layout->stamp.bytes, info.addr, dataset->dimensions,
                               &parsed, err));
    if (parsed.route == ROUTE_BTREE &&
        memcmp(parsed.chunk, storage->chunk, sizeof parsed.chunk) == 0 &&
        memcmp(parsed.filters, storage->filters, sizeof parsed.filters) == 0) {
        *storage = parsed;
        *offset = info.addr;
    }
    return RIFFLE_OK;
}

static riffle_status probe_contiguous(const hdf5_dataset *dataset, const file_layout *layout,
                                      stored_array *array, uint64_t *offset, riffle_error *err) {
    /* H5Dget_offset gives a wrong address for storage that was never allocated. */
    if (dataset->tokens > 0 && H5Dget_storage_size(dataset->data) == 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s was created but never written; check the job that wrote it", dataset->name);
    if (dataset->tokens == 0 || !is_plain(dataset))
        return RIFFLE_OK;

    array->storage = dataset->planes > 1 || dataset->is_ragged ? STORAGE_OTHER : STORAGE_FLAT;
    *offset = H5Dget_offset(dataset->data);
    if (*offset + (uint128)dataset->tokens * dataset->planes * stored_width(dataset) >
        layout->stamp.bytes)
        return FAIL(err, RIFFLE_ERR_DATA, "%s runs past the end of the file; copy it again whole",
                    dataset->name);
    return RIFFLE_OK;
}

/* Samples a few chunks, from the first to the last, so that opening does not take longer for a
 * larger file. */
static riffle_status look_for_holes(const hdf5_dataset *dataset, const hdf5_storage *storage,
                                    bool *has_holes, riffle_error *err) {
    const uint64_t across = ceil_div(dataset->columns, storage->chunk[2]),
                   deep = ceil_div(dataset->planes, storage->chunk[1]),
                   chunks = across * deep * ceil_div(dataset->rows, storage->chunk[0]),
                   samples = dataset->refuses_holes ? chunks : min_u64(chunks, CHUNKS_SAMPLED);
    for (uint64_t i = 0; i < samples; i++) {
        const uint64_t chunk = share_start(chunks - 1, i, max_u64(samples - 1, 1));
        const uint64_t row = chunk / across / deep * storage->chunk[0],
                       column = chunk % across * storage->chunk[2];
        hsize_t first[3], bytes = 0;
        hdf5_coordinates(dataset->dimensions, row, chunk / across % deep * storage->chunk[1],
                         column, first);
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
            row * dataset->columns + min_u64(column + storage->chunk[2], dataset->columns) - 1);
    }
    return RIFFLE_OK;
}

static riffle_status probe_chunked(const hdf5_dataset *dataset, hid_t creation, file_layout *layout,
                                   stored_array *array, uint64_t *offset, file_details *details,
                                   riffle_error *err) {
    const hdf5_shape shape = shape_of(dataset);
    hdf5_storage storage;
    bool is_decodable;
    TRY(describe_chunks(dataset, creation, &storage, &is_decodable, details, err));
    TRY(look_for_holes(dataset, &storage, &layout->kind.has_holes, err));
    if (is_decodable)
        TRY(try_btree(dataset, layout, &storage, offset, err));
    array->storage = storage.is_compressed ? STORAGE_COMPRESSED : STORAGE_CHUNKED;
    /* Reads come in file order, so HDF5 needs two inflated chunks to inflate each once a round.
     * With no cache, it reads only the wanted bytes of an uncompressed chunk. */
    if (storage.is_compressed && (storage.route == ROUTE_LIBRARY || dataset->is_ragged))
        array->cache_bytes = (uint32_t)max_u64(hdf5_cache_bytes(&storage, shape), 2 * MIB);
    if (!details || dataset->is_ragged)
        return RIFFLE_OK;
    details->chunk_tokens = (int64_t)chunk_values(&storage);
    const uint64_t unit = storage.chunk[0] > 1 ? saturate((uint128)storage.chunk[0] * shape.columns)
                                               : storage.chunk[2];
    layout->read_unit =
        hdf5_reads_whole_chunks(&storage, shape) ? min_u64(unit, dataset->tokens) : 0;
    return RIFFLE_OK;
}

riffle_status hdf5_storage_probe(const hdf5_dataset *dataset, file_layout *layout,
                                 stored_array *array, uint64_t *offset, file_details *details,
                                 riffle_error *err) {
    const hid_t creation = H5Dget_create_plist(dataset->data);
    const H5D_layout_t kind = H5Pget_layout(creation);
    riffle_status status = RIFFLE_OK;
    array->encoding = dataset->encoding;
    array->storage = STORAGE_OTHER;
    if (kind == H5D_CONTIGUOUS && H5Pget_external_count(creation) == 0) {
        status = probe_contiguous(dataset, layout, array, offset, err);
    } else if (kind == H5D_CHUNKED) {
        status = probe_chunked(dataset, creation, layout, array, offset, details, err);
    } else if (kind == H5D_VIRTUAL) {
        /* HDF5 would read a missing part as zeros. */
        status = FAIL(err, RIFFLE_ERR_DATA,
                      "%s is a virtual dataset; give the files behind it as the source's `path`",
                      dataset->name);
    }
    H5Pclose(creation);
    return status;
}
