/* Follows the mixture from the start of a segment to its end, without reading anything: each source
 * takes part only as a number of samples. It runs on the caller's thread, and keeps nothing. */
#ifndef RUNTIME_TRACE_DRY_RUN_H
#define RUNTIME_TRACE_DRY_RUN_H

#include "shuffle/stream.h"

/* In place of a count of samples or of tokens. */
#define DRY_RUN_NEVER UINT64_MAX

/* The caller sets the first three. All but the last two count samples from the segment's start. */
typedef struct dry_source {
    uint64_t left_in_epoch, left;
    uint64_t in_job_epoch;                             /* an epoch's samples, times `repeat` */
    uint64_t given;                                    /* within the budget */
    uint64_t epoch_ends_at_tokens, runs_out_at_tokens; /* whatever the budget */
} dry_source;

/* All counts are from the start of the run. */
typedef struct dry_result {
    uint64_t samples, tokens; /* at the budget, or at the stream's end if that comes first */
    uint64_t ends_at_tokens;
    stream_stop stop;
} dry_result;

/* With a `budget` of 0 it takes the whole stream, or of an endless one as many samples as an
 * epoch of the job has. */
riffle_status dry_run_follow(const stream_spec *spec, const change *segment, uint64_t budget,
                             dry_source *sources, dry_result *out, riffle_error *err);

#endif
