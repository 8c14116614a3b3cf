/* The two document packings: from the lengths of a group's documents to its samples.
 *
 * A document is framed first: filtered, given its bos and eos, and truncated. `documents` joins the
 * framed documents and cuts them as `concat` would. `best_fit` cuts whole samples off the front of
 * long ones, and packs the rests into bins. Under `pad_documents_to`, each takes up a multiple of
 * that many columns. After a new `seq_len` or padding, the same is done with the fragments of the
 * documents that are still unread.
 *
 * A group owns its tables. It belongs to one sampler, and so to one thread. */
#ifndef SHUFFLE_GROUP_H
#define SHUFFLE_GROUP_H

#include "shuffle/feistel.h"
#include "shuffle/piece.h"
#include "shuffle/source.h"

/* Set in the count of a document that is to be left out, whatever its length. */
#define DOCUMENT_DROPPED (UINT64_C(1) << 63)

/* A run of one framed document. */
typedef struct fragment {
    span framed; /* counts from the document's bos, if it gets one */
    uint32_t document;
    bool has_lead; /* its first token was a label elsewhere, and is only an input here */
} fragment;

typedef ARRAY_OF(fragment) fragment_list;

/* Zeroed is empty. What it packs are its "items": the documents, or after group_repack the
 * fragments. */
typedef struct group {
    stream_source source;
    span_list stored; /* each document's tokens; the caller fills these in */
    bool is_repacked;
    fragment_list fragments;
    uint64_t samples;
    /* For each item and for the end: what the items before it add up to. That is tokens and padding
     * under `documents`, and whole samples under `best_fit`. */
    ARRAY_OF(uint64_t) before;
    uint64_t joined;                              /* under `documents`: where the last token ends */
    ARRAY_OF(uint32_t) first_in_bin, next_in_bin; /* each bin's items, as a linked list */
} group;

/* Memory that the calls below use only while they run, so that groups may share it. Zeroed is
 * empty. */
typedef struct packing_scratch {
    ARRAY_OF(uint64_t) keys, spare;
    ARRAY_OF(uint32_t) last_in_bin;
    fragment_list fragments;
} packing_scratch;

void packing_scratch_free(packing_scratch *self);

/* Makes room for so many documents or fragments. */
riffle_status group_reserve(group *self, size_t items, packing_scratch *scratch, riffle_error *err);
void group_free(group *self);

/* Works out the samples from `source` and `stored`, for which there must be room. */
void group_pack(group *self, packing_scratch *scratch);

/* Packs anew, in another shape, all but the first `given` samples. `order` gives their order,
 * unless it is NULL. */
riffle_status group_repack(group *self, const feistel *order, uint64_t given, sample_shape shape,
                           packing_scratch *scratch, riffle_error *err);

/* How many of its documents have DOCUMENT_DROPPED; 0 once it is repacked, as they were counted. */
uint64_t group_dropped(const group *self);

/* How many tokens its documents store, and about how many of those are in no sample. For a group
 * that is not repacked. */
typedef struct group_tokens {
    uint64_t stored, dropped;
} group_tokens;

group_tokens group_count_tokens(const group *self);

/* How many inputs of its samples are padding. */
uint64_t group_padding(const group *self);

/* Appends the pieces of a sample, and leaves the fragment of each in `scratch`. Here and below,
 * samples are numbered before they are permuted. */
riffle_status group_pieces(const group *self, uint64_t sample, packing_scratch *scratch,
                           piece_list *out, riffle_error *err);

/* Appends the runs of samples that hold any of `tokens`, which lie in `document`. */
riffle_status group_find(const group *self, size_t document, span tokens, span_list *out,
                         riffle_error *err);

#endif
