#include "io/exclusions.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <xxhash.h>

/* On average. Few buckets stay in the CPU's cache, and so many ranges fill one of its lines. */
enum { RANGES_PER_BUCKET = 4 };

#define HUGE_PAGE_BYTES (2 * MIB)

void exclusions_clear(exclusions *self) {
    free(self->ranges.items);
    free(self->buckets);
    *self = (exclusions){0};
}

/* Lookups are scattered, and with small pages each would miss the TLB. */
riffle_status exclusions_reserve(exclusions *self, size_t ranges, riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->ranges, ranges, err));
    const size_t bytes = ranges * sizeof(span),
                 skipped = -(uintptr_t)self->ranges.items % HUGE_PAGE_BYTES;
    if (bytes >= skipped + HUGE_PAGE_BYTES)
        madvise((char *)self->ranges.items + skipped,
                (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return RIFFLE_OK;
}

static size_t bucket_count(const exclusions *self) {
    return (self->end >> self->shift) + 2;
}

riffle_status exclusions_index(exclusions *self, riffle_error *err) {
    const span *ranges = self->ranges.items;
    const size_t count = self->ranges.count;
    if (count == 0)
        return RIFFLE_OK;
    self->hash = XXH3_64bits(ranges, count * sizeof *ranges) | 1;
    self->end = span_end(ranges[count - 1]);
    while (self->end >> self->shift > ceil_div(count, RANGES_PER_BUCKET))
        self->shift++;
    if (!(self->buckets = calloc(bucket_count(self), sizeof *self->buckets)))
        return FAIL_MEMORY(err);
    for (size_t bucket = 0, range = 0; bucket < bucket_count(self); bucket++) {
        while (range < count && (span_end(ranges[range]) - 1) >> self->shift < bucket)
            range++;
        self->buckets[bucket] = (uint32_t)range;
    }
    return RIFFLE_OK;
}

static const uint32_t *bucket_of(const exclusions *self, uint64_t token) {
    return &self->buckets[min_u64(token, self->end - 1) >> self->shift];
}

size_t exclusions_search(const exclusions *self, uint64_t token) {
    if (token >= self->end)
        return self->ranges.count;
    const uint32_t *bucket = bucket_of(self, token);
    size_t low = bucket[0];
    for (size_t high = bucket[1]; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (span_end(self->ranges.items[middle]) > token)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void exclusions_prefetch_bucket(const exclusions *self, uint64_t token) {
    __builtin_prefetch(bucket_of(self, token));
}

void exclusions_prefetch_ranges(const exclusions *self, uint64_t token) {
    enum { LINES = 4 };
    const size_t first = *bucket_of(self, token);
    for (size_t line = 0; line < LINES; line++)
        __builtin_prefetch(self->ranges.items +
                           min_u64(first + line * RANGES_PER_BUCKET, self->ranges.count));
}

span exclusions_next(const exclusions *self, span *rest) {
    const size_t next = exclusions_search(self, rest->first);
    if (next == self->ranges.count)
        return (span){0};
    const span found = span_overlap(self->ranges.items[next], *rest);
    if (found.count > 0)
        *rest = (span){span_end(found), span_end(*rest) - span_end(found)};
    return found;
}

uint64_t exclusions_count(const exclusions *self, span tokens) {
    uint64_t count = 0;
    for (span found; (found = exclusions_next(self, &tokens)).count > 0;)
        count += found.count;
    return count;
}

uint64_t exclusions_memory(const exclusions *self) {
    return self->ranges.count * (sizeof(span) + sizeof *self->buckets / RANGES_PER_BUCKET);
}
