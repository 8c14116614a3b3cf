#include "io/hdf5/ragged.h"

#include "io/hdf5/array.h"
#include "io/hdf5/handle.h"
#include "io/read/read_queue.h"

#include <inttypes.h>
#include <stdlib.h>

#define ROWS_MAX (UINT64_C(1) << 30)
enum { DESCRIPTORS_AT_ONCE = 4096, ROWS_AT_ONCE = 256 };

/* `offsets` may be NULL. */
static riffle_status sum_lengths(open_file *file, uint64_t *offsets, uint64_t *total,
                                 riffle_error *err) {
    const uint64_t rows = file->layout->documents;
    *total = 0;
    for (uint64_t first = 0; first < rows; first += DESCRIPTORS_AT_ONCE) {
        row_descriptor descriptors[DESCRIPTORS_AT_ONCE];
        const token_range range = {first, min_u64(DESCRIPTORS_AT_ONCE, rows - first), descriptors};
        TRY(hdf5_array_read(file, PART_TOKENS, &range, 1, err));
        for (uint64_t i = 0; i < range.count; i++) {
            if (descriptors[i].length > file->layout->stamp.bytes)
                return FAIL(err, RIFFLE_ERR_DATA,
                            "row %" PRIu64 " claims more tokens than the file has bytes; copy the "
                            "file again",
                            first + i);
            *total += descriptors[i].length;
            if (offsets)
                offsets[first + i + 1] = *total;
        }
    }
    return RIFFLE_OK;
}

riffle_status hdf5_ragged_count(const probed_file *probed, file_layout *layout, riffle_error *err) {
    /* Rows that were never written take no space in the file, but counting them takes time. So a
     * small file may not claim a huge number of them. */
    if (layout->documents >
        (layout->kind.has_holes ? min_u64(ROWS_MAX, max_u64(MIB, probed->bytes)) : ROWS_MAX))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "it has %" PRIu64 " rows of variable length, %s; write it in smaller files",
                    layout->documents,
                    layout->kind.has_holes ? "mostly never written" : "and the limit is 2^30");
    chunk_cache chunks = {0};
    read_queue queue = {0};
    open_file file = {.path = probed->path,
                      .options = probed->options,
                      .layout = layout,
                      .fd = probed->fd,
                      .inode = probed->inode,
                      .chunks = &chunks,
                      .queue = &queue};
    const riffle_status status = sum_lengths(&file, NULL, &layout->tokens, err);
    layout->read_unit = layout->tokens / max_u64(layout->documents, 1);
    hdf5_handle_close(&file);
    chunk_cache_clear(&chunks);
    return status;
}

static riffle_status load_offsets(open_file *file, uint64_t *offsets, riffle_error *err) {
    uint64_t total;
    TRY(sum_lengths(file, offsets, &total, err));
    return total == file->layout->tokens ? RIFFLE_OK : format_refuse_changed(err);
}

static uint64_t row_at(const uint64_t *offsets, uint64_t rows, uint64_t token) {
    uint64_t low = 0, high = rows;
    while (high - low > 1) {
        const uint64_t middle = low + (high - low) / 2;
        *(offsets[middle] <= token ? &low : &high) = middle;
    }
    return low;
}

static riffle_status copy_row(const hvl_t *values, uint64_t row, const uint64_t *offsets,
                              unsigned width, const token_range *range, riffle_error *err) {
    if (values->len != offsets[row + 1] - offsets[row])
        return FAIL(err, RIFFLE_ERR_DATA,
                    "row %" PRIu64 " has %" PRIu64 " tokens, but %zu values of mask or labels; "
                    "write it again, or set `loss_mask` to false",
                    row, offsets[row + 1] - offsets[row], values->len);
    const uint64_t from = max_u64(offsets[row], range->first),
                   to = min_u64(offsets[row + 1], range->first + range->count);
    if (from < to)
        memcpy((char *)range->stored + (from - range->first) * width,
               (const char *)values->p + (from - offsets[row]) * width, (to - from) * width);
    return RIFFLE_OK;
}

static riffle_status read_range(open_file *file, file_part part, const token_range *range,
                                riffle_error *err) {
    const uint64_t *offsets = *file->index, rows = file->layout->documents;
    const uint64_t end = row_at(offsets, rows, range->first + range->count - 1) + 1;
    const unsigned width = file->layout->kind.arrays[part].encoding.width;
    riffle_status status = RIFFLE_OK;
    for (uint64_t first = row_at(offsets, rows, range->first); first < end && status == RIFFLE_OK;
         first += ROWS_AT_ONCE) {
        hvl_t values[ROWS_AT_ONCE] = {0};
        const uint64_t count = min_u64(ROWS_AT_ONCE, end - first);
        status = hdf5_handle_read_rows(file, part, first, count, values, err);
        if (status != RIFFLE_OK) {
            error_prepend(err, "rows %" PRIu64 " to %" PRIu64 ": ", first, first + count - 1);
            return status;
        }
        for (uint64_t i = 0; i < count; i++) {
            if (status == RIFFLE_OK)
                status = copy_row(&values[i], first + i, offsets, width, range, err);
            free(values[i].p);
        }
    }
    return status;
}

riffle_status hdf5_ragged_read(open_file *file, file_part part, const token_range *ranges,
                               size_t count, riffle_error *err) {
    TRY(format_read_index(file, load_offsets, ranges, part == PART_INDEX ? count : 0, err));
    for (size_t i = 0; i < count && part != PART_INDEX; i++)
        TRY(read_range(file, part, &ranges[i], err));
    return RIFFLE_OK;
}
