/* A binary heap of numbers, with the least one first. Its memory is the caller's, who must leave
 * room for all that is pushed. These are pure functions, for any thread. */
#ifndef SHUFFLE_HEAP_H
#define SHUFFLE_HEAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct min_heap {
    uint64_t *items;
    size_t count;
} min_heap;

/* Fills the gap at `at` with `value`, or with its parent if that is larger. */
static inline void heap_sift_up(uint64_t *items, size_t at, uint64_t value) {
    for (; at > 0 && items[(at - 1) / 2] > value; at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    items[at] = value;
}

static inline void heap_push(min_heap *self, uint64_t value) {
    heap_sift_up(self->items, self->count++, value);
}

/* It must not be empty. The gap sinks to a leaf first, which needs no branch on the values. */
static inline uint64_t heap_pop(min_heap *self) {
    uint64_t *items = self->items;
    const size_t count = --self->count;
    const uint64_t least = items[0], last = items[count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += items[child + 1] < items[child]; /* at worst, that is `last` in its old place */
        items[at] = items[child];
    }
    heap_sift_up(items, at, last);
    return least;
}

#endif
