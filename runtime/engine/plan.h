/* Walks the samples that some replicas get in a round, in stream order. */
#ifndef RUNTIME_ENGINE_PLAN_H
#define RUNTIME_ENGINE_PLAN_H

#include "runtime/engine/round.h"
#include "shuffle/stream.h"

/* Consecutive replicas that read together. Under the direct engine, one alone. */
typedef struct replica_group {
    uint32_t replicas; /* in the job */
    uint32_t first, members;
    uint32_t me; /* from 0 to members - 1 */
} replica_group;

typedef struct planned_row {
    uint32_t member; /* who gets it */
    size_t row;      /* in that member's round */
    stream_sample sample;
} planned_row;

typedef struct plan {
    stream *stream;
    uint64_t seed;
    replica_group group;
    uint32_t batch;
    /* Where the walk is. */
    read_round *round;
    uint32_t call, visited, row, lowest_member;
    uint64_t call_position, turn;
} plan;

/* Makes all the round's rows filler. */
void plan_begin(plan *self, read_round *round);

/* False when the round or the stream is over. Notes this rank's own rows in the round. */
bool plan_next(plan *self, planned_row *out);

#endif
