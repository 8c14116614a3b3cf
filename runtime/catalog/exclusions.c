#include "runtime/catalog/exclusions.h"

#include <stdlib.h>
#include <xxhash.h>

void exclusions_clear(exclusions *self) {
    free(self->ranges.items);
    free(self->buckets);
    *self = (exclusions){0};
}

/* The token after the last excluded one. */
static uint64_t end_of(const exclusions *self) {
    return self->ranges.count ? span_end(self->ranges.items[self->ranges.count - 1]) : 0;
}

static size_t bucket_count(const exclusions *self) {
    return (end_of(self) >> self->shift) + 2;
}

riffle_status exclusions_index(exclusions *self, riffle_error *err) {
    const span *ranges = self->ranges.items;
    const size_t count = self->ranges.count;
    if (count == 0)
        return RIFFLE_OK;
    self->hash = XXH3_64bits(ranges, count * sizeof *ranges) | 1;
    while (end_of(self) >> self->shift > count)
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

span exclusions_next(const exclusions *self, span *rest) {
    if (rest->count == 0 || rest->first >= end_of(self))
        return (span){0};
    const uint32_t *bucket = &self->buckets[rest->first >> self->shift];
    size_t low = bucket[0];
    for (size_t high = bucket[1]; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (span_end(self->ranges.items[middle]) > rest->first)
            high = middle;
        else
            low = middle + 1;
    }
    const span found = span_overlap(self->ranges.items[low], *rest);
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
    return self->ranges.count * (sizeof(span) + sizeof *self->buckets);
}
