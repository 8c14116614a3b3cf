/* What happens to a stream over a run: the settings of each segment, new weights, and skips. */
#ifndef SHUFFLE_TIMELINE_H
#define SHUFFLE_TIMELINE_H

#include "base/array.h"
#include "shuffle/mixture.h"
#include "shuffle/source.h"

#define EPOCHS_ENDLESS UINT64_MAX

typedef struct scheduled_weights {
    uint64_t at_tokens;
    weighting weights;
} scheduled_weights;

/* The settings that hold from one start or resume to the next. */
typedef struct segment_settings {
    uint64_t seed, seq_len;
    uint64_t position, tokens; /* that many had been given there; seq_len may have been another */
    bool stops_when_exhausted;
    bool lacks_sources; /* the stream cannot enter such a segment */
    uint64_t *epochs;   /* by source; 0 for one that takes no part */
    size_t schedule_count;
    scheduled_weights *schedule; /* by rising tokens */
} segment_settings;

typedef struct cursor {
    uint64_t given;    /* samples, since the source began or restarted */
    sample_index next; /* for a source with groups */
} cursor;

/* Where a stream stands. With its rules, this decides all that follows. */
typedef struct stream_point {
    uint64_t position;
    uint64_t phase; /* the mixture's turn */
    const weighting *weights;
    cursor *cursors; /* by source */
} stream_point;

typedef enum change_kind { CHANGE_SEGMENT, CHANGE_WEIGHTS, CHANGE_SKIP } change_kind;

typedef struct change {
    struct change *next;
    change_kind kind;
    uint64_t position;
    const segment_settings *settings; /* that hold from here on */
    stream_point start;               /* of a segment */
    stream_point at_last_change; /* of a segment: where the last real change was, perhaps here */
    weighting weights;           /* the new ones, or those of `start` */
    span *skips; /* all that were asked for by now and not yet passed; sorted and apart */
    size_t skip_count;
} change;

/* Streams read it, so it may change only while they rest. */
typedef struct timeline {
    change *first;          /* a segment; positions never fall along the list */
    ARRAY_OF(span) skipped; /* by all changes together; sorted and apart */
} timeline;

/* Brings `skipped` up to date with the list. */
riffle_status timeline_gather_skips(timeline *self, riffle_error *err);

/* The number of the sample that comes `count` samples after `position`, when skipped ones are
 * passed over. */
uint64_t timeline_sample_after(const timeline *self, uint64_t position, uint64_t count);

/* Sorts and joins spans in place. Returns how many are left. */
size_t spans_merge(span *spans, size_t count);

static inline uint64_t segment_tokens_at(const segment_settings *self, uint64_t position) {
    return self->tokens + (position - self->position) * self->seq_len;
}

/* The first position at which that many tokens have been given. */
static inline uint64_t segment_position_at(const segment_settings *self, uint64_t tokens) {
    return self->position + ceil_div(max_u64(tokens, self->tokens) - self->tokens, self->seq_len);
}

#endif
