/* The public writer of native files. Their arrays are contiguous, so all sizes must be known before
 * the first is written, and until then the data waits in spools.
 *
 * One thread at a time calls a writer. It owns the spools, and the output gets its name only once
 * it is complete. */
#include "base/array.h"
#include "io/formats/native.h"
#include "riffle_files.h"
#include "runtime/abi/public_struct.h"
#include "runtime/files/spool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOW_TO_REPLACE "set `replace`"

enum { RUN_TOKENS = 4096 };

/* A flag byte for each token, such as the loss mask. It is stored only if some call gives it. */
typedef struct flag_spool {
    spool spool;
    uint8_t usual; /* the value where a call gives none */
    bool is_used;
    uint64_t left_out; /* the tokens before the first call that gave it */
} flag_spool;

struct riffle_writer {
    char path[PATH_MAX];
    bool replaces, has_bounds;
    native_spec spec;
    uint64_t narrow_tokens; /* this many are spooled as uint16, and the rest as uint32 */
    riffle_error fault;
    spool tokens, index;
    flag_spool mask, starts;
};

void riffle_writer_abort(riffle_writer *writer) {
    if (!writer)
        return;
    spool_close(&writer->tokens);
    spool_close(&writer->mask.spool);
    spool_close(&writer->starts.spool);
    spool_close(&writer->index);
    free((char *)writer->spec.tokenizer);
    free((char *)writer->spec.tokenizer_hash);
    free(writer);
}

static riffle_status check_options(const riffle_writer_options *options, riffle_error *err) {
    const int64_t most = (int64_t)TOKEN_ID_MAX + 1, vocabulary = options->vocab_size;
    if (vocabulary < -1 || vocabulary == 0 || vocabulary > most)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "`vocab_size` is %" PRId64 "; give 1 to %" PRId64 ", or none", vocabulary,
                    most);
    const int64_t limit = vocabulary > 0 ? vocabulary : most;
    if (options->eos < -1 || options->eos >= limit)
        return FAIL(err, RIFFLE_ERR_USAGE, "`eos` is %" PRId64 ", but ids run from 0 to %" PRId64,
                    options->eos, limit - 1);
    return RIFFLE_OK;
}

static riffle_status begin(riffle_writer *self, const char *path,
                           const riffle_writer_options *options, riffle_error *err) {
    self->replaces = options->replace;
    self->has_bounds = !options->without_bounds;
    self->spec = (native_spec){.width = 2, .eos = options->eos, .vocab_size = options->vocab_size};
    TRY(string_copy((char **)&self->spec.tokenizer, options->tokenizer, err));
    TRY(string_copy((char **)&self->spec.tokenizer_hash, options->tokenizer_hash, err));
    self->mask.usual = 1;
    TRY(path_absolute(path, self->path, err));
    TRY(native_check_output(self->path, self->replaces, HOW_TO_REPLACE, err));
    TRY(spool_open(&self->tokens, self->path, err));
    TRY(spool_open(&self->mask.spool, self->path, err));
    TRY(spool_open(&self->starts.spool, self->path, err));
    TRY(spool_open(&self->index, self->path, err));
    return spool_add(&self->index, &(uint64_t){0}, sizeof(uint64_t), err);
}

riffle_status riffle_writer_open(const char *path, const riffle_writer_options *options,
                                 riffle_writer **writer, riffle_error *err) {
    static const riffle_writer_options defaults = RIFFLE_WRITER_OPTIONS_INIT;
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(writer, err));
    *writer = NULL;
    TRY(REQUIRE(path, err));
    riffle_writer_options whole;
    TRY(public_struct_read(STRUCT_WRITER_OPTIONS, options ? options : &defaults, &whole, err));
    options = &whole;
    TRY(check_options(options, err));
    riffle_writer *self = calloc(1, sizeof *self);
    const riffle_status status = self ? begin(self, path, options, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        *writer = self;
    else
        riffle_writer_abort(self);
    return status;
}

static riffle_status check_shape(const riffle_documents *given, riffle_error *err) {
    if ((unsigned)given->type > RIFFLE_TOKEN_INT64)
        return FAIL(err, RIFFLE_ERR_USAGE, "`type` is no riffle_token_type");
    if (given->token_count > 0 &&
        (!given->ids || (uintptr_t)given->ids % encoding_of_dtype(given->type).width != 0))
        return FAIL(err, RIFFLE_ERR_USAGE, "`ids` is NULL, or not aligned for its type");
    uint128 total = given->lengths ? 0 : given->token_count;
    for (uint64_t i = 0; given->lengths && i < given->document_count; i++)
        total += given->lengths[i];
    if (total != given->token_count)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the documents' lengths add up to %" PRIu64 ", but there are %" PRIu64
                    " tokens",
                    saturate(total), given->token_count);
    return RIFFLE_OK;
}

/* Converts the run that begins at token `at` of a call. */
static riffle_status decode_run(const riffle_writer *self, const riffle_documents *given,
                                uint64_t at, size_t count, uint32_t *run, riffle_error *err) {
    const token_encoding encoding = encoding_of_dtype(given->type);
    const char *ids = (const char *)given->ids + at * encoding.width;
    const uint64_t limit =
        self->spec.vocab_size > 0 ? (uint64_t)self->spec.vocab_size : TOKEN_ID_MAX + UINT64_C(1);
    const size_t bad =
        compact_find_at_least(run, encoding_decode(encoding, ids, count, run, 4), 4, limit);
    if (bad == count)
        return RIFFLE_OK;
    char value[24];
    encoding_format(encoding, ids, bad, value);
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: token %" PRIu64 " of those given is %s, but ids run from 0 to %" PRIu64
                "; none of them was added",
                self->path, at + bad, value, limit - 1);
}

static riffle_status add_run(riffle_writer *self, uint32_t *run, size_t count, riffle_error *err) {
    native_spec *spec = &self->spec;
    if (spec->width == 2 && compact_find_at_least(run, count, 4, UINT16_MAX + 1) < count)
        spec->width = 4;
    compact_narrow(run, count, 4, spec->width);
    TRY(spool_add(&self->tokens, run, count * spec->width, err));
    spec->tokens += count;
    if (spec->width == 2)
        self->narrow_tokens = spec->tokens;
    return RIFFLE_OK;
}

/* `given` may be NULL. */
static riffle_status add_flags(flag_spool *self, const uint8_t *given, uint64_t at, size_t count,
                               riffle_error *err) {
    self->is_used |= given != NULL;
    if (!self->is_used) {
        self->left_out += count;
        return RIFFLE_OK;
    }
    uint8_t flags[RUN_TOKENS];
    for (size_t i = 0; i < count; i++)
        flags[i] = given ? given[at + i] != 0 : self->usual;
    return spool_add(&self->spool, flags, count, err);
}

static riffle_status add(riffle_writer *self, const riffle_documents *given, riffle_error *err) {
    uint64_t end = self->spec.tokens;
    for (uint64_t i = 0; self->has_bounds && i < (given->lengths ? given->document_count : 1);
         i++) {
        end += given->lengths ? given->lengths[i] : given->token_count;
        TRY(spool_add(&self->index, &end, sizeof end, err));
        self->spec.documents++;
    }
    for (uint64_t at = 0; at < given->token_count; at += RUN_TOKENS) {
        uint32_t run[RUN_TOKENS];
        const size_t count = min_u64(RUN_TOKENS, given->token_count - at);
        TRY(decode_run(self, given, at, count, run, err));
        TRY(add_run(self, run, count, err));
        TRY(add_flags(&self->mask, given->loss_mask, at, count, err));
        TRY(add_flags(&self->starts, given->starts, at, count, err));
    }
    return RIFFLE_OK;
}

static riffle_status recall_fault(const riffle_writer *self, riffle_error *err) {
    if (self->fault.status != RIFFLE_OK)
        *err = self->fault;
    return self->fault.status;
}

riffle_status riffle_writer_append(riffle_writer *writer, const riffle_documents *documents,
                                   riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(writer, err));
    TRY(REQUIRE(documents, err));
    TRY(recall_fault(writer, err));
    riffle_documents whole;
    TRY(public_struct_read(STRUCT_DOCUMENTS, documents, &whole, err));
    documents = &whole;
    TRY(check_shape(documents, err));
    for (uint64_t at = 0; at < documents->token_count; at += RUN_TOKENS) {
        uint32_t run[RUN_TOKENS];
        TRY(decode_run(writer, documents, at, min_u64(RUN_TOKENS, documents->token_count - at), run,
                       err));
    }
    add(writer, documents, &writer->fault);
    return recall_fault(writer, err);
}

/* Of the `count` values from `first`, how many come before `edge`. */
static size_t before(uint64_t edge, uint64_t first, size_t count) {
    return clamp_u64(edge, first, first + count) - first;
}

static riffle_status take_block(riffle_writer *self, file_part part, uint64_t first, size_t count,
                                char *block, riffle_error *err) {
    if (part == PART_INDEX)
        return spool_take(&self->index, block, count * sizeof(uint64_t), err);
    if (part != PART_TOKENS) {
        flag_spool *flags = part == PART_MASK ? &self->mask : &self->starts;
        const size_t usual = before(flags->left_out, first, count);
        memset(block, flags->usual, usual);
        return spool_take(&flags->spool, block + usual, count - usual, err);
    }
    const unsigned width = self->spec.width;
    const size_t narrow = before(self->narrow_tokens, first, count);
    char *upper_half = block + (size_t)NATIVE_BLOCK_TOKENS * sizeof(uint32_t);
    TRY(spool_take(&self->tokens, upper_half, narrow * sizeof(uint16_t), err));
    encoding_decode(encoding_of_dtype(DTYPE_UINT16), upper_half, narrow, block, width);
    return spool_take(&self->tokens, block + narrow * width, (count - narrow) * width, err);
}

static riffle_status fill(riffle_writer *self, const char *partial, int fd, char *block,
                          riffle_error *err) {
    native_offsets offsets;
    self->spec.has_mask = self->mask.is_used;
    self->spec.has_starts = self->starts.is_used;
    TRY(native_create(partial, &self->spec, &offsets, err));
    for (file_part part = 0; part < (file_part)NATIVE_PARTS; part++) {
        const uint64_t length = native_part_length(&self->spec, part);
        for (uint64_t number = 0; number < native_block_count(length); number++) {
            TRY(take_block(self, part, number * NATIVE_BLOCK_TOKENS,
                           native_block_length(length, number), block, err));
            TRY(native_write_part(fd, self->path, &self->spec, &offsets, part, number, block, err));
        }
    }
    return RIFFLE_OK;
}

static riffle_status finish(riffle_writer *self, riffle_written *written, riffle_error *err) {
    TRY(recall_fault(self, err));
    if (self->spec.tokens == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "%s: no tokens were given, so nothing is written",
                    self->path);
    char partial[PATH_MAX];
    int fd;
    TRY(spool_create_beside(self->path, partial, &fd, err));
    void *block = malloc((size_t)NATIVE_BLOCK_TOKENS * sizeof(uint64_t));
    riffle_status status = block ? fill(self, partial, fd, block, err) : FAIL_MEMORY(err);
    free(block);
    if (status == RIFFLE_OK)
        status = file_sync_and_close(fd, self->path, err);
    else
        close(fd);
    if (status == RIFFLE_OK)
        status = native_publish(partial, self->path, self->replaces, HOW_TO_REPLACE, err);
    if (status != RIFFLE_OK)
        unlink(partial);
    written->tokens = self->spec.tokens;
    written->documents = self->spec.documents;
    written->type = self->spec.width == 2 ? RIFFLE_TOKEN_UINT16 : RIFFLE_TOKEN_UINT32;
    return status;
}

riffle_status riffle_writer_finish(riffle_writer *writer, riffle_written *written,
                                   riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(writer, err));
    riffle_written whole = RIFFLE_WRITTEN_INIT;
    riffle_status status =
        written ? public_struct_read(STRUCT_WRITTEN, written, &whole, err) : RIFFLE_OK;
    if (status == RIFFLE_OK)
        status = finish(writer, &whole, err);
    if (status == RIFFLE_OK && written)
        public_struct_write(written, &whole);
    riffle_writer_abort(writer);
    return status;
}
