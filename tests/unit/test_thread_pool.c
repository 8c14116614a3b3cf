#include "base/clock.h"
#include "base/thread_pool.h"
#include "tests/support/labels.h"

#include <criterion/criterion.h>

enum { TASKS = 200, HANDS = 8 };

typedef struct chores {
    atomic_int times[TASKS], busy[HANDS], hands_seen;
    atomic_bool shared_a_hand;
    bool waits_for_all;
} chores;

/* The first tasks are slow. Later ones can end only once every hand has come. */
static void do_chore(void *context, size_t number, unsigned thread) {
    chores *self = context;
    self->shared_a_hand |= self->busy[thread]++ > 0;
    self->hands_seen |= 1 << thread;
    if (number < 2)
        clock_sleep(MILLISECOND);
    const uint64_t deadline = clock_now() + 20 * SECOND;
    while (number >= 2 && self->waits_for_all && self->hands_seen != (1 << HANDS) - 1 &&
           clock_now() < deadline)
        clock_sleep(100 * MICROSECOND);
    self->times[number]++;
    self->busy[thread]--;
}

Test(thread_pool, slow_tasks_bring_all_hands_and_each_is_done_once, LABELS("threads")) {
    static thread_pool communicator = {.max_threads = HANDS};
    for (int run = 0; run < 3; run++) {
        static chores all;
        all = (chores){.waits_for_all = run < 2};
        communicator.max_threads = run < 2 ? HANDS : 1;
        thread_pool_run_tasks(&communicator, TASKS, do_chore, &all, &(bool){false});
        cr_assert(!all.shared_a_hand && all.hands_seen == (1 << communicator.max_threads) - 1);
        for (int i = 0; i < TASKS; i++)
            cr_assert_eq(all.times[i], 1);
    }
    thread_pool_stop(&communicator);
}
