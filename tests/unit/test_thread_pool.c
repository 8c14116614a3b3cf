/* The thread pool starts its threads once tasks prove slow, and runs each task once. */
#include "base/clock.h"
#include "base/thread_pool.h"
#include "tests/support/labels.h"

#include <criterion/criterion.h>

enum { TASKS = 200, THREADS = 8 };

typedef struct task_log {
    atomic_int times[TASKS], busy[THREADS], threads_seen;
    atomic_bool shared_a_number;
    bool waits_for_all;
} task_log;

/* The first tasks are slow. Later ones can end only once every thread has taken one. */
static void do_task(void *context, size_t number, unsigned thread) {
    task_log *self = context;
    self->shared_a_number |= self->busy[thread]++ > 0;
    self->threads_seen |= 1 << thread;
    if (number < 2)
        clock_sleep(MILLISECOND);
    const uint64_t deadline = clock_now() + 20 * SECOND;
    while (number >= 2 && self->waits_for_all && self->threads_seen != (1 << THREADS) - 1 &&
           clock_now() < deadline)
        clock_sleep(100 * MICROSECOND);
    self->times[number]++;
    self->busy[thread]--;
}

Test(thread_pool, slow_tasks_start_all_threads_and_each_is_done_once, LABELS("threads")) {
    static thread_pool pool = {.max_threads = THREADS};
    for (int run = 0; run < 3; run++) {
        static task_log all;
        all = (task_log){.waits_for_all = run < 2};
        pool.max_threads = run < 2 ? THREADS : 1;
        thread_pool_run_tasks(&pool, TASKS, do_task, &all, &(bool){false});
        cr_assert(!all.shared_a_number && all.threads_seen == (1 << pool.max_threads) - 1);
        for (int i = 0; i < TASKS; i++)
            cr_assert_eq(all.times[i], 1);
    }
    thread_pool_stop(&pool);
}
