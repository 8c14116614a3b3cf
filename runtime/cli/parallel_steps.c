#include "runtime/cli/parallel_steps.h"

#include "base/arithmetic.h"
#include "runtime/cli/progress.h"

enum { STEPS_BETWEEN_AGREEMENTS = 16 };

riffle_status parallel_steps_run(const parallel_steps *self, communicator *comm,
                                 riffle_error *err) {
    const uint64_t steps = ceil_div(self->units, self->units_per_step);
    const uint64_t rank = (uint64_t)comm->rank, ranks = (uint64_t)comm->size;
    const uint64_t start = share_start(steps, rank, ranks),
                   end = share_start(steps, rank + 1, ranks), turns = ceil_div(steps, ranks);
    progress shown = progress_begin(comm->job_rank, self->unit, 0, self->units);
    riffle_status status = RIFFLE_OK;
    uint64_t has_ended = false;
    for (uint64_t turn = 0; turn < turns && status == RIFFLE_OK && !has_ended;) {
        for (int i = 0; i < STEPS_BETWEEN_AGREEMENTS; i++, turn++)
            if (start + turn < end && status == RIFFLE_OK)
                status = self->step(self->context, start + turn, err);
        has_ended = status == RIFFLE_END;
        status = comm_agree_with_maxima(comm, has_ended ? RIFFLE_OK : status, &has_ended, 1, err);
        progress_update(&shown, turn * ranks * self->units_per_step);
    }
    progress_end(&shown);
    return status == RIFFLE_OK && has_ended ? RIFFLE_END : status;
}
