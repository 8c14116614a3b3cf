#include "base/thread_pool.h"

#include "base/arithmetic.h"
#include "base/clock.h"

/* Well above what waking a thread costs. One slow task may only have waited for all the others. */
#define SLOW_TASK (150 * MICROSECOND)
enum { SLOW_TASKS_BORNE = 1 };

static void lend_a_hand(void *context, uint64_t job) {
    (void)job;
    const struct crew_member *member = context;
    crew *self = member->crew;
    for (size_t number; (number = self->next++) < self->count;)
        self->task(self->context, number, (unsigned)(member - self->members) + 1);
}

/* Returns how many came. */
static unsigned call_for_help(crew *self, size_t tasks) {
    const unsigned wanted = (unsigned)min_u64(tasks, clamp_u64(self->hands, 1, CREW_HANDS_MAX) - 1);
    unsigned came = 0;
    for (; came < wanted; came++) {
        struct crew_member *member = &self->members[came];
        member->crew = self;
        if (!member->worker && worker_start("riffle-io", lend_a_hand, member, &member->worker,
                                            &(riffle_error){0}) != RIFFLE_OK)
            break;
        worker_issue(member->worker, ++member->jobs);
    }
    self->started = (unsigned)max_u64(self->started, came);
    return came;
}

void crew_run(crew *self, size_t count, crew_task task, void *context, bool *is_slow) {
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

void crew_dismiss(crew *self) {
    for (unsigned i = 0; i < self->started; i++) {
        worker_stop(self->members[i].worker);
        self->members[i] = (struct crew_member){0};
    }
    self->started = 0;
}
