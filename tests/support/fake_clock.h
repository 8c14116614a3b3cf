/* Lets a test choose how fast time passes for Riffle, so that no verdict depends on the machine.
 *
 * A test of a timeout needs a short one, and on a busy machine a healthy step can outlast that. So
 * such a test keeps a long timeout, and speeds the clock up while it waits for the fault.
 *
 * Only Riffle's monotonic clock and timed waits are changed, not those of MPI or Criterion. The C
 * tests reach this file through the linker's --wrap, and the command through faults.c. Any thread
 * may call these. */
#ifndef TESTS_SUPPORT_FAKE_CLOCK_H
#define TESTS_SUPPORT_FAKE_CLOCK_H

#include <pthread.h>
#include <time.h>

/* From now on, `speed` seconds pass for Riffle in each real second. */
void fake_clock_set_speed(double speed);

void fake_clock_advance(double seconds);

/* NOLINTBEGIN(bugprone-reserved-identifier): the names that --wrap gives */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __real_clock_gettime(clockid_t clock, struct timespec *now);

/* For a condition variable on the monotonic clock, as all of Riffle's are. */
int __wrap_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *deadline);
int __real_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *deadline);
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
