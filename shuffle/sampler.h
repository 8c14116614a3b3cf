/* From a sample's index in its source's order to the ranges of tokens that make it up, and back. A
 * sampler owns each source's order and the group that it packed last, and is for one thread at a
 * time. It does no I/O, but asks a bounds_fetcher. Only sampler_create allocates. */
#ifndef SHUFFLE_SAMPLER_H
#define SHUFFLE_SAMPLER_H

#include "shuffle/group.h"

/* Finds the tokens of documents or rows, which are numbered in the whole source. It may set
 * DOCUMENT_DROPPED for a source with groups. */
typedef struct bounds_fetcher {
    riffle_status (*fetch)(void *context, uint32_t source, const uint64_t *documents, size_t count,
                           span *out, riffle_error *err);
    void *context;
} bounds_fetcher;

/* Where the tokens of one sample come from. */
typedef struct sample_ranges {
    uint32_t source;
    uint32_t length; /* in tokens: seq_len + 1, unless it is padded */
    uint64_t window; /* see order_pick */
    /* A source that has grown has several parts, each with windows of its own. Under `concat` with
     * `shuffle: blocks`, `block` has the tokens of the sample's block, and is empty if it has none.
     */
    uint32_t part;
    span block;
    size_t piece_count;
    const piece *pieces; /* valid until the sampler's next call */
} sample_ranges;

typedef struct sampler sampler;

/* `spec` must outlive it. */
riffle_status sampler_create(const stream_spec *spec, bounds_fetcher bounds, sampler **out,
                             riffle_error *err);
void sampler_destroy(sampler *self);

/* A group_counter's function, for a sampler as its context. */
riffle_status sampler_count(void *context, uint32_t source, sample_index *at, riffle_error *err);

/* How many inputs are padding in the source's group that was last counted. */
uint64_t sampler_padding(const sampler *self, uint32_t source);

/* How many documents of that group its fetcher has dropped. */
uint64_t sampler_dropped(const sampler *self, uint32_t source);

riffle_status sampler_ranges(sampler *self, uint32_t source, const sample_index *at,
                             sample_ranges *out, riffle_error *err);

/* Under `rows`: refuses a row that is too long. */
riffle_status source_check_row(const stream_source *source, uint64_t row, uint64_t length,
                               riffle_error *err);

/* The samples of one epoch that hold any of some tokens. */
typedef struct matching_samples {
    sample_index group; /* their epoch and group; its `index` is not set */
    span runs[2];       /* before permuting; see sampler_index_of */
} matching_samples;

/* `tokens` are numbered in the whole source. Except under `concat`, they lie in `document`. */
riffle_status sampler_find(sampler *self, uint32_t source, uint64_t epoch, uint64_t document,
                           span tokens, matching_samples *out, riffle_error *err);

/* The index that a sample of such a run gets in its epoch or group. */
uint64_t sampler_index_of(sampler *self, uint32_t source, const sample_index *group,
                          uint64_t match);

#endif
