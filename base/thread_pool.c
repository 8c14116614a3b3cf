#include "base/thread_pool.h"

#include "base/arithmetic.h"
#include "base/clock.h"

/* Well above what waking a thread costs. One slow task may only have waited for all the others. */
#define SLOW_TASK (150 * MICROSECOND)
enum { SLOW_TASKS_BORNE = 1 };

static void lend_a_hand(void *context, uint64_t job) {
    (void)job;
    const struct pool_thread *member = context;
    thread_pool *self = member->thread_pool;
    for (size_t number; (number = self->next++) < self->count;)
        self->task(self->context, number, (unsigned)(member - self->members) + 1);
}

/* Returns how many came. */
static unsigned call_for_help(thread_pool *self, size_t tasks) {
    const unsigned wanted =
        (unsigned)min_u64(tasks, clamp_u64(self->hands, 1, POOL_THREADS_MAX) - 1);
    unsigned came = 0;
    for (; came < wanted; came++) {
        struct pool_thread *member = &self->members[came];
        member->thread_pool = self;
        if (!member->worker && worker_start("riffle-io", lend_a_hand, member, &member->worker,
                                            &(riffle_error){0}) != RIFFLE_OK)
            break;
        worker_issue(member->worker, ++member->jobs);
    }
    self->started = (unsigned)max_u64(self->started, came);
    return came;
}

void thread_pool_run_tasks(thread_pool *self, size_t count, pool_task task, void *context,
                           bool *is_slow) {
    self->task = task;
    self->context = context;
    self->count = count;
    self->next = 0;
    unsigned helpers = 0;
    bool has_called = false;
    size_t done = 0, slow = 0;
    uint64_t before = clock_now();
    for (size_t number; (number = self->next++) < count; done++) {
        if (!has_called && (*is_slow || slow > SLOW_TASKS_BORNE)) {
            helpers = call_for_help(self, count - number - 1);
            has_called = true;
            before = clock_now();
        }
        task(context, number, 0);
        const uint64_t after = clock_now();
        slow += after - before > SLOW_TASK;
        before = after;
    }
    if (done > 0)
        *is_slow = 2 * slow > done;
    for (unsigned i = 0; i < helpers; i++)
        while (!worker_await(self->members[i].worker, self->members[i].jobs, clock_now() + SECOND))
            continue;
}

void thread_pool_stop(thread_pool *self) {
    for (unsigned i = 0; i < self->started; i++) {
        worker_stop(self->members[i].worker);
        self->members[i] = (struct pool_thread){0};
    }
    self->started = 0;
}
