/* Lists the samples that the replicas of one exchange group get in a round, in stream order. Every
 * member computes the same list, so they need no message to agree on it.
 *
 * It runs on the read-ahead thread, and owns no memory. */
#ifndef RUNTIME_ENGINE_PLAN_H
#define RUNTIME_ENGINE_PLAN_H

#include "runtime/engine/round.h"
#include "shuffle/timeline.h"

/* An exchange group: consecutive data-parallel replicas that read together. Each has one "member"
 * in it, which is the rank that reads for it. Under the direct engine, a group is one replica. */
typedef struct replica_group {
    uint32_t replicas; /* in the job */
    uint32_t first, members;
    uint32_t me; /* from 0 to members - 1 */
} replica_group;

typedef struct planned_row {
    uint32_t member; /* who gets it */
    size_t row;      /* in that member's round */
    uint64_t sample; /* its number, which may be past the stream's end */
} planned_row;

typedef struct plan {
    const timeline *run;
    uint64_t seed;
    replica_group group;
    uint32_t batch;
    /* How far the list has got. */
    uint32_t calls, call, visited, row, lowest_member;
    uint64_t call_position, turn;
} plan;

void plan_begin(plan *self, const read_round *round);

/* False when the round is over. */
bool plan_next(plan *self, planned_row *out);

#endif
