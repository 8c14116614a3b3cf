/* Asks the CPU to load memory into its cache, without waiting for it. Any address will do. */
#ifndef BASE_PREFETCH_H
#define BASE_PREFETCH_H

#include <stddef.h>

enum { CACHE_LINE = 64 };

/* `bytes` is not 0. */
static inline void prefetch_bytes(const void *start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const char *)start + at);
    __builtin_prefetch((const char *)start + bytes - 1);
}

#endif
