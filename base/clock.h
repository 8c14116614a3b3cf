/* Monotonic time in nanoseconds, for timeouts and measurements, and the sleeps of polling loops.
 * Any thread may call these. They keep no state. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <sched.h>
#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec clock_timespec(uint64_t time) {
    return (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
}

static inline void clock_sleep(uint64_t duration) {
    const struct timespec pause = clock_timespec(duration);
    nanosleep(&pause, NULL);
}

/* Waits once in a polling loop that began at `start`. At first it only yields the core, and later
 * it sleeps for longer and longer. Returns the time since the start. */
static inline uint64_t clock_back_off(uint64_t start) {
    const uint64_t waited = clock_now() - start;
    if (waited < 400 * MICROSECOND)
        sched_yield();
    else
        clock_sleep(waited < 16 * MILLISECOND ? waited / 8 : 2 * MILLISECOND);
    return waited;
}

static inline double clock_seconds(uint64_t duration) {
    return (double)duration / (double)SECOND;
}

#endif
