#include "runtime/mpi/lockstep.h"

/* The parts of the message. The ranks take the maximum of each. */
enum { CLOSING_RANK, HASH_HIGHEST, HASH_LOWEST, FIRST_VALUE };
_Static_assert(FIRST_VALUE + LOCKSTEP_MAXIMA_MAX == COMM_MAXIMA_MAX,
               "one message holds all the values");

/* A hash travels with its rank in the low bits, so that a mismatch can be named. */
#define RANK_BITS ((UINT64_C(1) << 24) - 1)

static riffle_status check_in_step(const uint64_t *message, riffle_error *err) {
    const uint64_t highest = message[HASH_HIGHEST], lowest = message[HASH_LOWEST];
    if (message[CLOSING_RANK] != 0) {
        error_set(err, RIFFLE_ERR_USAGE,
                  "rank %d closed its loader while others read on; all ranks must make the same "
                  "calls, or use `engine: direct`",
                  (int)message[CLOSING_RANK] - 1);
        err->rank = (int)message[CLOSING_RANK] - 1;
        return err->status;
    }
    if ((highest | RANK_BITS) == (~lowest | RANK_BITS))
        return RIFFLE_OK;
    error_set(err, RIFFLE_ERR_USAGE,
              "rank %d and rank %d are at different places in the stream; all ranks must make the "
              "same calls with the same arguments, or use `engine: direct`",
              (int)(lowest & RANK_BITS), (int)(highest & RANK_BITS));
    err->rank = (int)(lowest & RANK_BITS);
    return err->status;
}

riffle_status lockstep_agree(lockstep *self, riffle_status status, uint64_t hash, uint64_t *values,
                             size_t count, riffle_error *err) {
    const uint64_t rank = (uint64_t)self->communicator->job_rank & RANK_BITS;
    uint64_t message[COMM_MAXIMA_MAX] = {
        [HASH_HIGHEST] = (hash & ~RANK_BITS) | rank, [HASH_LOWEST] = (~hash & ~RANK_BITS) | rank};
    for (size_t i = 0; i < count; i++)
        message[FIRST_VALUE + i] = values[i];
    status = comm_agree_with_maxima(self->communicator, status, message, COMM_MAXIMA_MAX, err);
    if (status == RIFFLE_OK)
        status = check_in_step(message, err);
    for (size_t i = 0; i < count; i++)
        values[i] = message[FIRST_VALUE + i];
    self->ended = status != RIFFLE_OK;
    return status;
}

riffle_status lockstep_end(lockstep *self, riffle_error *err) {
    if (!self->communicator || (self->ended && !self->communicator->broken))
        return RIFFLE_OK;
    uint64_t message[COMM_MAXIMA_MAX] = {[CLOSING_RANK] =
                                             (uint64_t)self->communicator->job_rank + 1};
    const riffle_status status =
        comm_agree_with_maxima(self->communicator, RIFFLE_OK, message, COMM_MAXIMA_MAX, err);
    self->ended = true;
    /* Another rank's fault in a round that this one never asked for does not make closing fail. */
    return self->communicator->broken ? status : RIFFLE_OK;
}

void lockstep_send_fault(lockstep *self, const riffle_error *fault) {
    if (self->communicator && !self->ended)
        comm_send_fault(self->communicator, fault);
}

riffle_status lockstep_check_fault(lockstep *self, riffle_error *err) {
    return self->communicator ? comm_check_fault(self->communicator, err) : RIFFLE_OK;
}

void lockstep_abandon(lockstep *self) {
    if (self->communicator)
        self->communicator->broken = true;
}
