/* The AVX-512 operations from which kernels_vector.h builds a kernel set. */
#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

typedef __m512i vector;

static inline void store(void *out, vector ids) {
    _mm512_storeu_si512(out, ids);
}

static inline vector load_16_64(const void *in) {
    return _mm512_cvtepu16_epi64(_mm_loadu_si128(in));
}

static inline vector load_16_32(const void *in) {
    return _mm512_cvtepu16_epi32(_mm256_loadu_si256(in));
}

static inline vector load_32_64(const void *in) {
    return _mm512_cvtepu32_epi64(_mm256_loadu_si256(in));
}

static inline vector load_32_32(const void *in) {
    return _mm512_loadu_si512(in);
}

static inline vector ramp_64(void) {
    return _mm512_set_epi64(7, 6, 5, 4, 3, 2, 1, 0);
}

static inline vector ramp_32(void) {
    return _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
}

static inline vector add_64(vector ids, int step) {
    return _mm512_add_epi64(ids, _mm512_set1_epi64(step));
}

static inline vector add_32(vector ids, int step) {
    return _mm512_add_epi32(ids, _mm512_set1_epi32(step));
}

static inline bool match_16(const void *in, uint32_t token) {
    return _mm512_cmpeq_epi16_mask(load_32_32(in), _mm512_set1_epi16((short)token));
}

static inline bool match_32(const void *in, uint32_t token) {
    return _mm512_cmpeq_epi32_mask(load_32_32(in), _mm512_set1_epi32((int)token));
}

#include "runtime/output/kernels_vector.h"

const kernel_set avx512_kernels = VECTOR_KERNELS("avx512");
