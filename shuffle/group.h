/* The two document packings: from the lengths of a group's documents to its samples.
 *
 * A document is framed first: filtered, given its bos and eos, and truncated. `documents` joins the
 * framed documents and cuts them as `concat` would. `best_fit` cuts whole samples off the front of
 * long ones, and packs the rests into bins. A group owns its tables, whose size does not depend on
 * the documents' lengths. It belongs to one sampler, and so to one thread. */
#ifndef SHUFFLE_GROUP_H
#define SHUFFLE_GROUP_H

#include "base/error.h"
#include "shuffle/source.h"

/* The part of a sample that one document, one row, or `concat` gives. */
typedef struct piece {
    span tokens;     /* those read from the source; there may be none */
    uint32_t column; /* where it begins, with its bos if it has one */
    uint32_t masked; /* how many of its first columns hold no label */

    bool continues; /* the sequence of the piece before it */
    bool has_bos, has_eos;
    bool begins_document, is_of_empty_document;
} piece;

static inline uint32_t piece_end(const piece *self) {
    return self->column + self->has_bos + (uint32_t)self->tokens.count + self->has_eos;
}

/* Set in the count of a document that is to be left out, whatever its length. */
#define DOCUMENT_DROPPED (UINT64_C(1) << 63)

typedef struct group {
    const stream_source *source;
    size_t count;
    span *stored; /* each document's tokens; the caller fills these in */
    uint64_t samples;
    /* For each document and for the end: what the documents before it add up to. That is framed
     * tokens under `documents`, and whole samples under `best_fit`. */
    uint64_t *before;
    uint16_t *first_in_bin, *next_in_bin; /* each bin's documents, as a linked list */
} group;

/* Memory that group_pack uses only while it runs, so that groups may share it. */
typedef struct packing_scratch {
    uint64_t items[GROUP_DOCUMENTS], spare[GROUP_DOCUMENTS];
    uint16_t last_in_bin[GROUP_DOCUMENTS];
} packing_scratch;

/* Free `self` even after a failure. */
riffle_status group_init(group *self, const stream_source *source, riffle_error *err);
void group_free(group *self);

/* Works out the samples from `count` and `stored`. */
void group_pack(group *self, packing_scratch *scratch);

/* How many of its documents have DOCUMENT_DROPPED. */
uint64_t group_dropped(const group *self);

/* How many inputs of its samples are padding. */
uint64_t group_padding(const group *self);

/* Writes the pieces of a sample, at most one for each document, and returns how many. */
size_t group_pieces(const group *self, uint64_t sample, piece *pieces);

/* Finds the samples that hold any of `tokens`, which lie in `document`, by their numbers before
 * they are permuted. found[0] is a run of samples, and found[1] the bin that has the document's
 * rest. */
void group_find(const group *self, size_t document, span tokens, span found[2]);

#endif
