#include "io/mask_flags.h"

#include "base/rows.h"

static uint64_t stored_at(const conversion *values, size_t i) {
    return encoding_load(values->stored, i, values->encoding.width, values->encoding.big_endian);
}

static void change_flags(const conversion *values, size_t i, uint32_t cleared, uint32_t set) {
    compact_set(values->compact, values->width, i,
                (compact_get(values->compact, values->width, i) & ~cleared) | set);
}

/* Returns the OR of all values. Inlined with constant widths, each loop vectorises. */
__attribute__((always_inline)) static inline uint64_t to_flags(conversion values, unsigned from,
                                                               bool is_inverted) {
    uint64_t seen = 0;
    for (size_t i = 0; i < values.count; i++) {
        const uint64_t value = encoding_load(values.stored, i, from, false);
        seen |= value;
        compact_set(values.compact, values.width, i, (value != 0) != is_inverted);
    }
    return seen;
}

bool flags_from_mask(const conversion *values, bool is_inverted) {
    const token_encoding encoding = values->encoding;
    const uint64_t seen = encoding.width == 1   ? to_flags(*values, 1, is_inverted)
                          : encoding.width == 4 ? to_flags(*values, 4, is_inverted)
                                                : to_flags(*values, encoding.width, is_inverted);
    const unsigned sign_bit = encoding.big_endian ? 7 : 8U * encoding.width - 1;
    return !encoding.is_signed || !(seen >> sign_bit & 1);
}

void flags_add_padding(const conversion *values) {
    for (size_t i = 0; i < values->count; i++) {
        const uint64_t value = stored_at(values, i);
        if (value == 0)
            change_flags(values, i, FLAG_COUNTS, SEQUENCE_ID_PADDING << SEQUENCE_ID_SHIFT);
        else if (value != 1)
            change_flags(values, i, 0,
                         (uint32_t)((value - 1) % SEQUENCE_ID_PADDING) << SEQUENCE_ID_SHIFT);
    }
}

void flags_add_starts(const conversion *values, bool are_flags) {
    for (size_t i = 0; i < values->count; i++)
        if ((stored_at(values, i) != 0) == are_flags)
            change_flags(values, i, 0, FLAG_STARTS);
}

masking_labels masking_labels_of(token_encoding encoding, optional_integer ignore_label) {
    const uint64_t all_bits = UINT64_MAX >> (64 - 8 * encoding.width);
    const uint64_t usual = (uint64_t)(int64_t)MASKED_LABEL & all_bits;
    const uint64_t never = UINT64_C(1) << 62; /* a value that no label has */
    masking_labels found = {{never, never}, {never, never}};
    if (encoding_can_mask(encoding))
        found.values[0] = found.values[1] = usual;
    if (ignore_label.given && (ignore_label.value < 0 || (uint64_t)ignore_label.value <= all_bits))
        found.values[1] = (uint64_t)ignore_label.value & all_bits;
    if (!ignore_label.given && !encoding_can_mask(encoding)) {
        found.ambiguous[0] = usual;
        found.ambiguous[1] = all_bits;
    }
    return found;
}

size_t flags_add_labels(const conversion *values, const masking_labels *masking, size_t from) {
    const uint64_t largest = encoding_largest_id(values->encoding);
    for (size_t i = from; i < values->count; i++) {
        const uint64_t label = stored_at(values, i);
        if (label_masks(masking, label))
            change_flags(values, i, FLAG_COUNTS, 0);
        else if (label > largest || label_is_ambiguous(masking, label))
            return i;
    }
    return values->count;
}

size_t labels_decode(const conversion *values, const masking_labels *masking) {
    const uint64_t largest = encoding_largest_id(values->encoding);
    const size_t valid = encoding_decode(values->encoding, values->stored, values->count,
                                         values->compact, values->width);
    for (size_t i = masking->values[1] <= largest ? 0 : valid; i < values->count; i++) {
        const uint64_t label = stored_at(values, i);
        if (label_masks(masking, label))
            compact_set(values->compact, values->width, i, 0);
        else if (label > largest)
            return i;
    }
    return values->count;
}
