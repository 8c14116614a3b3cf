/* Each vector kernel gives what the scalar one does. */
#include "runtime/output/kernels.h"
#include "tests/support/workspace.h"

#include <stdlib.h>

enum { COUNT_MAX = 150, SHIFT_MAX = 17, ROOM = COUNT_MAX + 2 * SHIFT_MAX };

static const kernel_set *kernels_named(const char *name) {
    for (const kernel_set *const *set = kernels_available(); *set; set++)
        if (strcmp((*set)->name, name) == 0)
            return *set;
    cr_skip_test("this CPU has no %s", name);
    return NULL;
}

/* At this length and alignment, and without touching anything around. */
static void compare_writes(const kernel_set *set, size_t count, size_t shift,
                           const uint32_t *tokens) {
    for (int wide = 0; wide < 2; wide++)
        for (int type = RIFFLE_INT64; type <= RIFFLE_INT32; type++) {
            int64_t got[ROOM], wanted[ROOM];
            const size_t at = shift * (type == RIFFLE_INT64 ? 8 : 4);
            const char *from = (const char *)tokens + shift % 3 * (wide ? 4 : 2);
            memset(got, 0x5a, sizeof got);
            memset(wanted, 0x5a, sizeof wanted);
            set->widen[wide][type]((char *)got + at, from, count, from);
            scalar_kernels.widen[wide][type]((char *)wanted + at, from, count, from);
            cr_assert(memcmp(got, wanted, sizeof got) == 0, "widen %zu at %zu", count, shift);
            set->count_up[type]((char *)got + at, 3 * shift, count);
            scalar_kernels.count_up[type]((char *)wanted + at, 3 * shift, count);
            cr_assert(memcmp(got, wanted, sizeof got) == 0, "count %zu at %zu", count, shift);
        }
}

static void compare_with_scalar(const kernel_set *set) {
    uint32_t tokens[ROOM];
    for (size_t i = 0; i < ROOM; i++)
        tokens[i] = (uint32_t)random_below(INT32_MAX);
    for (size_t count = 0; count <= COUNT_MAX; count++) {
        for (size_t shift = 0; shift < SHIFT_MAX; shift++)
            compare_writes(set, count, shift, tokens);
        for (size_t i = 0; i <= count; i++) {
            uint16_t narrow;
            memcpy(&narrow, (char *)tokens + 2 * i, 2);
            cr_assert_eq(set->find[0](tokens, count, narrow),
                         scalar_kernels.find[0](tokens, count, narrow));
            cr_assert_eq(set->find[1](tokens, count, tokens[i]), i);
        }
    }
}

Test(kernels, scalar_does_not_extend_a_sign) {
    const uint16_t tokens[] = {0, 32768, 65535};
    int64_t wide[3];
    int32_t narrow[3];
    scalar_kernels.widen[0][RIFFLE_INT64](wide, tokens, 3, NULL);
    scalar_kernels.widen[0][RIFFLE_INT32](narrow, tokens, 3, NULL);
    cr_assert(wide[0] == 0 && wide[1] == 32768 && wide[2] == 65535);
    cr_assert(narrow[0] == 0 && narrow[1] == 32768 && narrow[2] == 65535);
}

Test(kernels, avx2_equals_scalar) {
    compare_with_scalar(kernels_named("avx2"));
}

Test(kernels, avx512_equals_scalar) {
    compare_with_scalar(kernels_named("avx512"));
}

Test(kernels, neon_equals_scalar) {
    compare_with_scalar(kernels_named("neon"));
}
