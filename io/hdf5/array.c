#include "io/hdf5/array.h"

#include "base/files.h"
#include "io/hdf5/filters.h"
#include "io/hdf5/handle.h"
#include "io/read/read_queue.h"

#include <fcntl.h>
#include <inttypes.h>

enum { PENDING_READS_MAX = 128 };

typedef struct array_reader {
    open_file *file;
    file_part part;
    const stored_array *array;
    uint64_t offset; /* the layout's */
    hdf5_shape shape;
    hdf5_storage storage;
    uint64_t plane;
    bool reads_whole_chunks; /* chunks go through the cache */
    uint64_t last_chunk;     /* the last chunk that was prefetched or checked, plus 1 */
    hdf5_btree tree;
    size_t pending_count;
    queued_read pending[PENDING_READS_MAX]; /* plain reads that wait to be made together */
} array_reader;

static riffle_status finish_reads(array_reader *self, riffle_error *err) {
    const size_t count = self->pending_count;
    self->pending_count = 0;
    return count > 0 ? read_queue_run(self->file->queue, self->pending, count, err) : RIFFLE_OK;
}

/* The bytes are there only after finish_reads. A read that continues the last one joins it. */
static riffle_status add_read(array_reader *self, uint64_t offset, uint64_t bytes, void *into,
                              riffle_error *err) {
    queued_read *last = self->pending_count > 0 ? &self->pending[self->pending_count - 1] : NULL;
    if (last && last->offset + last->bytes == offset && last->into + last->bytes == into) {
        last->bytes += bytes;
        return RIFFLE_OK;
    }
    if (self->pending_count == PENDING_READS_MAX)
        TRY(finish_reads(self, err));
    self->pending[self->pending_count++] =
        (queued_read){.file = self->file, .offset = offset, .bytes = bytes, .into = into};
    return RIFFLE_OK;
}

/* The part of a range that lies in one row of one chunk. */
typedef struct chunk_slice {
    token_range values;
    uint64_t corner[3];
    chunk_key key;
    uint64_t offset; /* in the chunk, in bytes */
} chunk_slice;

static chunk_slice slice_at(const array_reader *self, const token_range *range, uint64_t done) {
    const uint32_t *chunk = self->storage.chunk;
    const uint64_t at = range->first + done, columns = self->shape.columns;
    const uint64_t row = at / columns, column = at % columns;
    const uint64_t location[] = {row / chunk[0], self->plane / chunk[1], column / chunk[2]};
    const uint64_t inner[] = {row % chunk[0], self->plane % chunk[1], column % chunk[2]};
    const bool has_planes = self->shape.dimensions == 3;
    chunk_slice found = {
        .values = {at, min_u64(min_u64(chunk[2] - inner[2], columns - column), range->count - done),
                   (char *)range->stored + done * self->shape.width},
        .corner = {row - inner[0], self->plane - inner[1]},
        .key = {2 * (self->file->number * PART_COUNT + (has_planes ? location[1] : self->part)),
                location[0] * ceil_div(columns, chunk[2]) + location[2]},
        .offset = ((inner[0] * chunk[1] + inner[1]) * chunk[2] + inner[2]) * self->shape.width};
    found.corner[self->shape.dimensions - 1] = column - inner[2];
    return found;
}

static riffle_status fetch(array_reader *self, const chunk_slice *part, chunk_location *location,
                           riffle_error *err) {
    byte_buffer *stored = self->file->chunks->scratch;
    if (self->storage.route == ROUTE_RAW_CHUNKS)
        return hdf5_handle_read_chunk(self->file, self->part, part->corner, stored, location, err);
    TRY(hdf5_btree_find(&self->tree, part->corner, location, err));
    TRY(ARRAY_RESERVE(stored, location->bytes, err));
    return file_read_at(self->file->fd, NULL, stored->items, location->bytes, location->offset,
                        err);
}

/* Refuses a chunk that was never written. HDF5 would give the fill value for it, which is a valid
 * id. */
static riffle_status refuse_hole(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_DATA,
                "their chunk was never written, or is lost; check the job that wrote the file");
}

static riffle_status load(array_reader *self, const chunk_slice *part, const char **chunk,
                          riffle_error *err) {
    chunk_cache *cache = self->file->chunks;
    *chunk = chunk_cache_find(cache, part->key);
    if (*chunk)
        return RIFFLE_OK;
    chunk_location location;
    TRY(fetch(self, part, &location, err));
    if (location.bytes == 0)
        return refuse_hole(err);
    const filtered_chunk filtered = {.filters = self->storage.filters,
                                     .skipped = location.skipped_filters,
                                     .stored_bytes = location.bytes,
                                     .bytes = chunk_values(&self->storage) * self->shape.width,
                                     .width = self->shape.width};
    void *buffer;
    TRY(chunk_cache_take(cache, filtered.bytes + FILTER_SLACK_BYTES,
                         hdf5_cache_bytes(&self->storage, self->shape), &buffer, err));
    TRY(hdf5_filters_undo(&filtered, cache->scratch, buffer, err));
    chunk_cache_keep(cache, part->key);
    *chunk = buffer;
    return RIFFLE_OK;
}

static riffle_status read_slice(array_reader *self, const chunk_slice *part, riffle_error *err) {
    const uint64_t bytes = part->values.count * self->shape.width;
    if (self->reads_whole_chunks) {
        const char *chunk;
        TRY(load(self, part, &chunk, err));
        memcpy(part->values.stored, chunk + part->offset, bytes);
        return RIFFLE_OK;
    }
    chunk_location location;
    TRY(hdf5_btree_find(&self->tree, part->corner, &location, err));
    if (location.bytes == 0)
        return refuse_hole(err);
    if (location.bytes != chunk_values(&self->storage) * self->shape.width)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "the chunk is damaged: it has the wrong size; copy the file again");
    return add_read(self, location.offset + part->offset, bytes, part->values.stored, err);
}

/* These two run before and after a read by the library, to catch chunks that were never written.
 * For such a chunk, HDF5 writes one fill value or leaves the buffer alone. So only a slice whose
 * first and last values are equal needs the costly lookup. */

static riffle_status clear_ends(array_reader *self, const chunk_slice *part, riffle_error *err) {
    (void)err;
    const size_t width = self->shape.width;
    memset(part->values.stored, 0, width);
    memset((char *)part->values.stored + (part->values.count - 1) * width, 0, width);
    return RIFFLE_OK;
}

static riffle_status check_written(array_reader *self, const chunk_slice *part, riffle_error *err) {
    const size_t width = self->shape.width;
    const char *first = part->values.stored;
    const bool is_checked = self->last_chunk == part->key.number + 1;
    self->last_chunk = part->key.number + 1;
    if (is_checked || memcmp(first, first + (part->values.count - 1) * width, width) != 0)
        return RIFFLE_OK;
    chunk_location location;
    TRY(hdf5_handle_read_chunk(self->file, self->part, part->corner, NULL, &location, err));
    return location.bytes > 0 ? RIFFLE_OK : refuse_hole(err);
}

/* Asks the kernel to fetch a chunk, so that storage works on all of them while the first is
 * inflated. */
static riffle_status prefetch_chunk(array_reader *self, const chunk_slice *part,
                                    riffle_error *err) {
    if (self->last_chunk == part->key.number + 1 || chunk_cache_find(self->file->chunks, part->key))
        return RIFFLE_OK;
    self->last_chunk = part->key.number + 1;
    chunk_location location;
    TRY(hdf5_btree_find(&self->tree, part->corner, &location, err));
    if (location.bytes > 0)
        posix_fadvise(self->file->fd, (off_t)location.offset, location.bytes, POSIX_FADV_WILLNEED);
    return RIFFLE_OK;
}

/* Puts the numbers of the chunk's first and last values before the error. */
static void name_chunk(const array_reader *self, const chunk_slice *part, riffle_error *err) {
    static const char *const names[] = {"tokens",       "mask of tokens",
                                        "labels",       "attention mask of tokens",
                                        "position ids", "index entries"};
    const uint32_t *chunk = self->storage.chunk;
    const hdf5_shape *shape = &self->shape;
    const uint64_t row = shape->dimensions > 1 ? part->corner[0] : 0,
                   column = part->corner[shape->dimensions - 1];
    error_prepend(err, "%s %" PRIu64 " to %" PRIu64 ": ",
                  self->file->layout->kind.has_ragged_rows ? "rows" : names[self->part],
                  row * shape->columns + column,
                  (min_u64(row + chunk[0], shape->rows) - 1) * shape->columns +
                      min_u64(column + chunk[2], shape->columns) - 1);
}

static riffle_status visit(array_reader *self, const token_range *ranges, size_t count,
                           riffle_status (*action)(array_reader *, const chunk_slice *,
                                                   riffle_error *),
                           riffle_error *err) {
    for (const token_range *range = ranges; range < ranges + count; range++)
        for (uint64_t done = 0; done < range->count;) {
            const chunk_slice part = slice_at(self, range, done);
            const riffle_status status = action(self, &part, err);
            if (status != RIFFLE_OK) {
                name_chunk(self, &part, err);
                return status;
            }
            done += part.values.count;
        }
    return RIFFLE_OK;
}

static riffle_status read_contiguous(array_reader *self, const token_range *range,
                                     riffle_error *err) {
    const uint64_t columns = self->shape.columns, width = self->shape.width;
    const uint64_t planes = self->file->layout->kind.planes;
    for (uint64_t done = 0; done < range->count;) {
        const uint64_t at = range->first + done, column = at % columns;
        const uint64_t count = min_u64(columns - column, range->count - done);
        const uint64_t index = (at / columns * planes + self->plane) * columns + column;
        TRY(add_read(self, self->offset + index * width, count * width,
                     (char *)range->stored + done * width, err));
        done += count;
    }
    return RIFFLE_OK;
}

static riffle_status read_by_library(array_reader *self, const token_range *range,
                                     riffle_error *err) {
    const bool has_chunks = chunk_values(&self->storage) > 0;
    if (has_chunks)
        TRY(visit(self, range, 1, clear_ends, err));
    const riffle_status status = hdf5_handle_read(self->file, self->part, range, err);
    if (status == RIFFLE_OK && has_chunks)
        return visit(self, range, 1, check_written, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "values %" PRIu64 " to %" PRIu64 ": ", range->first,
                      range->first + range->count - 1);
    return status;
}

static riffle_status find_storage(array_reader *self, riffle_error *err) {
    const stored_array *array = self->array;
    if (self->offset == 0)
        return hdf5_handle_storage(self->file, self->part, &self->storage, err);
    if (array->storage != STORAGE_OTHER)
        return hdf5_btree_open(self->file, self->offset, self->shape, &self->storage, err);
    self->storage = (hdf5_storage){.route = ROUTE_CONTIGUOUS};
    return RIFFLE_OK;
}

riffle_status hdf5_array_read(open_file *file, file_part part, const token_range *ranges,
                              size_t count, riffle_error *err) {
    array_reader self;
    self.file = file;
    self.part = part;
    self.array = &file->layout->kind.arrays[part];
    self.offset = file->layout->offsets[part];
    self.shape = hdf5_shape_of(file->layout, part);
    self.plane = hdf5_plane_of(file->layout, part);
    self.last_chunk = self.pending_count = 0;
    TRY(find_storage(&self, err));
    self.tree = (hdf5_btree){file, self.storage.btree_root, self.shape.dimensions, 0};
    self.reads_whole_chunks = hdf5_reads_whole_chunks(&self.storage, self.shape);
    const hdf5_route route = self.storage.route;
    if (route == ROUTE_BTREE && self.reads_whole_chunks)
        TRY(visit(&self, ranges, count, prefetch_chunk, err));
    if (route == ROUTE_BTREE || route == ROUTE_RAW_CHUNKS)
        TRY(visit(&self, ranges, count, read_slice, err));
    for (size_t i = 0; i < count && route == ROUTE_CONTIGUOUS; i++)
        TRY(read_contiguous(&self, &ranges[i], err));
    for (size_t i = 0; i < count && route == ROUTE_LIBRARY; i++)
        TRY(read_by_library(&self, &ranges[i], err));
    return finish_reads(&self, err);
}
