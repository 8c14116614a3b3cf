/* Makes the mask plane: a few flags for each token, from a file's loss mask, labels, attention mask
 * and position ids. The engine sees only these flags, whatever the file stores.
 *
 * These are pure functions, for any thread, on buffers that the caller owns. */
#ifndef IO_MASK_FLAGS_H
#define IO_MASK_FLAGS_H

#include "io/format.h"

/* The bits above the two flags hold the token's sequence id, from an attention mask. A sequence
 * also begins where that id changes. It all fits one byte. */
enum { FLAG_COUNTS = 1, FLAG_STARTS = 2, SEQUENCE_ID_SHIFT = 2, SEQUENCE_ID_PADDING = 63 };

static inline uint32_t flags_sequence_id(uint32_t flags) {
    return flags >> SEQUENCE_ID_SHIFT;
}

/* The value of an attention mask that gives these flags' sequence id. */
static inline uint32_t flags_attention(uint32_t flags) {
    return flags_sequence_id(flags) == SEQUENCE_ID_PADDING ? 0 : flags_sequence_id(flags) + 1;
}

/* Stored values, and the compact values of `width` bytes that they become or change. */
typedef struct conversion {
    token_encoding encoding;
    const void *stored;
    size_t count;
    void *compact;
    unsigned width;
} conversion;

/* flags_from_mask sets the flags, and returns false if a value is negative. The other two then add
 * to them. */
bool flags_from_mask(const conversion *values, bool is_inverted);
void flags_add_padding(const conversion *values);
void flags_add_starts(const conversion *values, bool are_flags);

/* The stored values that mean "no label", as encoding_load returns them. */
typedef struct masking_labels {
    uint64_t values[2];
    /* In a narrow unsigned type, -100 and -1 wrap around to valid ids, so those two values could be
     * either. */
    uint64_t ambiguous[2];
} masking_labels;

masking_labels masking_labels_of(token_encoding encoding, optional_integer ignore_label);

static inline bool label_masks(const masking_labels *self, uint64_t label) {
    return label == self->values[0] || label == self->values[1];
}

static inline bool label_is_ambiguous(const masking_labels *self, uint64_t label) {
    return label == self->ambiguous[0] || label == self->ambiguous[1];
}

/* Clears FLAG_COUNTS where a label masks, from number `from` on. It stops at a label that is
 * ambiguous or no id, and returns its index; otherwise it returns the count. */
size_t flags_add_labels(const conversion *values, const masking_labels *masking, size_t from);

/* As encoding_decode, but a label that masks becomes 0. */
size_t labels_decode(const conversion *values, const masking_labels *masking);

#endif
