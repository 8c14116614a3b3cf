#include "runtime/mpi/rank_task.h"

typedef struct reporter {
    communicator *comm;
    riffle_error outcome; /* once this is a failure, the other ranks make no further call */
} reporter;

static void report_busy(void *context) {
    reporter *self = context;
    if (self->outcome.status == RIFFLE_OK)
        self->outcome.status =
            comm_agree_with_maxima(self->comm, RIFFLE_OK, &(uint64_t){true}, 1, &self->outcome);
}

riffle_status rank_task_run(watched_task task, void *context, uint64_t timeout, communicator *comm,
                            bool *has_stalled, riffle_error *err) {
    reporter busy = {.comm = comm};
    const riffle_status status = watchdog_run_with_ticks(
        task, context, timeout, (watchdog_ticks){comm->size > 1 ? report_busy : NULL, &busy}, err);
    *has_stalled = status == RIFFLE_ERR_TIMEOUT;
    if (busy.outcome.status != RIFFLE_OK) {
        if (!*has_stalled || !comm->broken)
            *err = busy.outcome;
        return err->status;
    }
    uint64_t any_is_busy;
    do {
        any_is_busy = false;
        TRY(comm_agree_with_maxima(comm, status, &any_is_busy, 1, err));
    } while (any_is_busy);
    return RIFFLE_OK;
}
