/* All that decides one source's samples and their order, apart from the lengths of its documents.
 * The catalog has one of these structs for each source, by today's settings. A stream follows those
 * of its segment instead: see source_plan.h. They never change, so any thread may read them. */
#ifndef SHUFFLE_SOURCE_H
#define SHUFFLE_SOURCE_H

#include "shuffle/concat.h"
#include "shuffle/order.h"

#include <stdbool.h>

typedef enum packing { PACKING_CONCAT, PACKING_DOCUMENTS, PACKING_BEST_FIT, PACKING_ROWS } packing;
typedef enum overlong { OVERLONG_CUT, OVERLONG_TRUNCATE, OVERLONG_DROP } overlong;

/* The document packings take a group of documents at a time. */
enum { GROUP_DOCUMENTS_USUAL = 4096, GROUP_DOCUMENTS_MAX = 1 << 22 };

/* The most documents whose bounds are asked for in one call. */
enum { FETCH_DOCUMENTS_MAX = 4096 };

/* A group pads half a sample, so long samples need large groups. */
static inline uint64_t default_group_documents(uint64_t seq_len) {
    return max_u64(GROUP_DOCUMENTS_USUAL, seq_len / 4);
}

typedef struct stream_source {
    const char *name;
    span range; /* of tokens, documents or rows, by packing; enough for a sample */
    uint64_t seq_len, group_documents;
    uint64_t pad_documents_to; /* divides `seq_len`; 0 means the same as 1 */
    order_spec order;
    packing packing;
    bool drops_tail;
    bool has_labels; /* they are stored, so a row needs no token past its inputs */
    bool adds_bos, adds_eos;
    uint64_t min_length, max_length;
    overlong overlong;
} stream_source;

/* The settings that decide how a group's documents lie in its samples. */
typedef struct sample_shape {
    uint64_t seq_len, pad_documents_to;
} sample_shape;

static inline sample_shape source_shape(const stream_source *self) {
    return (sample_shape){self->seq_len, self->pad_documents_to};
}

static inline void source_set_shape(stream_source *self, sample_shape shape) {
    self->seq_len = shape.seq_len;
    self->pad_documents_to = shape.pad_documents_to;
}

typedef struct stream_spec {
    uint32_t source_count;
    const stream_source *sources;
} stream_spec;

/* Under these packings, the number of an epoch's samples is known only once each of its groups of
 * documents has been packed. */
static inline bool packing_has_groups(packing kind) {
    return kind == PACKING_DOCUMENTS || kind == PACKING_BEST_FIT;
}

static inline bool source_has_groups(const stream_source *self) {
    return packing_has_groups(self->packing);
}

/* The columns that so many tokens of a document take up, with their padding. */
static inline uint64_t padded_length(uint64_t tokens, uint64_t pad_documents_to) {
    return pad_documents_to > 1 ? ceil_div(tokens, pad_documents_to) * pad_documents_to : tokens;
}

/* What an epoch permutes of a range: samples, or the documents of a source with groups. */
static inline uint64_t source_units(const stream_source *self, span range) {
    return self->packing == PACKING_CONCAT
               ? concat_samples(range.count, self->seq_len, self->drops_tail)
               : range.count;
}

/* Under `rows`: the most tokens of a row that a sample uses. */
static inline uint64_t source_row_capacity(const stream_source *self) {
    return self->seq_len + !self->has_labels;
}

/* Names one of a source's samples by where it comes in that source's order. */
typedef struct sample_index {
    uint64_t epoch;
    uint64_t group, group_samples; /* 0 without groups; `group_samples` also until counted */
    uint64_t index;                /* in the group, or else in the epoch */
} sample_index;

/* How far one source has got. */
typedef struct cursor {
    uint64_t given;    /* samples, since the source began or restarted */
    sample_index next; /* for a source with groups */
} cursor;

#endif
