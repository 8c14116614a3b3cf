#include "io/read/read_queue.h"

#include "base/arithmetic.h"
#include "base/files.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/uio.h>

/* A try that misses the page cache costs half as much again as only prefetching. So while most
 * tries miss, only one read in this many is tried, to notice when that changes. */
enum { ONE_COLD_TRY_IN = 16 };

/* Threads claim reads in batches, since each claim moves a cache line between the cores. The last
 * batches are small, so that both threads finish together. */
enum { CLAIM_MIN = 2, CLAIM_MAX = 64, CLAIMS_IN_THE_REST = 4 };

static read_state try_read(const queued_read *read, bool expects_miss) {
    if (read->state == READ_DONE)
        return READ_DONE;
    if (!read->file->supports_nowait)
        return READ_MUST_BLOCK;
    if (expects_miss)
        return READ_PENDING;
    const struct iovec into = {read->into, read->bytes};
    const ssize_t got = preadv2(read->file->fd, &into, 1, (off_t)read->offset, RWF_NOWAIT);
    if (got == (ssize_t)read->bytes)
        return READ_DONE;
    return got >= 0 || errno == EAGAIN ? READ_PENDING : READ_MUST_BLOCK;
}

/* Claims some reads and tries them. Returns false once all are claimed. A helper also stops at its
 * first miss. */
static bool try_some(read_queue *self, bool is_helper) {
    const size_t count = self->count, rest = count - min_u64(self->next_try, count);
    const size_t claimed = clamp_u64(rest / CLAIMS_IN_THE_REST, CLAIM_MIN, CLAIM_MAX);
    const size_t first = atomic_fetch_add(&self->next_try, claimed);
    queued_read *const reads = self->reads;
    const bool was_cold = self->was_cold;
    for (size_t i = first; i < min_u64(first + claimed, count); i++) {
        queued_read *read = &reads[i];
        if (!is_helper)
            atomic_store_explicit(self->paths, read->file->path, memory_order_relaxed);
        const read_state state = try_read(read, was_cold && i % ONE_COLD_TRY_IN != 0);
        if (state == READ_DONE && read->token_width && read->file->fd >= 0)
            read->largest =
                compact_largest(read->into, read->bytes / read->token_width, read->token_width);
        atomic_store_explicit(&read->state, state, memory_order_release);
        if (state == READ_DONE)
            continue;
        self->was_cached = false;
        if (is_helper)
            return false;
        if (state == READ_PENDING) {
            posix_fadvise(read->file->fd, (off_t)read->offset, (off_t)read->bytes,
                          POSIX_FADV_WILLNEED);
            read->state = READ_PREFETCHED;
        }
    }
    return first < count;
}

bool read_queue_help(read_queue *self) {
    if (!self->is_open)
        return false;
    self->helpers++;
    const bool helped = self->is_open && self->was_cached && try_some(self, true);
    self->helpers--;
    return helped;
}

static void try_all(read_queue *self) {
    self->next_try = 0;
    self->is_open = true;
    for (size_t done = 0; try_some(self, false);) {
        while (done < self->count && self->reads[done].state == READ_DONE)
            done++;
        if (self->on_progress)
            self->on_progress(self->context, done);
    }
    self->is_open = false;
    while (self->helpers > 0)
        sched_yield();
}

static void read_waiting(void *context, size_t number, unsigned thread) {
    read_queue *self = context;
    queued_read *read = &self->reads[number];
    if (read->state == READ_DONE)
        return;
    riffle_error why;
    const uint64_t retries = file_retry_count();
    self->paths[thread] = read->file->path;
    if (file_read_at(read->file->fd, NULL, read->into, read->bytes, read->offset, &why) ==
        RIFFLE_OK) {
        read->state = READ_DONE;
    } else if (!atomic_exchange(&self->has_failed, true)) {
        self->failure = why;
        self->failure_errno = error_errno();
    }
    self->paths[thread] = NULL;
    if (thread > 0)
        self->retries += file_retry_count() - retries;
}

riffle_status read_queue_run(read_queue *self, queued_read *reads, size_t count,
                             riffle_error *err) {
    const char *outer_path = self->paths[0];
    self->reads = reads;
    self->count = count;
    self->has_failed = false;
    if (count > 1)
        try_all(self);
    size_t left = 0, prefetched = 0;
    for (queued_read *read = reads; read < reads + count; read++) {
        left += read->state != READ_DONE;
        prefetched += read->state == READ_PREFETCHED;
        if (read->state == READ_MUST_BLOCK)
            read->file->supports_nowait = false;
    }
    const size_t tried = self->was_cold ? ceil_div(count, ONE_COLD_TRY_IN) : count;
    if (count > 1) {
        self->was_cached = left == 0;
        self->was_cold = prefetched > 0 && 2 * (count - left) < tried;
    }
    /* Prefetched data is already on its way, so one thread is likely enough to collect it. */
    if (left > 0)
        thread_pool_run_tasks(&self->thread_pool, count, read_waiting, self,
                              prefetched == left ? &(bool){false} : &self->is_slow);
    self->had_to_wait = prefetched > 0 || (left > 0 && self->is_slow);
    self->paths[0] = outer_path;
    if (!self->has_failed)
        return RIFFLE_OK;
    *err = self->failure;
    error_attach_errno(self->failure_errno);
    return err->status;
}

const char *read_queue_current_path(const read_queue *self) {
    for (size_t thread = 0; thread < POOL_THREADS_MAX; thread++) {
        const char *path = self->paths[thread];
        if (path)
            return path;
    }
    return NULL;
}
