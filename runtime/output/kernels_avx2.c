/* The AVX2 operations from which kernels_vector.h builds a kernel set. */
#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

typedef __m256i vector;

static inline void store(void *out, vector ids) {
    _mm256_storeu_si256(out, ids);
}

static inline vector load_16_64(const void *in) {
    return _mm256_cvtepu16_epi64(_mm_loadl_epi64(in));
}

static inline vector load_16_32(const void *in) {
    return _mm256_cvtepu16_epi32(_mm_loadu_si128(in));
}

static inline vector load_32_64(const void *in) {
    return _mm256_cvtepu32_epi64(_mm_loadu_si128(in));
}

static inline vector load_32_32(const void *in) {
    return _mm256_loadu_si256(in);
}

static inline vector ramp_64(void) {
    return _mm256_set_epi64x(3, 2, 1, 0);
}

static inline vector ramp_32(void) {
    return _mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0);
}

static inline vector add_64(vector ids, int step) {
    return _mm256_add_epi64(ids, _mm256_set1_epi64x(step));
}

static inline vector add_32(vector ids, int step) {
    return _mm256_add_epi32(ids, _mm256_set1_epi32(step));
}

static inline bool match_16(const void *in, uint32_t token) {
    return _mm256_movemask_epi8(
        _mm256_cmpeq_epi16(load_32_32(in), _mm256_set1_epi16((short)token)));
}

static inline bool match_32(const void *in, uint32_t token) {
    return _mm256_movemask_epi8(_mm256_cmpeq_epi32(load_32_32(in), _mm256_set1_epi32((int)token)));
}

#include "runtime/output/kernels_vector.h"

const kernel_set avx2_kernels = VECTOR_KERNELS("avx2");
