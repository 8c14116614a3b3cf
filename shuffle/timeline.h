/* What happens to a stream over a run, as a list of changes. A segment begins at a start or a
 * resume, and holds a whole state. The other changes are new weights and skips.
 *
 * runtime/history/ owns the list, and changes it on the trainer's thread while the read-ahead
 * thread is idle. The streams of both threads only read it. */
#ifndef SHUFFLE_TIMELINE_H
#define SHUFFLE_TIMELINE_H

#include "base/array.h"
#include "shuffle/mixture.h"
#include "shuffle/source_plan.h"

typedef struct scheduled_weights {
    uint64_t at_tokens;
    weighting weights;
} scheduled_weights;

/* The settings that hold from one start or resume to the next. */
typedef struct segment_settings {
    uint64_t seed, seq_len;
    uint64_t position, tokens; /* a position, and the tokens given by then at any seq_len */
    bool stops_when_exhausted;
    bool lacks_sources; /* that the job does not have, so no stream can enter */
    source_plan *plans; /* by source */
    size_t schedule_count;
    scheduled_weights *schedule; /* by rising tokens */
} segment_settings;

/* Where a stream stands. With its segment's settings, this decides all that follows. */
typedef struct stream_point {
    uint64_t position;
    uint64_t phase; /* the number of the mixture's next turn */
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
    stream_point at_last_change; /* of a segment: where the stream last changed, maybe `start` */
    weighting weights;           /* the new ones, or those of `start` */
    span *skips; /* all that were asked for by now and not yet passed; sorted and apart */
    size_t skip_count;
} change;

/* It may change only while no stream that follows it is in use. */
typedef struct timeline {
    change *first;          /* a segment; positions never fall along the list */
    ARRAY_OF(span) skipped; /* by all changes together; sorted and apart */
} timeline;

/* Brings `skipped` up to date with the list. */
riffle_status timeline_gather_skips(timeline *self, riffle_error *err);

/* The number of the sample that comes `count` samples after `position`, not counting skipped ones.
 * With a `count` of 0, that is the first from `position` on that is not skipped. */
uint64_t timeline_sample_after(const timeline *self, uint64_t position, uint64_t count);

static inline uint64_t segment_tokens_at(const segment_settings *self, uint64_t position) {
    return self->tokens + (position - self->position) * self->seq_len;
}

/* The first position at which that many tokens have been given. */
static inline uint64_t segment_position_at(const segment_settings *self, uint64_t tokens) {
    return self->position + ceil_div(max_u64(tokens, self->tokens) - self->tokens, self->seq_len);
}

#endif
