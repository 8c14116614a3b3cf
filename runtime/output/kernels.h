/* The inner loops of expand.c, once for each instruction set, so that one build runs at full speed
 * on any CPU. All sets give the same results. They keep no state, so any thread may call them. */
#ifndef RUNTIME_OUTPUT_KERNELS_H
#define RUNTIME_OUTPUT_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* It may also prefetch half as many bytes as it reads, from `ahead` on, which can be any address.
 * So the calls for a row's inputs and labels together fetch the next row. */
typedef void (*widen_kernel)(void *ids, const void *compact, size_t count, const char *ahead);

/* Writes first, first + 1, ... */
typedef void (*count_kernel)(void *ids, size_t first, size_t count);

/* The index of the first `token`, which fits the compact width, or `count`. */
typedef size_t (*find_kernel)(const void *compact, size_t count, uint32_t token);

/* Indexed by compact_index and riffle_id_type. */
typedef struct kernel_set {
    const char *name;
    widen_kernel widen[2][2];
    count_kernel count_up[2];
    find_kernel find[2];
} kernel_set;

static inline int compact_index(unsigned width) {
    return width == 4;
}

extern const kernel_set scalar_kernels, avx2_kernels, avx512_kernels, neon_kernels;

/* Those that this CPU runs, fastest first, ending in NULL. */
const kernel_set *const *kernels_available(void);

#endif
