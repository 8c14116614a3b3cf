/* One source during one segment of a run: the order of each of its epochs, where it runs out, and
 * how much it has given at a cursor.
 *
 * A plan follows from the source's settings and its `source_past` alone, without reading a file. It
 * is made once, in an arena, and then any thread may read it. */
#ifndef SHUFFLE_SOURCE_PLAN_H
#define SHUFFLE_SOURCE_PLAN_H

#include "shuffle/decimal.h"
#include "shuffle/epoch_plan.h"

#define EPOCHS_ENDLESS UINT64_MAX

enum { EPOCH_CHANGES_MAX = 10000 };

/* What a source has given, also before its restarts. */
typedef struct source_totals {
    uint64_t samples, tokens;
    uint64_t epochs; /* in EPOCH_PARTS */
} source_totals;

enum { EPOCH_PARTS = 1000000000 };

/* What a checkpoint must hold of a source, beside its settings and its cursor. Whoever holds the
 * struct owns the arrays. */
typedef struct source_past {
    size_t range_count;
    span *ranges; /* of tokens, documents or rows; sorted and apart */

    /* At the source's last change, it had `given` samples and stood in this epoch. */
    uint64_t epoch, given;
    /* The changes in that epoch, and the settings with which it began. */
    size_t change_count;
    epoch_change *changes;
    uint64_t first_seq_len, first_group_documents, first_pad_documents_to;

    /* The tokens up to that change, and the samples and epochs up to the last restart. */
    source_totals earlier;
} source_past;

/* Zeroed for a source that takes no part. */
typedef struct source_plan {
    stream_source source;      /* its `range` reaches from the first of the ranges to the last */
    uint64_t id;               /* equal for plans with the same order */
    epoch_plan changed, usual; /* the epoch of the last change, and all later ones */
    uint64_t given;
    source_totals earlier;

    uint64_t epochs;     /* that it begins, or EPOCHS_ENDLESS */
    uint64_t last_share; /* how much it gives of the last one */
    uint64_t ends_at;    /* without groups: the `given` at which it has run out */
} source_plan;

/* `source` has the settings in force; its `range` is not used. It gives `epochs` times `repeat`
 * passes. Fails with RIFFLE_ERR_CHECKPOINT if `past` makes no sense. */
riffle_status source_plan_init(source_plan *self, const stream_source *source,
                               const source_past *past, uint64_t epochs, decimal repeat,
                               arena *memory, riffle_error *err);

static inline const epoch_plan *source_plan_epoch(const source_plan *self, uint64_t epoch) {
    return epoch == self->changed.epoch ? &self->changed : &self->usual;
}

/* Whether a resume has changed that epoch, so that it is no ordinary one. */
static inline bool source_plan_has_changed(const source_plan *self, uint64_t epoch) {
    return source_plan_epoch(self, epoch)->parts != self->usual.parts;
}

/* Refuses a plan whose ordinary epochs are empty. No stream can follow one, but a resume may pass
 * through one, between a longer `seq_len` and the growth that makes up for it. */
riffle_status source_plan_check_samples(const source_plan *self, riffle_error *err);

/* Whether a saved cursor can be one of this plan. The calls below need such a one. */
bool source_plan_fits(const source_plan *self, const cursor *at);

/* The sample that comes next. */
sample_index source_plan_next(const source_plan *self, const cursor *at);

/* How many samples the source can give before it runs out or its group ends. That is 0 too while
 * its group has not been counted. */
uint64_t source_plan_remaining(const source_plan *self, const cursor *at);

bool source_plan_is_exhausted(const source_plan *self, const cursor *at);

/* The start of the group that follows. */
sample_index source_plan_next_group(const source_plan *self, const sample_index *at);

/* The share of its current epoch that the source has not yet given, in SHARE_WHOLE. */
uint64_t source_plan_unread(const source_plan *self, const cursor *at);

/* What the rest of the epoch would cost at a longer `seq_len`, under `concat` with `shuffle:
 * global`. The tokens are right to within a sample for each part. */
typedef struct carry_over_costs {
    uint64_t join_tokens, join_context; /* the second is the longest context */
    uint64_t mask_tokens;
    double masked_share;
} carry_over_costs;

carry_over_costs source_plan_carry_over(const source_plan *self, const cursor *at,
                                        uint64_t seq_len);

/* How many epochs it has given in all, with a fraction for the current one. */
double source_plan_epochs_given(const source_plan *self, const cursor *at);

source_totals source_plan_totals(const source_plan *self, const cursor *at);

#endif
