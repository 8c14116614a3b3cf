/* The tables of one source's current epoch in the reference, and the steps that fill them.
 *
 * reference_order.c shuffles, and reference_cells.c cuts and joins tokens. With these,
 * reference_concat.c and reference_groups.c lay out an epoch and change what remains of it. Only
 * the reference calls them. The tables own all that reference_allocate returns. */
#ifndef TESTS_SUPPORT_REFERENCE_TABLES_H
#define TESTS_SUPPORT_REFERENCE_TABLES_H

#include "tests/support/reference.h"

#include <string.h>

/* Shares are in units of 10^-18. */
#define WHOLE_SHARE 1000000000000000000ULL
__extension__ typedef unsigned __int128 wide_number;

typedef struct interval {
    uint64_t from, to;
} interval;

/* A sample without the padding at its end, a document, a fragment or a tape. */
typedef struct cells {
    reference_cell *items;
    uint64_t count;
    uint64_t window; /* of a sample, under `concat` with `shuffle: blocks` */
} cells;

typedef struct cells_list {
    cells *items;
    size_t count;
} cells_list;

typedef struct concat_part {
    interval tokens;            /* with the last token of a part before it that it touches */
    cells whole;                /* those of them that are not dropped */
    cells_list samples, blocks; /* each in shuffled order */
    uint64_t given;             /* of those samples */
    uint64_t changes;           /* that found some of the part given */
    bool is_tape;
} concat_part;

/* The group at the cursor, under the document packings. */
typedef struct document_group {
    uint64_t number, documents;
    cells_list samples, fragments;
    uint64_t given; /* of those samples */
    bool is_open, is_counted;
} document_group;

typedef struct reference_tables {
    const reference_job *job;
    const reference_source *source;
    int number;
    uint64_t length, group_documents, pad_documents_to;
    uint64_t items, *bounds; /* all that the files store; under `concat`, no bounds */
    size_t part_count;
    interval parts[REFERENCE_SHARDS_MAX + 1];

    uint64_t epoch;
    bool has_given; /* a sample of this epoch, or has passed a group that has none */
    /* Each place has a document or a row. Under `concat` it has the part whose turn it is. */
    uint64_t *order, places, cursor;
    concat_part concat[REFERENCE_SHARDS_MAX + 1];
    document_group group;
    uint64_t remained, unread_share; /* `r` and `u` of "Where a source runs out" */
    void *allocations;
} reference_tables;

static inline bool is_word(const char *setting, const char *word) {
    return setting && strcmp(setting, word) == 0;
}

/* Zeroed memory, which lives until reference_release. */
void *reference_allocate(reference_tables *self, size_t count, size_t size);
void reference_release(reference_tables *self);

uint64_t reference_epoch_key(const reference_tables *self, size_t part);
void reference_shuffle(void *items, uint64_t count, size_t size, uint64_t key);

/* The documents or rows of a part, in this epoch's order. */
uint64_t *reference_order_of_part(reference_tables *self, size_t part);

/* Joins a part's order of `m` units to the source's order at place `c`. */
void reference_join(reference_tables *self, uint64_t c, const uint64_t *part, uint64_t m);

bool reference_masks_across(const reference_source *source);
cells reference_read(reference_tables *self, interval tokens, uint64_t document);
void reference_add(reference_tables *self, cells_list *list, cells item);

/* A copy of the items, one after another. */
cells reference_joined(reference_tables *self, const cells *items, size_t count);

/* The same, with each padded to a multiple of `pad_documents_to` if tokens come after it. */
cells reference_padded_and_joined(reference_tables *self, const cells *items, size_t count);
uint64_t reference_padded_count(const reference_tables *self, uint64_t tokens);

/* A copy whose first token is a lead. */
cells reference_led(reference_tables *self, cells tokens);

/* Cuts as `concat` does, and appends to `samples`. These share their cells with `tape`. */
void reference_cut(reference_tables *self, cells tape, bool drops_tail, cells_list *samples);

/* The pieces of these samples in stored order, joined where one ends with the next one's lead. */
cells_list reference_fragments(reference_tables *self, const cells *samples, size_t count);

/* Shuffles a part that has given nothing, and joins it to the order at the cursor. */
void reference_concat_add(reference_tables *self, size_t part);
void reference_concat_change_length(reference_tables *self, uint64_t length);

/* Packs the group at the cursor: its fragments if it is open, or else its documents. */
void reference_group_count(reference_tables *self);

#endif
