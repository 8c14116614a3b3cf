#include "runtime/engine/plan.h"

#include "shuffle/deal.h"

static void begin_call(plan *self, uint32_t call) {
    const replica_group *group = &self->group;
    self->call = call;
    self->visited = 0;
    self->call_position = self->round->position + (uint64_t)call * group->replicas * self->batch;
    self->turn = deal_turn(self->seed, self->call_position, group->replicas);
    /* The group's slices are consecutive, but may wrap around to slice 0. */
    const uint64_t before_wrap = group->replicas - (group->first + self->turn) % group->replicas;
    self->lowest_member = before_wrap < group->members ? (uint32_t)before_wrap : 0;
}

void plan_begin(plan *self, read_round *round) {
    for (size_t i = 0; i < (size_t)round->calls * self->batch; i++)
        round->rows[i] = FILLER_ROW;
    self->round = round;
    self->row = 0;
    begin_call(self, 0);
}

bool plan_next(plan *self, planned_row *out) {
    const replica_group *group = &self->group;
    if (self->call == self->round->calls)
        return false;
    out->member = (self->lowest_member + self->visited) % group->members;
    out->row = (size_t)self->call * self->batch + self->row;
    const uint64_t first = deal_first_sample(
        self->call_position, self->turn, group->first + out->member, group->replicas, self->batch);
    const uint64_t position = first + self->row;
    stream_seek(self->stream, position);
    if (stream_has_ended(self->stream))
        return false;
    out->sample = stream_peek(self->stream);
    if (out->member == group->me)
        self->round->rows[out->row] = (row_info){.sample = (int64_t)position,
                                                 .source = (int32_t)out->sample.source,
                                                 .tokens = (uint32_t)out->sample.tokens.count};
    if (++self->row == self->batch) {
        self->row = 0;
        if (++self->visited == group->members)
            begin_call(self, self->call + 1);
    }
    return true;
}
