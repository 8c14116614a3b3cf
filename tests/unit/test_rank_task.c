/* Rank 0 of two, whose peer is imitated. */
#include "base/clock.h"
#include "runtime/mpi/rank_task.h"
#include "tests/support/fake_clock.h"
#include "tests/support/workspace.h"

/* A message of comm_agree_with_maxima begins with the failure, and the values follow. */
enum { BUSY_WORD = 1, CALLS = 6 };
#define TIMEOUT (1000 * SECOND)

static atomic_int told_busy, told_done, peer_busy_for;

static void broadcast(void *context, void *bytes, size_t count, int32_t root, double timeout,
                      riffle_error *outcome) {
    (void)context, (void)bytes, (void)count, (void)root, (void)timeout;
    outcome->status = RIFFLE_ERR_MPI;
}

static void all_gather(void *context, void *all, size_t count, double timeout,
                       riffle_error *outcome) {
    (void)context, (void)timeout;
    uint64_t *own = all, *peer = own + count / sizeof *own;
    ++*(own[BUSY_WORD] ? &told_busy : &told_done);
    memset(peer, 0, count);
    peer[BUSY_WORD] = peer_busy_for-- > 0;
    outcome->status = RIFFLE_OK;
}

static void run(watched_task task) {
    const riffle_collectives table = {
        .size = sizeof table, .ranks = 2, .broadcast = broadcast, .all_gather = all_gather};
    communicator *comm;
    bool has_stalled;
    MUST(comm_of_table(&table, TIMEOUT, &comm, &problem));
    MUST(rank_task_run(task, NULL, TIMEOUT, comm, &has_stalled, &problem));
    comm_destroy(comm);
}

static riffle_status work_until_told(void *context, riffle_error *err) {
    (void)context, (void)err;
    for (int step = 0; told_busy < CALLS && step < 5000; step++) {
        fake_clock_advance(20);
        watchdog_note("a file");
        clock_sleep(MILLISECOND);
    }
    return RIFFLE_OK;
}

static riffle_status do_nothing(void *context, riffle_error *err) {
    (void)context, (void)err;
    return RIFFLE_OK;
}

Test(rank_task, a_rank_that_works_past_the_timeout_keeps_telling_the_others) {
    fake_clock_set_speed(1); /* so that the first wait already follows the fake clock */
    run(work_until_told);
    cr_assert_geq(told_busy, CALLS);
    cr_assert_eq(told_done, 1);
}

Test(rank_task, a_rank_that_is_done_waits_for_as_long_as_another_is_busy) {
    peer_busy_for = CALLS;
    run(do_nothing);
    cr_assert_eq(told_done, CALLS + 1);
}
