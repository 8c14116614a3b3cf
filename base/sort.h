/* A sort for the read-ahead thread's hot path, where qsort would allocate. The caller owns the
 * spare buffer, and there is no other state. */
#ifndef BASE_SORT_H
#define BASE_SORT_H

#include <string.h>

/* Defines a stable merge sort: name(items, spare, count), with room for count / 2 in `spare`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type */
#define DEFINE_SORT(name, type, comes_before)                                                      \
    static void name(type *items, type *spare, size_t count) {                                     \
        if (count < 2)                                                                             \
            return;                                                                                \
        const size_t half = count / 2;                                                             \
        name(items, spare, half);                                                                  \
        name(items + half, spare, count - half);                                                   \
        memcpy(spare, items, half * sizeof *items);                                                \
        const type *left = spare, *right = items + half;                                           \
        for (type *out = items; left < spare + half && right < items + count; out++) {             \
            const size_t takes_right = comes_before(right, left);                                  \
            *out = *(takes_right ? right : left);                                                  \
            right += takes_right;                                                                  \
            left += 1 - takes_right;                                                               \
        }                                                                                          \
        const size_t rest = (size_t)(spare + half - left);                                         \
        memcpy(items + count - rest, left, rest * sizeof *items);                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
