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

/* Puts in `entries` the ends of the documents that end in a block. The last token always ends one,
 * and so does a seam. */
static size_t find_ends(packer *self, uint64_t block) {
    const uint64_t first = block * NATIVE_BLOCK_TOKENS;
    const size_t count = native_block_length(self->spec.tokens, block);
    const unsigned width = self->inputs.width;
    const uint32_t eos = (uint32_t)self->spec.eos;
    size_t found = 0;
    const uint64_t *seam = pack_seam_from(self, first + 1);
    for (size_t i = 0; i < count; seam++) {
        const uint64_t bound = min_u64(*seam, self->spec.tokens);
        for (const size_t end = min_u64(bound - first, count); i < end; i++)
            if (compact_get(self->block, width, i) == eos)
                self->entries[found++] = first + i + 1;
        if (first + i == bound && compact_get(self->block, width, i - 1) != eos)
            self->entries[found++] = bound;
    }
    return found;
}

static riffle_status count_ends(void *context, uint64_t block, riffle_error *err) {
    packer *self = context;
    TRY(pack_read_block(self, PLANE_TOKENS, block, err));
    self->ends += find_ends(self, block);
    return RIFFLE_OK;
}

static riffle_status add_up_ends(packer *self, riffle_error *err) {
    communicator *comm = self->comm;
    uint64_t *counts = self->entries;
    assert(comm->size <= NATIVE_BLOCK_TOKENS);
    for (int rank = 0; rank < comm->size; rank++)
        counts[rank] = rank == comm->rank ? self->ends : 0;
    TRY(comm_reduce(comm, counts, (size_t)comm->size, MPI_SUM, err));
    for (int rank = 0; rank < comm->size; rank++) {
        self->ends_before += rank < comm->rank ? counts[rank] : 0;
        self->spec.documents += counts[rank];
    }
    return RIFFLE_OK;
}

/* The index is laid out before the tokens are copied, so the inputs are read twice. */
static riffle_status count_by_eos(packer *self, riffle_error *err) {
    TRY(parallel_steps_run(&(parallel_steps){self->spec.tokens, NATIVE_BLOCK_TOKENS,
                                             "tokens searched", count_ends, self},
                           self->comm, err));
    TRY(add_up_ends(self, err));
    if (self->spec.documents == 1 && self->comm->rank == 0)
        notify(&(notifier){notice_to_stderr, NULL},
               "the id %lld splits nothing, so all tokens are one document; check --eos",
               (long long)self->spec.eos);
    return RIFFLE_OK;
}

static uint64_t entry_offset(const packer *self, uint64_t entry) {
    return self->partial.extents.values[PART_INDEX] + entry * sizeof *self->entries;
}

/* Puts this rank's next `count` ends, from `entries`, in the output's index. */
static riffle_status write_ends(packer *self, size_t count, riffle_error *err) {
    const uint64_t entry = 1 + self->ends_before + self->ends;
    self->ends += count;
    return file_write_at(self->fd, self->output, self->entries, count * sizeof *self->entries,
                         entry_offset(self, entry), err);
}

static uint64_t input_documents(const packer *self) {
    const corpus_source *source = self->inputs.sources.items;
    return self->bounds_from == FROM_STORED  ? source->documents
           : self->bounds_from == FROM_FILES ? source->file_count
                                             : 0;
}

/* Finds the inputs' tokens of stored documents, or of files. */
static riffle_status read_documents(packer *self, uint64_t first, size_t count,
                                    span found[DOCUMENTS_AT_ONCE], riffle_error *err) {
    uint64_t numbers[DOCUMENTS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        numbers[i] = first + i;
    if (self->bounds_from == FROM_STORED)
        return bounds_read(self->stored_bounds, 0, numbers, count, found, err);
    for (const token_file *file = self->inputs.files.items + first; count-- > 0; file++)
        *found++ = (span){file->first, file->tokens};
    return RIFFLE_OK;
}

/* Counts or writes where the documents end once the excluded tokens are gone. A seam splits a
 * document, and one that loses all its tokens is left out. */
typedef struct moved_ends {
    packer *packer;
    bool writes;
    size_t waiting; /* in `entries` */
    size_t gaps;    /* that begin before the last end */
} moved_ends;

static riffle_status flush_ends(moved_ends *self, riffle_error *err) {
    const size_t count = self->waiting;
    self->waiting = 0;
    if (self->writes)
        return write_ends(self->packer, count, err);
    self->packer->ends += count;
    return RIFFLE_OK;
}

/* `end` counts the inputs' tokens, and never falls from one call to the next. */
static riffle_status add_end(moved_ends *self, uint64_t end, riffle_error *err) {
    packer *packer = self->packer;
    const span *gaps = packer->excluded.ranges.items;
    while (self->gaps < packer->excluded.ranges.count && gaps[self->gaps].first < end)
        self->gaps++;
    if (self->gaps > 0) {
        const uint64_t after = span_end(gaps[self->gaps - 1]);
        end = packer->seams[self->gaps - 1] + max_u64(end, after) - after;
    }
    packer->entries[self->waiting++] = end;
    return self->waiting == NATIVE_BLOCK_TOKENS ? flush_ends(self, err) : RIFFLE_OK;
}

static riffle_status move_ends(void *context, uint64_t step, riffle_error *err) {
    moved_ends *self = context;
    const uint64_t first = step * DOCUMENTS_AT_ONCE;
    const size_t count = min_u64(DOCUMENTS_AT_ONCE, input_documents(self->packer) - first);
    span found[DOCUMENTS_AT_ONCE];
    TRY(read_documents(self->packer, first, count, found, err));
    for (span *rest = found; rest < found + count; rest++) {
        const bool was_empty = rest->count == 0;
        uint64_t start = rest->first;
        for (span gap; (gap = exclusions_next(&self->packer->excluded, rest)).count > 0;
             start = rest->first)
            if (gap.first > start)
                TRY(add_end(self, gap.first, err));
        if (was_empty || rest->count > 0)
            TRY(add_end(self, span_end(*rest), err));
    }
    return flush_ends(self, err);
}

static riffle_status move_all_ends(packer *self, bool writes, riffle_error *err) {
    moved_ends ends = {.packer = self, .writes = writes};
    return parallel_steps_run(
        &(parallel_steps){input_documents(self), DOCUMENTS_AT_ONCE, "documents", move_ends, &ends},
        self->comm, err);
}

riffle_status pack_bounds_count(packer *self, riffle_error *err) {
    TRY(choose(self, err));
    if (self->bounds_from == FROM_EOS)
        return count_by_eos(self, err);
    if (self->bounds_from == FROM_STORED)
        TRY(comm_agree(self->comm, bounds_create(&self->inputs, &self->stored_bounds, err), err));
    if (self->excluded_tokens == 0) {
        self->spec.documents = input_documents(self);
        return RIFFLE_OK;
    }
    TRY(move_all_ends(self, false, err));
    return add_up_ends(self, err);
}

riffle_status pack_bounds_note(packer *self, uint64_t block, riffle_error *err) {
    return self->bounds_from == FROM_EOS ? write_ends(self, find_ends(self, block), err)
                                         : RIFFLE_OK;
}

riffle_status pack_bounds_note_moved(packer *self, riffle_error *err) {
    return self->excluded_tokens > 0 ? move_all_ends(self, true, err) : RIFFLE_OK;
}

static riffle_status copy_starts(packer *self, uint64_t first, size_t count, riffle_error *err) {
    for (size_t at = 0; at < count; at += DOCUMENTS_AT_ONCE) {
        const size_t taken = min_u64(DOCUMENTS_AT_ONCE, count - at);
        span found[DOCUMENTS_AT_ONCE];
        TRY(read_documents(self, first + at, taken, found, err));
        for (size_t i = 0; i < taken; i++)
            self->entries[at + i] = found[i].first;
    }
    return RIFFLE_OK;
}

static riffle_status write_entries(void *context, uint64_t block, riffle_error *err) {
    packer *self = context;
    const uint64_t first = block * NATIVE_BLOCK_TOKENS;
    const size_t starts = native_block_length(self->spec.documents, block);
    if (self->bounds_from == FROM_EOS || self->excluded_tokens > 0)
        TRY(file_read_at(self->fd, self->output, self->entries, starts * sizeof *self->entries,
                         entry_offset(self, first), err));
    else
        TRY(copy_starts(self, first, starts, err));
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
