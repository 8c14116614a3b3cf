#include "shuffle/timeline.h"

#include <stdlib.h>

static int by_first(const void *a, const void *b) {
    return compare_u64(((const span *)a)->first, ((const span *)b)->first);
}

size_t spans_merge(span *spans, size_t count) {
    if (count < 2)
        return count;
    qsort(spans, count, sizeof *spans, by_first);
    span *last = spans;
    for (const span *next = spans + 1; next < spans + count; next++) {
        if (next->first <= span_end(*last))
            last->count = max_u64(span_end(*last), span_end(*next)) - last->first;
        else
            *++last = *next;
    }
    return (size_t)(last - spans) + 1;
}

riffle_status timeline_gather_skips(timeline *self, riffle_error *err) {
    size_t count = 0;
    for (const change *at = self->first; at; at = at->next)
        count += at->kind != CHANGE_WEIGHTS ? at->skip_count : 0;
    TRY(ARRAY_RESERVE(&self->skipped, count, err));
    count = 0;
    for (const change *at = self->first; at; at = at->next)
        for (size_t i = 0; at->kind != CHANGE_WEIGHTS && i < at->skip_count; i++)
            self->skipped.items[count++] = at->skips[i];
    self->skipped.count = spans_merge(self->skipped.items, count);
    return RIFFLE_OK;
}

uint64_t timeline_sample_after(const timeline *self, uint64_t position, uint64_t count) {
    const span *skipped = self->skipped.items;
    size_t low = 0;
    for (size_t high = self->skipped.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (span_end(skipped[middle]) <= position)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < self->skipped.count && skipped[low].first <= position + count; low++) {
        count -= max_u64(skipped[low].first, position) - position;
        position = span_end(skipped[low]);
    }
    return position + count;
}
