/* The scalar kernels, and the choice among all. */
#include "runtime/output/kernels.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define DEFINE_WIDEN(name, from, to)                                                               \
    static void name(void *ids, const void *compact, size_t count, const char *ahead) {            \
        (void)ahead;                                                                               \
        for (size_t i = 0; i < count; i++)                                                         \
            ((to *)ids)[i] = (to)((const from *)compact)[i];                                       \
    }

#define DEFINE_COUNT_UP(name, to)                                                                  \
    static void name(void *ids, size_t first, size_t count) {                                      \
        for (size_t i = 0; i < count; i++)                                                         \
            ((to *)ids)[i] = (to)(first + i);                                                      \
    }

#define DEFINE_FIND(name, from)                                                                    \
    static size_t name(const void *compact, size_t count, uint32_t token) {                        \
        size_t i = 0;                                                                              \
        while (i < count && ((const from *)compact)[i] != token)                                   \
            i++;                                                                                   \
        return i;                                                                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_WIDEN(widen_16_64, uint16_t, int64_t)
DEFINE_WIDEN(widen_16_32, uint16_t, int32_t)
DEFINE_WIDEN(widen_32_64, uint32_t, int64_t)
DEFINE_WIDEN(widen_32_32, uint32_t, int32_t)
DEFINE_COUNT_UP(count_up_64, int64_t)
DEFINE_COUNT_UP(count_up_32, int32_t)
DEFINE_FIND(find_16, uint16_t)
DEFINE_FIND(find_32, uint32_t)

const kernel_set scalar_kernels = {
    .name = "scalar",
    .widen = {{widen_16_64, widen_16_32}, {widen_32_64, widen_32_32}},
    .count_up = {count_up_64, count_up_32},
    .find = {find_16, find_32}};

const kernel_set *const *kernels_available(void) {
#ifdef __x86_64__
    static const kernel_set *const all[] = {&avx512_kernels, &avx2_kernels, &scalar_kernels, NULL};
    if (__builtin_cpu_supports("avx512bw"))
        return all;
    return __builtin_cpu_supports("avx2") ? all + 1 : all + 2;
#elif defined __aarch64__
    static const kernel_set *const all[] = {&neon_kernels, &scalar_kernels, NULL};
    return all; /* every such CPU has NEON */
#else
    static const kernel_set *const all[] = {&scalar_kernels, NULL};
    return all;
#endif
}
