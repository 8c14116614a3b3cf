#include "io/encoding.h"

#include <inttypes.h>
#include <stdio.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Riffle needs a little-endian CPU");

const char *const dtype_names[] = {"uint8", "uint16", "uint32", "uint64", "int8",
                                   "int16", "int32",  "int64",  NULL};

token_encoding encoding_of_dtype(int dtype) {
    return (token_encoding){.width = (uint8_t)(1 << dtype % 4), .is_signed = dtype >= 4};
}

const char *encoding_name(token_encoding encoding) {
    return dtype_names[__builtin_ctz(encoding.width) + (encoding.is_signed ? 4 : 0)];
}

bool encoding_is_compact(token_encoding encoding, unsigned width) {
    return encoding.width == width && !encoding.big_endian;
}

/* Returns the OR of all values. Inlined with constant widths, each loop vectorises. */
__attribute__((always_inline)) static inline uint64_t
convert(const void *stored, unsigned from, bool swap, size_t count, void *compact, unsigned to) {
    uint64_t seen = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t value = encoding_load(stored, i, from, swap);
        seen |= value;
        if (to == 2)
            ((uint16_t *)compact)[i] = (uint16_t)value;
        else
            ((uint32_t *)compact)[i] = (uint32_t)value;
    }
    return seen;
}

static uint64_t convert_any(token_encoding encoding, const void *stored, size_t count,
                            void *compact, unsigned width) {
    const bool swap = encoding.big_endian;
    switch (encoding.width) {
    case 1:
        return width == 2 ? convert(stored, 1, false, count, compact, 2)
                          : convert(stored, 1, false, count, compact, 4);
    case 2:
        return width == 2 ? convert(stored, 2, swap, count, compact, 2)
                          : convert(stored, 2, swap, count, compact, 4);
    case 4:
        return convert(stored, 4, swap, count, compact, 4);
    default:
        return convert(stored, 8, swap, count, compact, 4);
    }
}

size_t encoding_decode(token_encoding encoding, const void *stored, size_t count, void *compact,
                       unsigned width) {
    const uint64_t largest = encoding_largest_id(encoding);
    uint64_t seen; /* the largest value or the OR of all, since `largest` is all ones */
    if (encoding_is_compact(encoding, width)) {
        if (compact != stored)
            memcpy(compact, stored, count * width);
        seen = largest == UINT16_MAX ? 0 : compact_largest(compact, count, width);
    } else {
        seen = convert_any(encoding, stored, count, compact, width);
    }
    if (seen <= largest)
        return count;
    size_t index = 0;
    while (encoding_load(stored, index, encoding.width, encoding.big_endian) <= largest)
        index++;
    return index;
}

void encoding_widen(token_encoding encoding, const void *stored, size_t count, uint64_t *values) {
    if (encoding_is_compact(encoding, sizeof *values)) {
        memcpy(values, stored, count * sizeof *values);
        return;
    }
    const uint64_t sign = (uint64_t)encoding.is_signed << (8 * encoding.width - 1);
    for (size_t i = 0; i < count; i++)
        values[i] = (encoding_load(stored, i, encoding.width, encoding.big_endian) ^ sign) - sign;
}

/* Both loops vectorise, with the instructions of the function that this is inlined in. */
__attribute__((always_inline)) static inline uint32_t find_largest(const void *compact,
                                                                   size_t count, unsigned width) {
    const uint16_t *narrow = compact;
    const uint32_t *wide = compact;
    uint16_t most_narrow = 0;
    uint32_t most_wide = 0;
    for (size_t i = 0; i < count && width == 2; i++)
        most_narrow = narrow[i] > most_narrow ? narrow[i] : most_narrow;
    for (size_t i = 0; i < count && width == 4; i++)
        most_wide = wide[i] > most_wide ? wide[i] : most_wide;
    return most_narrow | most_wide;
}

#ifdef __x86_64__
__attribute__((target("avx512bw"))) static uint32_t
find_largest_avx512(const void *compact, size_t count, unsigned width) {
    return find_largest(compact, count, width);
}

__attribute__((target("avx2"))) static uint32_t find_largest_avx2(const void *compact, size_t count,
                                                                  unsigned width) {
    return find_largest(compact, count, width);
}
#endif

uint32_t compact_largest(const void *compact, size_t count, unsigned width) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw"))
        return find_largest_avx512(compact, count, width);
    if (__builtin_cpu_supports("avx2"))
        return find_largest_avx2(compact, count, width);
#endif
    return find_largest(compact, count, width);
}

size_t compact_find_at_least(const void *compact, size_t count, unsigned width, uint64_t limit) {
    if (limit > (width == 2 ? UINT16_MAX : UINT32_MAX) ||
        compact_largest(compact, count, width) < limit)
        return count;
    size_t index = 0;
    while (index < count && compact_get(compact, width, index) < limit)
        index++;
    return index;
}

void compact_narrow(void *compact, size_t count, unsigned width, unsigned to) {
    enum { RUN = 1024 };
    for (size_t at = 0; at < count && to < width; at += RUN) {
        uint16_t run[RUN];
        const char *wide = (char *)compact + at * width;
        const size_t length = count - at < RUN ? count - at : RUN;
        for (size_t i = 0; i < length && to == 2; i++)
            run[i] = (uint16_t)((const uint32_t *)wide)[i];
        for (size_t i = 0; i < length && to == 1; i++)
            ((uint8_t *)run)[i] = (uint8_t)compact_get(wide, width, i);
        memcpy((char *)compact + at * to, run, length * to);
    }
}

void encoding_format(token_encoding encoding, const void *stored, size_t index, char text[24]) {
    const uint64_t value = encoding_load(stored, index, encoding.width, encoding.big_endian);
    const uint64_t sign = UINT64_C(1) << (8 * encoding.width - 1);
    if (encoding.is_signed && (value & sign))
        snprintf(text, 24, "-%" PRIu64, 2 * sign - value);
    else
        snprintf(text, 24, "%" PRIu64, value);
}
