#include "tests/support/fake_clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SECOND INT64_C(1000000000)

/* A timed wait wakes this often, since the speed may change while it sleeps. */
#define LONGEST_SLEEP (SECOND / 200)

/* Until a test changes the clock, no lock is taken. It would hide races from ThreadSanitizer. */
static atomic_bool is_changed;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t real_at_change, shown_at_change;
static double current_speed = 1;

static int64_t to_nanoseconds(const struct timespec *time) {
    return time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec to_timespec(int64_t time) {
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

static int64_t real_now(void) {
    struct timespec now;
    __real_clock_gettime(CLOCK_MONOTONIC, &now);
    return to_nanoseconds(&now);
}

/* Call it with the lock held. */
static int64_t shown_at(int64_t real) {
    return shown_at_change + (int64_t)((double)(real - real_at_change) * current_speed);
}

void fake_clock_set_speed(double speed) {
    pthread_mutex_lock(&lock);
    const int64_t real = real_now();
    shown_at_change = shown_at(real);
    real_at_change = real;
    current_speed = speed;
    is_changed = true;
    pthread_mutex_unlock(&lock);
}

void fake_clock_advance(double seconds) {
    pthread_mutex_lock(&lock);
    shown_at_change += (int64_t)(seconds * SECOND);
    is_changed = true;
    pthread_mutex_unlock(&lock);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock != CLOCK_MONOTONIC || !atomic_load_explicit(&is_changed, memory_order_relaxed))
        return __real_clock_gettime(clock, now);
    pthread_mutex_lock(&lock);
    *now = to_timespec(shown_at(real_now()));
    pthread_mutex_unlock(&lock);
    return 0;
}

/* It may return 0 with no signal, as every wait on a condition variable may. */
int __wrap_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *deadline) {
    if (!atomic_load_explicit(&is_changed, memory_order_relaxed))
        return __real_pthread_cond_timedwait(condition, mutex, deadline);
    struct timespec now;
    __wrap_clock_gettime(CLOCK_MONOTONIC, &now);
    if (deadline->tv_sec < now.tv_sec ||
        (deadline->tv_sec == now.tv_sec && deadline->tv_nsec <= now.tv_nsec))
        return ETIMEDOUT;
    const struct timespec soon = to_timespec(real_now() + LONGEST_SLEEP);
    __real_pthread_cond_timedwait(condition, mutex, &soon);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */
