/* How a file stores an integer, and the conversion from that to compact tokens, which are uint16 or
 * uint32 in this machine's byte order. These are pure functions, for any thread. */
#ifndef IO_ENCODING_H
#define IO_ENCODING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The largest id, chosen so that every id fits an int32 output. */
#define TOKEN_ID_MAX ((uint32_t)INT32_MAX)

typedef struct token_encoding {
    uint8_t width; /* in bytes: 1, 2, 4 or 8 */
    bool is_signed, big_endian;
} token_encoding;

/* The values of `dtype`, ending in NULL. All are little-endian. */
extern const char *const dtype_names[];
enum { DTYPE_UNSET = -1, DTYPE_UINT8 = 0, DTYPE_UINT16 = 1, DTYPE_UINT32 = 2 };

token_encoding encoding_of_dtype(int dtype);
const char *encoding_name(token_encoding encoding);

/* Whether stored tokens are already compact ones of `width` bytes. */
bool encoding_is_compact(token_encoding encoding, unsigned width);

/* Converts `count` tokens to compact ones of `width` bytes, which is 4 for any wider encoding.
 * `stored` is aligned for its type, and may equal `compact` if the encoding is compact.
 * Returns the index of the first that is not an id from 0 to TOKEN_ID_MAX, or `count`. */
size_t encoding_decode(token_encoding encoding, const void *stored, size_t count, void *compact,
                       unsigned width);

/* Value number `i`, without its sign. `swap` is for the other byte order. */
static inline uint64_t encoding_load(const void *stored, size_t i, unsigned width, bool swap) {
    switch (width) {
    case 1:
        return ((const uint8_t *)stored)[i];
    case 2:
        return swap ? __builtin_bswap16(((const uint16_t *)stored)[i])
                    : ((const uint16_t *)stored)[i];
    case 4:
        return swap ? __builtin_bswap32(((const uint32_t *)stored)[i])
                    : ((const uint32_t *)stored)[i];
    default:
        return swap ? __builtin_bswap64(((const uint64_t *)stored)[i])
                    : ((const uint64_t *)stored)[i];
    }
}

/* The largest valid id of a type. A negative value has its top bit set, so when it is read as
 * unsigned, it is larger than this. */
static inline uint64_t encoding_largest_id(token_encoding encoding) {
    return encoding.width >= 4 ? TOKEN_ID_MAX
                               : (1U << (8 * encoding.width - encoding.is_signed)) - 1;
}

/* Whether labels of this type can be -100. In a wide unsigned type, -100 wraps around to a value
 * that is no id. */
static inline bool encoding_can_mask(token_encoding encoding) {
    return encoding.is_signed || encoding.width >= 4;
}

/* A field of a header, of up to 8 bytes at any address. */
static inline uint64_t load_little_endian(const void *bytes, size_t count) {
    uint64_t value = 0;
    memcpy(&value, bytes, count);
    return value;
}

/* Converts stored values to 64 bits, and extends their sign. */
void encoding_widen(token_encoding encoding, const void *stored, size_t count, uint64_t *values);

/* The largest of `count` compact tokens, or 0 if there are none. */
uint32_t compact_largest(const void *compact, size_t count, unsigned width);

/* The index of the first compact token that is `limit` or more, or `count`. */
size_t compact_find_at_least(const void *compact, size_t count, unsigned width, uint64_t limit);

/* Narrows values from `width` to `to` bytes, in place. They must fit. */
void compact_narrow(void *compact, size_t count, unsigned width, unsigned to);

static inline uint32_t compact_get(const void *compact, unsigned width, size_t i) {
    return width == 2 ? ((const uint16_t *)compact)[i] : ((const uint32_t *)compact)[i];
}

static inline void compact_set(void *compact, unsigned width, size_t i, uint32_t value) {
    if (width == 2)
        ((uint16_t *)compact)[i] = (uint16_t)value;
    else
        ((uint32_t *)compact)[i] = value;
}

/* The stored value as text, for a message. */
void encoding_format(token_encoding encoding, const void *stored, size_t index, char text[24]);

#endif
