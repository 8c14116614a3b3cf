#include "io/read/corpus_reader.h"

#include "base/clock.h"
#include "io/cache/cache.h"
#include "io/hdf5/mpi_io.h"
#include "io/read/file_pool.h"
#include "io/read/verify.h"

#include <stdlib.h>

/* Several times what a read from the page cache takes through HDF5 and MPI-IO. */
#define SLOW_RANGE (100 * MICROSECOND)

struct corpus_reader {
    const corpus *corpus;
    read_queue queue;
    file_pool *pool;
    read_verifier *verifier;
    cache *cache; /* or NULL */
    uint64_t bytes, ranges;
    mpi_io_files *shared;
    bool may_leave;
    /* A slow collective call may only have waited for another rank. So the next round is read
     * independently, which shows whether storage itself is slow. */
    bool suspects_storage;
    atomic_bool has_left;
};

riffle_status corpus_reader_create(const corpus *corpus, bool scattered, corpus_reader **out,
                                   riffle_error *err) {
    corpus_reader *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    self->queue.thread_pool.max_threads = corpus->read_threads;
    riffle_status status = file_pool_create(corpus, &self->queue, scattered, &self->pool, err);
    if (status == RIFFLE_OK)
        status = read_verifier_create(corpus, self->pool, &self->verifier, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        corpus_reader_destroy(self);
    return status;
}

void corpus_reader_close_files(corpus_reader *self) {
    file_pool_close_all(self->pool);
}

riffle_status corpus_reader_adopt(corpus_reader *self, size_t file, probed_file *probed,
                                  riffle_error *err) {
    return file_pool_adopt(self->pool, file, probed, err);
}

void corpus_reader_defer_checks(corpus_reader *self, uint64_t samples_per_check) {
    file_pool_defer_checks(self->pool, samples_per_check);
}

riffle_status corpus_reader_check_some(corpus_reader *self, uint64_t samples, riffle_error *err) {
    return file_pool_check_some(self->pool, samples, err);
}

riffle_status corpus_reader_check_all(corpus_reader *self, riffle_error *err) {
    return file_pool_check_all(self->pool, err);
}

void corpus_reader_destroy(corpus_reader *self) {
    if (!self)
        return;
    read_verifier_destroy(self->verifier);
    file_pool_destroy(self->pool);
    free(self);
}

static riffle_status fetch_collective(corpus_reader *self, const range_request *request,
                                      riffle_error *err) {
    const uint64_t start = clock_now();
    self->queue.paths[0] = self->corpus->files.items[request->file].path;
    TRY(mpi_io_read(self->shared, request->file, request->ranges, request->count, err));
    self->queue.paths[0] = NULL;
    self->suspects_storage |=
        self->may_leave && request->count > 1 && clock_now() - start > request->count * SLOW_RANGE;
    return RIFFLE_OK;
}

static riffle_status fetch_independent(corpus_reader *self, const range_request *requests,
                                       size_t count, riffle_error *err) {
    TRY(file_pool_read_all(self->pool, requests, count, err));
    if (self->suspects_storage)
        self->has_left = self->suspects_storage = self->queue.had_to_wait;
    return RIFFLE_OK;
}

static void count_request(corpus_reader *self, const range_request *request) {
    const file_kind *kind = self->corpus->files.items[request->file].kind;
    self->ranges += request->count;
    for (size_t i = 0; i < request->count; i++)
        self->bytes += request->ranges[i].count * kind->arrays[request->part].encoding.width;
}

/* Every value passes through these two steps, so a cache keeps only what was verified. */
static riffle_status read_from_storage(void *context, const range_request *requests, size_t count,
                                       riffle_error *err) {
    corpus_reader *self = context;
    if (count > 0)
        TRY(requests->is_collective ? fetch_collective(self, requests, err)
                                    : fetch_independent(self, requests, count, err));
    for (const range_request *request = requests; request < requests + count; request++) {
        TRY(verify_request(self->verifier, request, err));
        count_request(self, request);
    }
    return RIFFLE_OK;
}

riffle_status read_ranges(corpus_reader *self, const range_request *requests, size_t count,
                          riffle_error *err) {
    if (!self->cache || count == 0 || requests->is_collective)
        return read_from_storage(self, requests, count, err);
    return cache_read(self->cache, (storage_reader){read_from_storage, self}, requests, count, err);
}

void corpus_reader_use_cache(corpus_reader *self, cache *cache) {
    self->cache = cache;
}

const cache *corpus_reader_cache(const corpus_reader *self) {
    return self->cache;
}

read_totals corpus_reader_totals(const corpus_reader *self) {
    return (read_totals){self->bytes, self->ranges, self->queue.retries};
}

riffle_status corpus_reader_check_block(corpus_reader *self, size_t file, file_part part,
                                        uint64_t block, riffle_error *err) {
    return verify_block(self->verifier, file, part, block, err);
}

riffle_status corpus_reader_use_mpi_io(corpus_reader *self, mpi_io_files *shared, bool may_leave,
                                       riffle_error *err) {
    self->shared = shared;
    self->may_leave = may_leave;
    for (size_t number = 0; number < mpi_io_count(shared); number++)
        TRY(file_pool_check(self->pool, mpi_io_file(shared, number), err));
    return RIFFLE_OK;
}

int corpus_reader_mpi_io_number(const corpus_reader *self, size_t file) {
    return self->suspects_storage ? -1 : mpi_io_number(self->shared, file);
}

uint64_t corpus_reader_retries(const corpus_reader *self) {
    return self->queue.retries;
}

bool corpus_reader_has_left_mpi_io(const corpus_reader *self) {
    return self->has_left;
}

const char *corpus_reader_current_path(const corpus_reader *self) {
    return read_queue_current_path(&self->queue);
}

help_result corpus_reader_help(corpus_reader *self) {
    if (!self->queue.was_cached)
        return HELP_NOT_WANTED;
    return read_queue_help(&self->queue) ? HELP_GIVEN : HELP_LATER;
}
