#include "io/formats/csv_bounds.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/format.h"

#include <inttypes.h>
#include <zlib.h>

enum { BUFFER_BYTES = 32 * KIB };

typedef struct parser {
    uint64_t *ends, capacity;
    csv_bounds found;
    /* Of the record so far. */
    uint64_t numbers[2];
    unsigned field, fields_with_digits;
    bool is_quoted, has_letters, has_passed_header;
} parser;

static riffle_status end_record(parser *self, riffle_error *err) {
    const parser record = *self;
    *self = (parser){.ends = record.ends,
                     .capacity = record.capacity,
                     .found = record.found,
                     .has_passed_header = record.has_passed_header || record.field > 0};
    const bool is_blank = record.field == 0 && !record.fields_with_digits && !record.has_letters;
    if (is_blank || (!record.has_passed_header && record.field > 0 && !record.fields_with_digits))
        return RIFFLE_OK;
    csv_bounds *found = &self->found;
    if (record.has_letters || record.fields_with_digits != 3 ||
        record.numbers[0] != found->tokens || record.numbers[1] < found->tokens) {
        found->is_of_other_kind = found->documents == 0;
        return FAIL(err, RIFFLE_ERR_DATA,
                    "its record %" PRIu64 " does not begin with the bounds of a document from "
                    "token %" PRIu64 "; write it again, or move it away",
                    found->documents + 1, found->tokens);
    }
    found->tokens = record.numbers[1];
    if (self->ends && found->documents < self->capacity)
        self->ends[found->documents] = found->tokens;
    found->documents++;
    return RIFFLE_OK;
}

/* A document's id, in a later field, may hold quoted commas and line breaks. */
static riffle_status parse(parser *self, const unsigned char *text, size_t length,
                           riffle_error *err) {
    for (const unsigned char *c = text; c < text + length; c++) {
        if (*c == '"') {
            self->is_quoted = !self->is_quoted;
        } else if (*c == '\n' && !self->is_quoted) {
            TRY(end_record(self, err));
        } else if (*c == ',' && !self->is_quoted) {
            self->field += self->field < 2;
        } else if (self->field < 2 && *c >= '0' && *c <= '9') {
            uint64_t *number = &self->numbers[self->field];
            *number = saturate((uint128)*number * 10 + (unsigned)(*c - '0'));
            self->fields_with_digits |= 1U << self->field;
        } else if (self->field < 2) {
            self->has_letters |= *c > ' ' && *c < 0x80; /* not a space, a CR or a BOM */
        }
    }
    return RIFFLE_OK;
}

typedef struct inflater {
    z_stream stream;
    unsigned char in[BUFFER_BYTES], out[BUFFER_BYTES];
} inflater;

/* A writer that appends leaves several gzip members, one after another. */
static riffle_status inflate_all(inflater *self, int fd, uint64_t bytes, parser *lines,
                                 riffle_error *err) {
    z_stream *stream = &self->stream;
    unsigned char *in = self->in, *out = self->out;
    int result = Z_OK;
    for (uint64_t at = 0; at < bytes || stream->avail_in > 0 || result != Z_STREAM_END;) {
        if (stream->avail_in == 0 && at < bytes) {
            stream->next_in = in;
            stream->avail_in = (unsigned)min_u64(BUFFER_BYTES, bytes - at);
            TRY(file_read_at(fd, NULL, in, stream->avail_in, at, err));
            at += stream->avail_in;
        }
        if (result == Z_STREAM_END)
            inflateReset(stream);
        stream->next_out = out;
        stream->avail_out = BUFFER_BYTES;
        result = inflate(stream, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return FAIL_MEMORY(err);
        if (result != Z_OK && result != Z_STREAM_END)
            return cut_short_if(
                result == Z_BUF_ERROR,
                FAIL(err, RIFFLE_ERR_DATA, "it is damaged or cut short; copy it again whole"));
        TRY(parse(lines, out, BUFFER_BYTES - stream->avail_out, err));
    }
    return end_record(lines, err);
}

riffle_status csv_bounds_read(int fd, uint64_t bytes, uint64_t *ends, uint64_t capacity,
                              csv_bounds *found, riffle_error *err) {
    enum { GZIP_WINDOW_BITS = MAX_WBITS + 16 };
    parser lines = {.capacity = capacity};
    lines.ends = ends;
    inflater gzip = {0};
    if (inflateInit2(&gzip.stream, GZIP_WINDOW_BITS) != Z_OK)
        return FAIL_MEMORY(err);
    const riffle_status status = inflate_all(&gzip, fd, bytes, &lines, err);
    inflateEnd(&gzip.stream);
    *found = lines.found;
    return status;
}
