#include "shuffle/timeline.h"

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
