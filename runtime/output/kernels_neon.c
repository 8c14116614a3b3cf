/* The NEON operations from which kernels_vector.h builds a kernel set. */
#include <arm_neon.h>
#include <stdbool.h>
#include <stdint.h>

/* Two registers, so that even the widest conversion loads 8 bytes at once. */
typedef uint32x4x2_t vector;

static inline void store(void *out, vector ids) {
    vst1q_u32(out, ids.val[0]);
    vst1q_u32((uint32_t *)out + 4, ids.val[1]);
}

static inline vector from_32_to_64(uint32x4_t ids) {
    return (vector){{vreinterpretq_u32_u64(vmovl_u32(vget_low_u32(ids))),
                     vreinterpretq_u32_u64(vmovl_high_u32(ids))}};
}

static inline vector load_16_64(const void *in) {
    return from_32_to_64(vmovl_u16(vld1_u16(in)));
}

static inline vector load_16_32(const void *in) {
    const uint16x8_t ids = vld1q_u16(in);
    return (vector){{vmovl_u16(vget_low_u16(ids)), vmovl_high_u16(ids)}};
}

static inline vector load_32_64(const void *in) {
    return from_32_to_64(vld1q_u32(in));
}

static inline vector load_32_32(const void *in) {
    return (vector){{vld1q_u32(in), vld1q_u32((const uint32_t *)in + 4)}};
}

static const uint32_t ramp[] = {0, 1, 2, 3, 4, 5, 6, 7};

static inline vector ramp_64(void) {
    return load_32_64(ramp);
}

static inline vector ramp_32(void) {
    return load_32_32(ramp);
}

static inline vector add_64(vector ids, int step) {
    for (int half = 0; half < 2; half++)
        ids.val[half] = vreinterpretq_u32_s64(
            vaddq_s64(vreinterpretq_s64_u32(ids.val[half]), vdupq_n_s64(step)));
    return ids;
}

static inline vector add_32(vector ids, int step) {
    for (int half = 0; half < 2; half++)
        ids.val[half] = vaddq_u32(ids.val[half], vdupq_n_u32((uint32_t)step));
    return ids;
}

static inline bool match_16(const void *in, uint32_t token) {
    const uint16x8_t wanted = vdupq_n_u16((uint16_t)token);
    return vmaxvq_u16(vorrq_u16(vceqq_u16(vld1q_u16(in), wanted),
                                vceqq_u16(vld1q_u16((const uint16_t *)in + 8), wanted)));
}

static inline bool match_32(const void *in, uint32_t token) {
    const uint32x4_t wanted = vdupq_n_u32(token);
    const vector ids = load_32_32(in);
    return vmaxvq_u32(vorrq_u32(vceqq_u32(ids.val[0], wanted), vceqq_u32(ids.val[1], wanted)));
}

#include "runtime/output/kernels_vector.h"

const kernel_set neon_kernels = VECTOR_KERNELS("neon");
