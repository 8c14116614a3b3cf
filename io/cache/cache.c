#include "io/cache/cache.h"

#include "base/clock.h"
#include "io/cache/blocks.h"
#include "io/cache/checksums.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Blocks are read so many at a time, to keep storage busy. */
#define BATCH_BYTES (32 * MIB)
enum { BATCH_BLOCKS = 64 };

typedef struct new_block {
    block_name name;
    uint64_t address, bytes;
    bool has_checksums;
} new_block;

/* Requests that were copied range by range, to leave some ranges out. */
typedef struct request_list {
    size_t count, range_count;
    range_request requests[REQUEST_RANGES_MAX];
    token_range ranges[REQUEST_RANGES_MAX];
} request_list;

struct cache {
    const corpus *corpus;
    cache_store *store;
    block_table blocks;
    checksums checksums;
    ownership_test owns;
    const void *owner;
    uint64_t time_left; /* for filling */
    _Atomic uint64_t held_bytes;

    ARRAY_OF(kept_bytes) hits;
    request_list misses[2]; /* before filling, and after */

    /* The blocks that are being read. Their values pass through `buffer` on the way to a folder. */
    size_t batch_count;
    uint64_t batch_bytes;
    new_block batch[BATCH_BLOCKS];
    range_request batch_requests[BATCH_BLOCKS];
    token_range batch_ranges[BATCH_BLOCKS];
    ARRAY_OF(char) buffer;
};

riffle_status cache_create(const corpus *corpus, const store_spec *spec, cache **out,
                           riffle_error *err) {
    cache *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->corpus = corpus;
    riffle_status status = ARRAY_RESERVE(&self->hits, (size_t)2 * REQUEST_RANGES_MAX, err);
    if (status == RIFFLE_OK)
        status = cache_store_open(spec, &self->store, err);
    if (status == RIFFLE_OK)
        *out = self;
    else
        cache_destroy(self);
    return status;
}

void cache_destroy(cache *self) {
    if (!self)
        return;
    cache_store_close(self->store);
    checksums_clear(&self->checksums);
    free(self->blocks.entries);
    free(self->hits.items);
    free(self->buffer.items);
    free(self);
}

const cache_store *cache_store_of(const cache *self) {
    return self->store;
}

void cache_set_ownership(cache *self, ownership_test owns, const void *context) {
    self->owns = owns;
    self->owner = context;
}

void cache_allow_filling(cache *self, uint64_t duration) {
    self->time_left = duration;
}

uint64_t cache_held_bytes(const cache *self) {
    return self->held_bytes;
}

static const token_file *file_of(const cache *self, size_t file) {
    return &self->corpus->files.items[file];
}

/* Serving ------------------------------------------------------------------------------------- */

bool cache_find_tokens(const cache *self, size_t file, span tokens, uint64_t limit,
                       uint64_t *address) {
    if (!cache_store_memory(self->store, 0))
        return false;
    const uint64_t values = cache_block_values(file_of(self, file), PART_TOKENS);
    const uint64_t number = tokens.first / values, skipped = tokens.first % values;
    const block_entry *block =
        block_table_find(&self->blocks, (block_name){file, PART_TOKENS, number});
    if (!block || block->address == BLOCK_NOT_KEPT ||
        block->largest >= min_u64(limit, UINT32_MAX) || skipped + tokens.count > values ||
        span_end(tokens) > file_of(self, file)->tokens)
        return false;
    *address = block->address + skipped * self->corpus->width;
    return true;
}

/* Lists the kept bytes of a range, and returns true, only if all of its blocks are kept. */
static bool find_range(cache *self, const range_request *request, const token_range *range,
                       uint64_t *largest) {
    const token_file *file = file_of(self, request->file);
    const uint64_t values = cache_block_values(file, request->part);
    const uint64_t width = file->kind->arrays[request->part].encoding.width,
                   before = self->hits.count;
    for (uint64_t done = 0; done < range->count;) {
        const uint64_t number = (range->first + done) / values;
        const uint64_t skipped = range->first + done - number * values;
        const uint64_t taken = min_u64(range->count - done, values - skipped);
        const block_entry *block =
            block_table_find(&self->blocks, (block_name){request->file, request->part, number});
        if (!block || block->address == BLOCK_NOT_KEPT || self->hits.count == self->hits.capacity) {
            self->hits.count = before;
            return false;
        }
        self->hits.items[self->hits.count++] = (kept_bytes){
            block->address + skipped * width, taken * width, (char *)range->stored + done * width};
        *largest = max_u64(*largest, block->largest);
        done += taken;
    }
    return true;
}

/* The `largest` of a request that is only partly served would be that of a part, so it is left
 * unknown. */
static void find_request(cache *self, const range_request *request, request_list *misses) {
    range_request *missed = &misses->requests[misses->count];
    token_range *ranges = &misses->ranges[misses->range_count];
    uint64_t largest = 0;
    size_t count = 0;
    for (size_t i = 0; i < request->count; i++)
        if (!find_range(self, request, &request->ranges[i], &largest))
            ranges[count++] = request->ranges[i];
    if (count == 0) {
        if (request->largest && largest < UINT32_MAX)
            *request->largest = largest;
        return;
    }
    *missed = *request;
    missed->ranges = ranges;
    missed->count = count;
    missed->largest = count == request->count ? request->largest : NULL;
    misses->count++;
    misses->range_count += count;
}

/* Serves what it can, and lists the rest. False if the store failed, and all is still wanted. */
static bool serve(cache *self, const range_request *requests, size_t count, request_list *misses) {
    self->hits.count = misses->count = misses->range_count = 0;
    for (size_t i = 0; i < count; i++)
        find_request(self, &requests[i], misses);
    if (cache_store_read(self->store, self->hits.items, self->hits.count))
        return true;
    for (size_t i = 0; i < count; i++)
        if (requests[i].largest)
            *requests[i].largest = UINT64_MAX;
    return false;
}

/* Filling ------------------------------------------------------------------------------------- */

static riffle_status keep(cache *self, const new_block *block, const token_range *values,
                          riffle_error *err) {
    if (block->has_checksums && checksums_check(&self->checksums, self->corpus, block->name,
                                                values->stored, err) != RIFFLE_OK) {
        error_append(err, ". The cache checks whole blocks, also where the job reads only a part");
        return err->status;
    }
    if (!cache_store_write(self->store, block->address, values->stored, block->bytes))
        return RIFFLE_OK;
    block_entry *entry = block_table_find(&self->blocks, block->name);
    entry->address = block->address;
    if (block->name.part == PART_TOKENS &&
        encoding_is_compact(file_of(self, block->name.file)->kind->encoding, self->corpus->width))
        entry->largest = compact_largest(values->stored, values->count, self->corpus->width);
    self->held_bytes += block->bytes;
    return RIFFLE_OK;
}

/* A block that cannot be read is left out. The stream may never need the part that is at fault, and
 * if it does, that read fails by itself. If storage is at fault, each further try would take long.
 */
static riffle_status read_batch(cache *self, storage_reader storage, riffle_error *err) {
    const size_t count = self->batch_count;
    const uint64_t bytes = self->batch_bytes;
    self->batch_count = self->batch_bytes = 0;
    riffle_error cause;
    const bool is_memory = cache_store_memory(self->store, 0);
    if (count == 0 || (!is_memory && ARRAY_RESERVE(&self->buffer, bytes, &cause) != RIFFLE_OK))
        return RIFFLE_OK;
    for (size_t i = 0, at = 0; i < count; at += ceil_div(self->batch[i++].bytes, 8) * 8)
        self->batch_ranges[i].stored = is_memory
                                           ? cache_store_memory(self->store, self->batch[i].address)
                                           : self->buffer.items + at;
    const riffle_status status = storage.read(storage.context, self->batch_requests, count, &cause);
    if (status != RIFFLE_OK && status != RIFFLE_ERR_DATA) {
        cache_store_stop_growing(self->store, cause.message);
        return RIFFLE_OK;
    }
    for (size_t i = 0; i < count; i++)
        if (status == RIFFLE_OK ||
            (count > 1 &&
             storage.read(storage.context, &self->batch_requests[i], 1, &cause) == RIFFLE_OK))
            TRY(keep(self, &self->batch[i], &self->batch_ranges[i], err));
    return RIFFLE_OK;
}

/* Adds a block to the batch, if there is room for it. It counts as not kept until it has come. */
static void add_block(cache *self, const range_request *cause, uint64_t number) {
    riffle_error problem;
    const token_file *file = file_of(self, cause->file);
    const span values = cache_block_span(file, cause->part, number);
    new_block block = {.name = {cause->file, cause->part, number},
                       .bytes = values.count * file->kind->arrays[cause->part].encoding.width};
    if (!cache_store_reserve(self->store, block.bytes, &block.address) ||
        block_table_add(&self->blocks, block.name, BLOCK_NOT_KEPT, &problem) != RIFFLE_OK)
        return;
    const riffle_status status =
        checksums_load(&self->checksums, self->corpus, block.name, &problem);
    if (status > RIFFLE_END) {
        cache_store_stop_growing(self->store, problem.message);
        return;
    }
    block.has_checksums = status == RIFFLE_OK;
    const size_t at = self->batch_count++;
    self->batch_bytes += ceil_div(block.bytes, 8) * 8;
    self->batch[at] = block;
    self->batch_ranges[at] = (token_range){values.first, values.count, NULL};
    self->batch_requests[at] =
        (range_request){.file = cause->file,
                        .part = cause->part,
                        .ranges = &self->batch_ranges[at],
                        .count = 1,
                        .checks_zeros = cause->checks_zeros && !block.has_checksums};
}

/* Where a block is only a chunk or two, a range costs about as much as its whole block. */
static bool is_read_whole_anyway(const cache *self, const range_request *request) {
    const token_file *file = file_of(self, request->file);
    return 2 * cache_read_unit(file, request->part) >=
           min_u64(cache_block_values(file, request->part), file->tokens);
}

static bool is_own(const cache *self, const range_request *request, uint64_t value) {
    return !self->owns || request->part >= PART_INDEX ||
           self->owns(self->owner, file_of(self, request->file), value);
}

static riffle_status fill_request(cache *self, storage_reader storage, const range_request *request,
                                  uint64_t deadline, riffle_error *err) {
    const uint64_t values = cache_block_values(file_of(self, request->file), request->part);
    const bool is_free = is_read_whole_anyway(self, request);
    for (const token_range *range = request->ranges; range < request->ranges + request->count;
         range++)
        for (uint64_t number = range->first / values; number * values < range->first + range->count;
             number++) {
            if (block_table_find(&self->blocks,
                                 (block_name){request->file, request->part, number}) ||
                !is_own(self, request, max_u64(range->first, number * values)))
                continue;
            if ((!is_free && clock_now() >= deadline) || !cache_store_is_ready(self->store))
                return RIFFLE_OK;
            add_block(self, request, number);
            if (self->batch_count == BATCH_BLOCKS || self->batch_bytes >= BATCH_BYTES)
                TRY(read_batch(self, storage, err));
        }
    return RIFFLE_OK;
}

static riffle_status fill(cache *self, storage_reader storage, const request_list *misses,
                          riffle_error *err) {
    const uint64_t deadline = clock_now() + self->time_left;
    self->batch_count = self->batch_bytes = 0;
    for (size_t i = 0; i < misses->count; i++)
        TRY(fill_request(self, storage, &misses->requests[i], deadline, err));
    TRY(read_batch(self, storage, err));
    self->time_left = deadline - min_u64(deadline, clock_now());
    return RIFFLE_OK;
}

riffle_status cache_read(cache *self, storage_reader storage, const range_request *requests,
                         size_t count, riffle_error *err) {
    const request_list *misses = &self->misses[0];
    cache_store_begin_call(self->store);
    if (!cache_store_is_ready(self->store) || !serve(self, requests, count, &self->misses[0]))
        return storage.read(storage.context, requests, count, err);
    if (misses->count == 0)
        return RIFFLE_OK;
    const uint64_t held = self->held_bytes;
    TRY(fill(self, storage, misses, err));
    if (self->held_bytes > held && serve(self, misses->requests, misses->count, &self->misses[1]))
        misses = &self->misses[1];
    return storage.read(storage.context, misses->requests, misses->count, err);
}
