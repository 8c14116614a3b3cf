/* Runs many tasks that may each wait for storage. The calling thread does them alone while they are
 * quick; once they prove slow, more threads join in. For one thread at a time. */
#ifndef BASE_THREAD_POOL_H
#define BASE_THREAD_POOL_H

#include "base/worker.h"

#include <stdatomic.h>
#include <stddef.h>

enum { POOL_THREADS_MAX = 256 };

/* `hand` is 0 on the calling thread, and no two threads have the same. */
typedef void (*pool_task)(void *context, size_t number, unsigned thread);

/* Zero it, and set `hands`. It must not move in memory. */
typedef struct thread_pool {
    unsigned max_threads; /* the most threads, with the caller's */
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

/* Returns once all are done. *is_slow says whether to call for help at once, and is left saying
 * whether these tasks were slow. If no thread can be started, the caller does all. */
void thread_pool_run_tasks(thread_pool *self, size_t count, pool_task task, void *context,
                           bool *is_slow);

void thread_pool_stop(thread_pool *self);

#endif
