/* The document bounds that `riffle pack` records: copied from the inputs, found by `eos`, or one
 * document for each file. All ranks take part, on the state in packer.h. */
#include "base/arithmetic.h"
#include "base/files.h"
#include "runtime/cli/pack/packer.h"
#include "runtime/cli/parallel_steps.h"

enum { DOCUMENTS_AT_ONCE = 4096 };

static riffle_status choose(packer *self, riffle_error *err) {
    const arguments *given = self->given;
    const corpus_source *source = self->inputs.sources.items;
    const char *lacking = self->inputs.files.items[source->file_without_bounds].path;
    self->bounds_from = given->bounds != FROM_UNSET ? given->bounds
                        : source->has_bounds        ? FROM_STORED
                        : given->eos != NOT_GIVEN   ? FROM_EOS
                        : self->is_text             ? FROM_FILES
                                                    : FROM_NONE;
    if (self->bounds_from == FROM_STORED && !source->has_bounds)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s stores no document bounds; give --eos, or another --bounds", lacking);
    if (self->bounds_from == FROM_EOS && self->spec.eos < 0)
        return FAIL(err, RIFFLE_ERR_USAGE, "--bounds eos needs the id; give --eos");
    if (given->bounds == FROM_UNSET && self->bounds_from == FROM_NONE && source->documents > 0 &&
        self->comm->rank == 0)
        notify(
            &(notifier){notice_to_stderr, NULL},
            "%s stores no document bounds, so those of the other inputs are left out; give --eos "
            "to find them all",
            lacking);
    return RIFFLE_OK;
}

/* Puts in `entries` the ends of the documents that end in a block. The last token always ends one.
 */
static size_t find_ends(packer *self, uint64_t block) {
    const uint64_t first = block * NATIVE_BLOCK_TOKENS;
    const size_t count = native_block_length(self->spec.tokens, block);
    const unsigned width = self->inputs.width;
    const uint32_t eos = (uint32_t)self->spec.eos;
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (compact_get(self->block, width, i) == eos)
            self->entries[found++] = first + i + 1;
    if (first + count == self->spec.tokens && compact_get(self->block, width, count - 1) != eos)
        self->entries[found++] = self->spec.tokens;
    return found;
}

static riffle_status count_ends(void *context, uint64_t block, riffle_error *err) {
    packer *self = context;
    TRY(gather_read_one(self->reads, 0, PLANE_TOKENS, block * NATIVE_BLOCK_TOKENS,
                        native_block_length(self->spec.tokens, block), self->block, err));
    self->ends += find_ends(self, block);
    return RIFFLE_OK;
}

/* The index is laid out before the tokens are copied, so the inputs are read twice. */
static riffle_status count_by_eos(packer *self, riffle_error *err) {
    communicator *comm = self->comm;
    TRY(parallel_steps_run(&(parallel_steps){self->spec.tokens, NATIVE_BLOCK_TOKENS,
                                             "tokens searched", count_ends, self},
                           comm, err));
    uint64_t *counts = self->entries;
    assert(comm->size <= NATIVE_BLOCK_TOKENS);
    for (int rank = 0; rank < comm->size; rank++)
        counts[rank] = rank == comm->rank ? self->ends : 0;
    TRY(comm_reduce(comm, counts, (size_t)comm->size, MPI_SUM, err));
    for (int rank = 0; rank < comm->size; rank++) {
        self->ends_before += rank < comm->rank ? counts[rank] : 0;
        self->spec.documents += counts[rank];
    }
    if (self->spec.documents == 1 && comm->rank == 0)
        notify(&(notifier){notice_to_stderr, NULL},
               "the id %lld splits nothing, so all tokens are one document; check --eos",
               (long long)self->spec.eos);
    return RIFFLE_OK;
}

riffle_status pack_bounds_count(packer *self, riffle_error *err) {
    const corpus *corpus = &self->inputs;
    TRY(choose(self, err));
    switch (self->bounds_from) {
    case FROM_EOS:
        return count_by_eos(self, err);
    case FROM_STORED:
        self->spec.documents = corpus->sources.items->documents;
        return comm_agree(self->comm, bounds_create(corpus, &self->stored_bounds, err), err);
    case FROM_FILES:
        self->spec.documents = corpus->sources.items->file_count;
        return RIFFLE_OK;
    default:
        return RIFFLE_OK;
    }
}

static uint64_t entry_offset(const packer *self, uint64_t entry) {
    return self->partial.extents.values[PART_INDEX] + entry * sizeof *self->entries;
}

riffle_status pack_bounds_note(packer *self, uint64_t block, riffle_error *err) {
    if (self->bounds_from != FROM_EOS)
        return RIFFLE_OK;
    const size_t found = find_ends(self, block);
    const uint64_t entry = 1 + self->ends_before + self->ends;
    self->ends += found;
    return file_write_at(self->fd, self->output, self->entries, found * sizeof *self->entries,
                         entry_offset(self, entry), err);
}

static riffle_status copy_stored(packer *self, uint64_t first, size_t count, riffle_error *err) {
    for (size_t at = 0; at < count; at += DOCUMENTS_AT_ONCE) {
        const size_t taken = min_u64(DOCUMENTS_AT_ONCE, count - at);
        uint64_t *entries = self->entries + at;
        span found[DOCUMENTS_AT_ONCE];
        for (size_t i = 0; i < taken; i++)
            entries[i] = first + at + i;
        TRY(bounds_read(self->stored_bounds, 0, entries, taken, found, err));
        for (size_t i = 0; i < taken; i++)
            entries[i] = found[i].first;
    }
    return RIFFLE_OK;
}

static riffle_status write_entries(void *context, uint64_t block, riffle_error *err) {
    packer *self = context;
    const uint64_t first = block * NATIVE_BLOCK_TOKENS;
    const size_t starts = native_block_length(self->spec.documents, block);
    if (self->bounds_from == FROM_STORED)
        TRY(copy_stored(self, first, starts, err));
    else if (self->bounds_from == FROM_EOS)
        TRY(file_read_at(self->fd, self->output, self->entries, starts * sizeof *self->entries,
                         entry_offset(self, first), err));
    for (size_t i = 0; i < starts && self->bounds_from == FROM_FILES; i++)
        self->entries[i] = self->inputs.files.items[first + i].first;
    if (starts < NATIVE_BLOCK_TOKENS)
        self->entries[starts] = self->spec.tokens;
    return native_write_part(self->fd, self->output, &self->spec, &self->partial.extents,
                             PART_INDEX, block, self->entries, err);
}

riffle_status pack_bounds_finish(packer *self, riffle_error *err) {
    return parallel_steps_run(&(parallel_steps){native_part_length(&self->spec, PART_INDEX),
                                                NATIVE_BLOCK_TOKENS, "documents", write_entries,
                                                self},
                              self->comm, err);
}
