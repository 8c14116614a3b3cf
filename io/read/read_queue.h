/* Many plain reads, of any files, made together.
 *
 * First each is tried without waiting, which serves what the page cache holds and announces the
 * rest. What is left is read with as many threads as the storage's latency calls for. */
#ifndef IO_READ_READ_QUEUE_H
#define IO_READ_READ_QUEUE_H

#include "base/thread_pool.h"
#include "io/format.h"

typedef enum read_state { READ_WAITING, READ_NEEDS_WAIT, READ_PREFETCHED, READ_DONE } read_state;

typedef struct queued_read {
    open_file *file;
    uint64_t offset, bytes;
    char *into;
    _Atomic read_state state; /* at first READ_WAITING, or READ_DONE to leave it out */
    /* If this is not 0, the bytes are compact tokens of that width. The thread that finds them in
     * the page cache then sets `largest`, while they are in its own cache; a later look costs far
     * more. */
    unsigned token_width;
    uint64_t largest; /* at first UINT64_MAX */
} queued_read;

/* Zero it, and set crew.hands. It must not move in memory. */
typedef struct read_queue {
    thread_pool thread_pool;
    bool is_slow, was_cold;
    bool had_to_wait;                            /* for storage, in the last run */
    const char *_Atomic paths[POOL_THREADS_MAX]; /* that each thread is busy with, or NULL */
    _Atomic uint64_t retries;                    /* on the crew's threads */

    /* If set, it hears from time to time how many of the first reads are done, so that work on them
     * overlaps a helper's reading. */
    void (*on_progress)(void *context, size_t done);
    void *context;

    queued_read *reads;
    size_t count;
    atomic_bool has_failed;
    riffle_error failure;
    int failure_errno;

    /* The first pass, in which a thread that has nothing else to do may share. */
    atomic_bool is_open, was_cached;
    atomic_size_t next_try;
    atomic_uint helpers;
} read_queue;

/* Tries all. Fails with the error of one that is not READ_DONE, without its path. */
riffle_status read_queue_run(read_queue *self, queued_read *reads, size_t count, riffle_error *err);

/* The rest is for any one other thread. */

/* Makes a few of the reads under way, if there are any. It never waits for storage. */
bool read_queue_help(read_queue *self);

const char *read_queue_current_path(const read_queue *self);

#endif
