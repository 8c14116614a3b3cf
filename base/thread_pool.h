/* Runs many tasks that may each wait for storage, such as reads and opens. The calling thread does
 * them alone while they are quick, since waking others would cost more. Once they prove slow, more
 * threads join in.
 *
 * One thread at a time calls a pool. The pool owns its threads, and starts each when it is first
 * needed. */
#ifndef BASE_THREAD_POOL_H
#define BASE_THREAD_POOL_H

#include "base/worker.h"

#include <stdatomic.h>
#include <stddef.h>

enum { POOL_THREADS_MAX = 256 };

/* `thread` is 0 on the calling thread, and is different on each of the pool's. */
typedef void (*pool_task)(void *context, size_t number, unsigned thread);

/* Zero it, and set `max_threads`. It must not move in memory. */
typedef struct thread_pool {
    unsigned max_threads; /* including the caller's */
    unsigned started;
    struct pool_thread {
        struct thread_pool *thread_pool;
        worker *worker;
        uint64_t jobs;
    } threads[POOL_THREADS_MAX];
    pool_task task;
    void *context;
    size_t count;
    atomic_size_t next;
} thread_pool;

/* Returns once all tasks are done. If *is_slow is set, it wakes the other threads at once;
 * afterwards it says whether these tasks were slow. If no thread can be started, the caller does
 * all the tasks. */
void thread_pool_run_tasks(thread_pool *self, size_t count, pool_task task, void *context,
                           bool *is_slow);

void thread_pool_stop(thread_pool *self);

#endif
