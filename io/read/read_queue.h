/* Makes many plain reads, of any files, as fast as their storage allows. First it tries each
 * without waiting, which serves what the page cache holds, and it asks the kernel to prefetch the
 * rest. What is left is read with as many threads as the storage's latency calls for.
 *
 * It belongs to one corpus_reader, whose thread runs it, and one other thread may help. It owns its
 * thread pool. */
#ifndef IO_READ_READ_QUEUE_H
#define IO_READ_READ_QUEUE_H

#include "base/thread_pool.h"
#include "io/format.h"

typedef enum read_state {
    READ_PENDING,
    READ_MUST_BLOCK, /* its file system refuses RWF_NOWAIT */
    READ_PREFETCHED, /* the kernel was asked to fetch it */
    READ_DONE
} read_state;

typedef struct queued_read {
    open_file *file;
    uint64_t offset, bytes;
    char *into;
    _Atomic read_state state; /* at first READ_PENDING, or READ_DONE to leave it out */
    /* If this is not 0, the bytes are compact tokens of that width. The thread that copies them
     * from the page cache then sets `largest` at once, while they are in its CPU's cache. A later
     * pass would cost far more. */
    unsigned token_width;
    uint64_t largest; /* at first UINT64_MAX */
} queued_read;

/* Zero it, and set thread_pool.max_threads. It must not move in memory. */
typedef struct read_queue {
    thread_pool thread_pool;
    bool is_slow;     /* see thread_pool_run_tasks */
    bool was_cold;    /* most tries of the last run missed the page cache */
    bool had_to_wait; /* for storage, in the last run */
    /* The file that each thread is busy with, or NULL. */
    const char *_Atomic paths[POOL_THREADS_MAX];
    _Atomic uint64_t retries; /* of the pool's threads, and what the file_pool adds */

    /* If set, this is called from time to time with the number of leading reads that are done, so
     * that checking them overlaps with a helper's reading. */
    void (*on_progress)(void *context, size_t done);
    void *context;

    queued_read *reads;
    size_t count;
    atomic_bool has_failed;
    riffle_error failure;
    int failure_errno;

    /* The state of the first pass, which a helper thread may join while `is_open`. It is of use
     * only while `was_cached`: so far, all reads have come from the page cache. */
    atomic_bool is_open, was_cached;
    atomic_size_t next_try;
    atomic_uint helpers;
} read_queue;

/* Attempts all the reads. If any is not READ_DONE afterwards, it fails with the error of one of
 * those, without the path. */
riffle_status read_queue_run(read_queue *self, queued_read *reads, size_t count, riffle_error *err);

/* The rest is for one other thread. */

/* Makes a few of the reads under way, if there are any. It never waits for storage. */
bool read_queue_help(read_queue *self);

const char *read_queue_current_path(const read_queue *self);

#endif
