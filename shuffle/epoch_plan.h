/* The order of one epoch of a source, also after changes in mid-epoch.
 *
 * An epoch is a row of places, each of which holds a unit: a sample, or a document. The units come
 * from parts, since growth adds one. Each part is shuffled on its own, and is spread evenly among
 * those before it. A plan is made once, in an arena, and then any thread may read it. */
#ifndef SHUFFLE_EPOCH_PLAN_H
#define SHUFFLE_EPOCH_PLAN_H

#include "shuffle/recut_blocks.h"
#include "shuffle/recut_global.h"
#include "shuffle/source.h"

/* Shares of an epoch are counted in these parts of a whole. */
#define SHARE_WHOLE UINT64_C(1000000000000000000)

typedef enum epoch_change_kind {
    EPOCH_GROWS,
    EPOCH_RESIZES, /* has a new shape or `group_documents`; as `carry_over: join` would */
    EPOCH_MASKS    /* the same under `carry_over: mask` */
} epoch_change_kind;

typedef struct epoch_change {
    epoch_change_kind kind;
    sample_index at; /* the source's next sample then; its `epoch` is not used */
    span added;
    uint64_t seq_len, group_documents;
    uint64_t pad_documents_to; /* matters only with groups */
} epoch_change;

typedef struct epoch_part {
    span range;
    uint64_t key, units;
    /* Its units are spread from this place on. With them, the order has so many places. */
    uint64_t joins_at, places;
    /* Under `concat`, what a new length has made of it. At most one is set. */
    const global_recut *global;
    const block_recut *blocks;
    uint64_t cuts;
} epoch_part;

/* A shape in which the open group was packed, and how many of its samples were given then. */
typedef struct repack {
    sample_shape shape;
    uint64_t given, samples;
} repack;

typedef struct epoch_plan {
    stream_source source; /* its `range` is not used */
    uint64_t epoch;       /* matters only after a change */
    size_t part_count;
    epoch_part *parts;
    uint64_t places;
    uint64_t items, end; /* how many the parts have, and where they end; tokens under `concat` */

    /* The share that was unread at the last change: of the source, or of its open group. */
    uint64_t unread;
    uint64_t first_place; /* without groups: where the source stood then */

    /* With groups: the open one, which may be empty, and then those that are cut as usual. */
    span open;
    uint64_t later_group;
    size_t repack_count;
    repack *repacks;
} epoch_plan;

/* An ordinary epoch of `ranges`, with room for so many `changes`. */
riffle_status epoch_plan_init(epoch_plan *self, const stream_source *source, const span *ranges,
                              size_t range_count, size_t changes, arena *memory, riffle_error *err);

/* Fails with RIFFLE_ERR_CHECKPOINT if the change cannot be one of this epoch. */
riffle_status epoch_plan_apply(epoch_plan *self, const epoch_change *change, arena *memory,
                               riffle_error *err);

/* How many of a part's units come before `place`, in the order of it and those before it. */
uint64_t epoch_part_units_before(const epoch_part *part, uint64_t place);

/* A place in the order of one part. */
typedef struct part_place {
    size_t part;
    uint64_t index;
} part_place;

part_place epoch_plan_at(const epoch_plan *self, uint64_t place);
uint64_t epoch_plan_place_of(const epoch_plan *self, part_place at);

/* A part's order, for one thread to work on. One with a `global` recut does not use it. */
order epoch_plan_order(const epoch_plan *self, size_t part);

/* The numbers of the groups that can still be entered, and the places of one of them. */
span epoch_plan_groups(const epoch_plan *self);
span epoch_plan_group_places(const epoch_plan *self, uint64_t group);

static inline bool epoch_plan_repacks(const epoch_plan *self, uint64_t group) {
    return group < self->later_group && self->repack_count > 0;
}

#endif
