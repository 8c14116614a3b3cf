/* The loops that the vector kernels share. Before including this, a file defines the type
 * `vector`, and store, load_FROM_TO, ramp_TO, add_TO and match_FROM for each width in bits. */
#ifndef RUNTIME_OUTPUT_KERNELS_VECTOR_H
#define RUNTIME_OUTPUT_KERNELS_VECTOR_H

#include "base/prefetch.h"
#include "runtime/output/kernels.h"

#define LANES(bits) (8 * sizeof(vector) / (bits))

/* A store that crosses a cache line costs double, so the first ids go one by one. */
#define DEFINE_WIDEN(from, to)                                                                     \
    static void widen_##from##_##to(void *ids, const void *compact, size_t count,                  \
                                    const char *ahead) {                                           \
        const uint##from##_t *in = compact;                                                        \
        int##to##_t *out = ids;                                                                    \
        const size_t two_lines = 2 * (CACHE_LINE / sizeof *in);                                    \
        size_t i = 0;                                                                              \
        for (; i < count && (uintptr_t)(out + i) % sizeof(vector) != 0; i++)                       \
            out[i] = (int##to##_t)in[i];                                                           \
        for (; i + two_lines <= count; i += two_lines, ahead += CACHE_LINE) {                      \
            __builtin_prefetch(ahead);                                                             \
            _Pragma("GCC unroll 8") for (size_t j = i; j != i + two_lines; j += LANES(to))         \
                store(out + j, load_##from##_##to(in + j));                                        \
        }                                                                                          \
        __builtin_prefetch(ahead);                                                                 \
        for (; i + LANES(to) <= count; i += LANES(to))                                             \
            store(out + i, load_##from##_##to(in + i));                                            \
        for (; i < count; i++)                                                                     \
            out[i] = (int##to##_t)in[i];                                                           \
    }

#define DEFINE_COUNT_UP(to)                                                                        \
    static void count_up_##to(void *ids, size_t first, size_t count) {                             \
        int##to##_t *out = ids;                                                                    \
        size_t i = 0;                                                                              \
        for (vector next = add_##to(ramp_##to(), (int)first); i + LANES(to) <= count;              \
             i += LANES(to)) {                                                                     \
            store(out + i, next);                                                                  \
            next = add_##to(next, LANES(to));                                                      \
        }                                                                                          \
        for (; i < count; i++)                                                                     \
            out[i] = (int##to##_t)(first + i);                                                     \
    }

#define DEFINE_FIND(from)                                                                          \
    static size_t find_##from(const void *compact, size_t count, uint32_t token) {                 \
        const uint##from##_t *in = compact;                                                        \
        size_t i = 0;                                                                              \
        while (i + LANES(from) <= count && !match_##from(in + i, token))                           \
            i += LANES(from);                                                                      \
        while (i < count && in[i] != token)                                                        \
            i++;                                                                                   \
        return i;                                                                                  \
    }

DEFINE_WIDEN(16, 64)
DEFINE_WIDEN(16, 32)
DEFINE_WIDEN(32, 64)
DEFINE_WIDEN(32, 32)
DEFINE_COUNT_UP(64)
DEFINE_COUNT_UP(32)
DEFINE_FIND(16)
DEFINE_FIND(32)

#define VECTOR_KERNELS(set_name)                                                                   \
    {                                                                                              \
        .name = (set_name), .widen = {{widen_16_64, widen_16_32}, {widen_32_64, widen_32_32}},     \
        .count_up = {count_up_64, count_up_32}, .find = {find_16, find_32},                        \
    }

#endif
