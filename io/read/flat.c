#include "io/read/flat.h"

#include "base/files.h"

riffle_status flat_finish(flat_reads *self, riffle_error *err) {
    const size_t count = self->count;
    self->count = 0;
    if (self->file->queue && count > 0)
        return read_queue_run(self->file->queue, self->reads, count, err);
    for (const queued_read *read = self->reads; read < self->reads + count; read++)
        TRY(file_read_at(self->file->fd, NULL, read->into, read->bytes, read->offset, err));
    return RIFFLE_OK;
}

riffle_status flat_add(flat_reads *self, uint64_t offset, uint64_t bytes, void *into,
                       riffle_error *err) {
    if (self->count > 0) {
        queued_read *last = &self->reads[self->count - 1];
        if (last->offset + last->bytes == offset && last->into + last->bytes == into) {
            last->bytes += bytes;
            return RIFFLE_OK;
        }
    }
    if (self->count == FLAT_READS_MAX)
        TRY(flat_finish(self, err));
    self->reads[self->count++] =
        (queued_read){.file = self->file, .offset = offset, .bytes = bytes, .into = into};
    return RIFFLE_OK;
}

riffle_status flat_read_array(open_file *file, const stored_array *array, const token_range *ranges,
                              size_t count, riffle_error *err) {
    const unsigned width = array->encoding.width;
    flat_reads reads;
    reads.file = file;
    reads.count = 0;
    for (const token_range *range = ranges; range < ranges + count; range++)
        TRY(flat_add(&reads, array->offset + range->first * width, range->count * width,
                     range->stored, err));
    return flat_finish(&reads, err);
}
