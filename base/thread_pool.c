#include "base/thread_pool.h"

#include "base/arithmetic.h"
#include "base/clock.h"

/* This is well above the cost of waking a thread. A single slow task is tolerated, since it may
 * only have waited for data that the kernel has now fetched for all the others. */
#define SLOW_TASK (150 * MICROSECOND)
enum { SLOW_TASKS_TOLERATED = 1 };

static void take_tasks(void *context, uint64_t job) {
    (void)job;
    const struct pool_thread *thread = context;
    thread_pool *self = thread->thread_pool;
    for (size_t number; (number = self->next++) < self->count;)
        self->task(self->context, number, (unsigned)(thread - self->threads) + 1);
}

/* Returns how many threads it woke. */
static unsigned wake_threads(thread_pool *self, size_t tasks) {
    const unsigned wanted =
        (unsigned)min_u64(tasks, clamp_u64(self->max_threads, 1, POOL_THREADS_MAX) - 1);
    unsigned woken = 0;
    for (; woken < wanted; woken++) {
        struct pool_thread *thread = &self->threads[woken];
        thread->thread_pool = self;
        if (!thread->worker && worker_start("riffle-io", take_tasks, thread, &thread->worker,
                                            &(riffle_error){0}) != RIFFLE_OK)
            break;
        worker_issue(thread->worker, ++thread->jobs);
    }
    self->started = (unsigned)max_u64(self->started, woken);
    return woken;
}

void thread_pool_run_tasks(thread_pool *self, size_t count, pool_task task, void *context,
                           bool *is_slow) {
    self->task = task;
    self->context = context;
    self->count = count;
    self->next = 0;
    unsigned helpers = 0;
    bool has_woken = false;
    size_t done = 0, slow = 0;
    uint64_t before = clock_now();
    for (size_t number; (number = self->next++) < count; done++) {
        if (!has_woken && (*is_slow || slow > SLOW_TASKS_TOLERATED)) {
            helpers = wake_threads(self, count - number - 1);
            has_woken = true;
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
        while (!worker_await(self->threads[i].worker, self->threads[i].jobs, clock_now() + SECOND))
            continue;
}

void thread_pool_stop(thread_pool *self) {
    for (unsigned i = 0; i < self->started; i++) {
        worker_stop(self->threads[i].worker);
        self->threads[i] = (struct pool_thread){0};
    }
    self->started = 0;
}
