/* A range of consecutive tokens, documents or samples. It is a plain value, for any thread. */
#ifndef BASE_SPAN_H
#define BASE_SPAN_H

#include <stdint.h>

typedef struct span {
    uint64_t first, count;
} span;

static inline uint64_t span_end(span self) {
    return self.first + self.count;
}

#endif
