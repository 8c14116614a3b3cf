#include "runtime/engine/plan.h"

#include "shuffle/replica_slice.h"

static void begin_call(plan *self, uint32_t call, uint64_t position) {
    const replica_group *group = &self->group;
    self->call = call;
    self->visited = 0;
    self->call_position = position;
    self->turn = replica_slice_rotation(self->seed, position, group->replicas);
    /* The group's slices are consecutive, but may wrap around to slice 0. */
    const uint64_t before_wrap = group->replicas - (group->first + self->turn) % group->replicas;
    self->lowest_member = before_wrap < group->members ? (uint32_t)before_wrap : 0;
}

void plan_begin(plan *self, const read_round *round) {
    self->calls = round->calls;
    self->row = 0;
    begin_call(self, 0, round->position);
}

bool plan_next(plan *self, planned_row *out) {
    const replica_group *group = &self->group;
    if (self->call == self->calls)
        return false;
    out->member = (self->lowest_member + self->visited) % group->members;
    out->row = (size_t)self->call * self->batch + self->row;
    const uint64_t offset =
        replica_slice_offset(self->turn, group->first + out->member, group->replicas, self->batch);
    out->sample = timeline_sample_after(self->run, self->call_position, offset + self->row);
    if (++self->row == self->batch) {
        self->row = 0;
        if (++self->visited == group->members)
            begin_call(self, self->call + 1,
                       timeline_sample_after(self->run, self->call_position,
                                             (uint64_t)group->replicas * self->batch));
    }
    return true;
}
