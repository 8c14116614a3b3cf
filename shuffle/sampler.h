/* From a sample's index in its source's order to the ranges of tokens that make it up, and back. A
 * sampler owns each source's orders and the group that it packed last, and is for one thread at a
 * time. It does no I/O, but asks a bounds_fetcher. It allocates only where its tables must grow. */
#ifndef SHUFFLE_SAMPLER_H
#define SHUFFLE_SAMPLER_H

#include "shuffle/group.h"
#include "shuffle/source_plan.h"

/* Finds the tokens of up to FETCH_DOCUMENTS_MAX documents or rows, which are numbered in the whole
 * source. It may set DOCUMENT_DROPPED for a source with groups, by the settings in `framing`. */
typedef struct bounds_fetcher {
    riffle_status (*fetch)(void *context, uint32_t source, const stream_source *framing,
                           const uint64_t *documents, size_t count, span *out, riffle_error *err);
    void *context;
} bounds_fetcher;

/* The window that some tokens are in; see order_pick. Each part of a source has windows of its
 * own, and a group may draw on several of them: those from `oldest` to `newest`. */
typedef struct block_window {
    uint32_t part;
    uint64_t own, oldest, newest;
} block_window;

/* Under `concat`, a part's blocks are what concat_span cuts from its `range` at this many `labels`.
 * Zeroed under the other packings. */
typedef struct block_grid {
    span range;
    uint64_t labels;
} block_grid;

/* Where the tokens of one sample come from. */
typedef struct sample_ranges {
    uint32_t source;
    uint32_t length;           /* in tokens: seq_len + 1, unless it is padded */
    uint32_t pad_documents_to; /* of its segment; each sequence begins at a multiple of it */
    /* These are for a cache of blocks, and mean something only under `shuffle: blocks`. */
    bool is_changed;   /* the epoch has several parts, or has had a change */
    uint64_t epoch_id; /* windows are numbered anew whenever this differs */
    block_grid grid;
    block_window window;
    const block_window *piece_windows; /* NULL, or one for each piece in place of `window` */
    size_t piece_count;
    const piece *pieces; /* valid until the sampler's next call */
} sample_ranges;

typedef struct sampler sampler;

/* `spec` says how many sources there are, and how large their tables will likely be. */
riffle_status sampler_create(const stream_spec *spec, bounds_fetcher bounds, sampler **out,
                             riffle_error *err);
void sampler_destroy(sampler *self);

/* The calls below take a source's number, and its plan in the segment that `at` belongs to. */

/* Sets the `group_samples` of `at`. */
riffle_status sampler_count(sampler *self, uint32_t source, const source_plan *plan,
                            sample_index *at, riffle_error *err);

/* The source's group that was last counted. */
const group *sampler_group(const sampler *self, uint32_t source);

riffle_status sampler_ranges(sampler *self, uint32_t source, const source_plan *plan,
                             const sample_index *at, sample_ranges *out, riffle_error *err);

/* Prefetch into the CPU's cache what sampler_ranges will read. The second follows pointers in the
 * plan, and in what the first fetches. */
void sampler_prefetch(const sampler *self, uint32_t source);
void sampler_prefetch_order(const sampler *self, uint32_t source, const source_plan *plan);

/* Under `rows`: refuses a row that is too long. */
riffle_status source_check_row(const stream_source *source, uint64_t row, uint64_t length,
                               riffle_error *err);

/* A search for the samples of one epoch that hold any of some tokens. */
typedef struct sample_search {
    span tokens;        /* numbered in the whole source */
    uint64_t document;  /* in which they lie, except under `concat` */
    sample_index group; /* the caller sets its epoch, and the search the group */
    span_list indexes;  /* what was found, sorted and apart; the caller frees it */
} sample_search;

riffle_status sampler_find(sampler *self, uint32_t source, const source_plan *plan,
                           sample_search *search, riffle_error *err);

#endif
