#include "io/read/bounds.h"

#include "base/arithmetic.h"
#include "io/checks/corpus_notices.h"
#include "io/read/index_cache.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BATCH = INDEX_LOOKUPS_MAX / 2, EMPTY_DOCUMENTS_MANY = 256 };

/* A document being looked up. Its edges are index entries at first, and end as tokens or bytes. */
typedef struct document_lookup {
    size_t file;
    uint64_t number;   /* in the file */
    uint64_t edges[2]; /* where it begins and ends */
} document_lookup;

struct bounds {
    const corpus *corpus;
    corpus_reader *reader;
    index_cache *index;
    size_t verified_file; /* the last that passed verify_start, plus 1 */
    document_lookup batch[BATCH];
};

riffle_status bounds_create(const corpus *corpus, bounds **out, riffle_error *err) {
    bounds *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    riffle_status status = corpus_reader_create(corpus, true, &self->reader, err);
    if (status == RIFFLE_OK && !(self->index = index_cache_create(corpus, self->reader)))
        status = FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        bounds_destroy(self);
    return status;
}

void bounds_destroy(bounds *self) {
    if (!self)
        return;
    corpus_reader_destroy(self->reader);
    free(self->index);
    free(self);
}

corpus_reader *bounds_reader(const bounds *self) {
    return self->reader;
}

static const token_file *file_of(const bounds *self, const document_lookup *document) {
    return &self->corpus->files.items[document->file];
}

static void request_entries(bounds *self, document_lookup *document) {
    const file_kind *kind = file_of(self, document)->kind;
    for (int side = 0; side < 2; side++) {
        const uint64_t edge = document->number + side;
        uint64_t *value = &document->edges[side];
        if (kind->bounds == BOUNDS_ROWS)
            *value = edge * kind->row_tokens;
        else if (kind->bounds == BOUNDS_EACH_SEQUENCE)
            *value = edge;
        else if (kind->bounds == BOUNDS_BROKEN || (kind->bounds == BOUNDS_ENDS && edge == 0))
            *value = 0;
        else
            index_cache_request(self->index, document->file, PART_INDEX,
                                edge - (kind->bounds == BOUNDS_ENDS), value);
    }
}

static bool counts_sequences(const file_kind *kind) {
    return kind->bounds == BOUNDS_SEQUENCES || kind->bounds == BOUNDS_EACH_SEQUENCE;
}

/* Megatron's index gives sequence numbers, so a second lookup turns them into byte offsets. */
static void request_sequences(bounds *self, document_lookup *document) {
    const token_file *file = file_of(self, document);
    const file_kind *kind = file->kind;
    for (int side = 0; side < 2 && counts_sequences(kind); side++) {
        uint64_t *value = &document->edges[side];
        if (*value < file->sequences)
            index_cache_request(self->index, document->file, PART_SEQUENCES, *value, value);
        else
            *value = *value == file->sequences ? file->tokens * kind->encoding.width : UINT64_MAX;
    }
}

static riffle_status to_span(const bounds *self, const document_lookup *document, span *out,
                             riffle_error *err) {
    const token_file *file = file_of(self, document);
    const file_kind *kind = file->kind;
    if (kind->bounds == BOUNDS_BROKEN)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: document %" PRIu64 " is unknown: the file's index does not run from 0 to "
                    "its %" PRIu64 " tokens; write the index again",
                    file->path, document->number, file->tokens);
    const unsigned shift =
        counts_sequences(kind) ? (unsigned)__builtin_ctz(kind->encoding.width) : 0;
    const uint64_t first = document->edges[0] >> shift, end = document->edges[1] >> shift;
    if (first > end || end > file->tokens || first << shift != document->edges[0] ||
        end << shift != document->edges[1])
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: document %" PRIu64 " runs from %s %" PRId64 " to %" PRId64
                    ", but bounds must rise and lie on the file's %" PRIu64
                    " tokens; its index is damaged",
                    file->path, document->number, shift ? "byte" : "token",
                    (int64_t)document->edges[0], (int64_t)document->edges[1], file->tokens);
    *out = (span){file->first + first, end - first};
    return RIFFLE_OK;
}

/* For a file whose index begins with a page of zeros: checks that block's checksum, or if it has
 * none, asks for a notice. */
static riffle_status verify_start(bounds *self, size_t file, riffle_error *err) {
    if (self->verified_file == file + 1)
        return RIFFLE_OK;
    const riffle_status status = corpus_reader_check_block(self->reader, file, PART_INDEX, 0, err);
    if (status == RIFFLE_END)
        corpus_note_zeros(self->corpus, file, 0);
    else
        TRY(status);
    self->verified_file = file + 1;
    return RIFFLE_OK;
}

/* An interrupted copy can leave zeros in an index. They would look like empty documents, followed
 * by one that repeats the file from token 0. So this checks that only empty documents come before
 * one that begins at token 0. */
static riffle_status check_zero_start(bounds *self, const document_lookup *document,
                                      riffle_error *err) {
    document_lookup earlier = {.file = document->file, .number = document->number};
    while (earlier.number > 0 && earlier.edges[0] == 0 && earlier.edges[1] == 0) {
        earlier.number /= 2;
        request_entries(self, &earlier);
        TRY(index_cache_finish(self->index, err));
        request_sequences(self, &earlier);
        TRY(index_cache_finish(self->index, err));
    }
    if (earlier.edges[0] == 0 && earlier.edges[1] == 0)
        return document->number < EMPTY_DOCUMENTS_MANY ? RIFFLE_OK
                                                       : verify_start(self, document->file, err);
    return FAIL(err, RIFFLE_ERR_DATA,
                "%s: document %" PRIu64 " begins at token 0, but bounds must rise; its index is "
                "damaged, so copy it again",
                file_of(self, document)->path, document->number);
}

static riffle_status read_batch(bounds *self, uint32_t source, const uint64_t *documents,
                                size_t count, span *out, riffle_error *err) {
    for (size_t i = 0; i < count; i++) {
        assert(documents[i] < self->corpus->sources.items[source].documents);
        document_lookup *document = &self->batch[i];
        document->file = corpus_file_of_document(self->corpus, source, documents[i]);
        document->number = documents[i] - file_of(self, document)->first_document;
        request_entries(self, document);
    }
    TRY(index_cache_finish(self->index, err));
    for (size_t i = 0; i < count; i++)
        request_sequences(self, &self->batch[i]);
    TRY(index_cache_finish(self->index, err));
    for (size_t i = 0; i < count; i++) {
        TRY(to_span(self, &self->batch[i], &out[i], err));
        if (self->batch[i].edges[0] == 0)
            TRY(check_zero_start(self, &self->batch[i], err));
    }
    return RIFFLE_OK;
}

riffle_status bounds_read(bounds *self, uint32_t source, const uint64_t *documents, size_t count,
                          span *out, riffle_error *err) {
    for (size_t at = 0; at < count; at += BATCH)
        TRY(read_batch(self, source, documents + at, min_u64(BATCH, count - at), out + at, err));
    return RIFFLE_OK;
}

riffle_status bounds_find(bounds *self, uint32_t source, uint64_t token, uint64_t *document,
                          riffle_error *err) {
    const token_file *file =
        &self->corpus->files.items[corpus_file_at(self->corpus, source, token)];
    uint64_t low = file->first_document, high = low + file->documents;
    while (low < high) {
        span tokens;
        *document = low + (high - low) / 2;
        TRY(bounds_read(self, source, document, 1, &tokens, err));
        if (token < tokens.first)
            high = *document;
        else if (token >= span_end(tokens))
            low = *document + 1;
        else
            return RIFFLE_OK;
    }
    return FAIL(err, RIFFLE_ERR_DATA, "%s: none of its stored documents holds token %" PRIu64,
                file->path, token - file->first);
}
