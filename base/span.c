#include "base/span.h"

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
