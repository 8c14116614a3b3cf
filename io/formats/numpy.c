/* NumPy's .npy format. The header is a Python literal, such as
 *     {'descr': '<u2', 'fortran_order': False, 'shape': (3, 4), }
 *
 * The array is flat, so it only probes, on any thread, and keeps nothing. */
#include "base/arithmetic.h"
#include "io/format.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

static bool recognises(const probed_file *file) {
    return memcmp(file->head, MAGIC, strlen(MAGIC)) == 0;
}

/* Where a key's value begins; empty if there is none. */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static riffle_status parse_type(const char *type, bool is_mask, token_encoding *out,
                                riffle_error *err) {
    /* A mask may also be boolean or floating-point. Only zero matters, and in each of these types
     * it is all zero bits. */
    const char *kinds = is_mask ? "iubf" : "iu";
    if (type[0] && strchr("<>|=", type[0]) && type[1] && strchr(kinds, type[1]) && type[2] &&
        strchr("1248", type[2]) && !isdigit((unsigned char)type[3])) {
        *out = (token_encoding){.width = (uint8_t)(type[2] - '0'),
                                .is_signed = type[1] == 'i',
                                .big_endian = type[0] == '>' && type[2] != '1'};
        return RIFFLE_OK;
    }
    return FAIL(err, RIFFLE_ERR_DATA, "this NumPy file holds %s; save an array of integers",
                type[0] && type[1] == 'f'   ? "floating-point numbers"
                : type[0] && type[1] == 'O' ? "pickled objects"
                                            : "no integers");
}

/* Returns the number of dimensions, or -1. Keeps the first two lengths. */
static int parse_shape(const char *text, uint64_t lengths[2]) {
    if (*text++ != '(')
        return -1;
    for (int count = 0;; count++) {
        text += strspn(text, ", L"); /* Python 2 wrote 3L */
        if (!isdigit((unsigned char)*text))
            return *text == ')' ? count : -1;
        char *end;
        const uint64_t length = strtoull(text, &end, 10);
        if (count < 2)
            lengths[count] = length;
        text = end;
    }
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    (void)details;
    const unsigned version = file->head[6], start = version == 1 ? 10 : 12;
    const uint64_t length = load_little_endian(file->head + 8, start - 8);
    char header[sizeof file->head] = "";
    memcpy(header, file->head + start, min_u64(length, sizeof file->head - start));
    uint64_t lengths[2] = {0, 1};
    const int dimensions = parse_shape(value_of(header, "shape"), lengths);
    if (version < 1 || version > 3 || dimensions < 0)
        return cut_short_if(
            file->bytes < start + length,
            FAIL(err, RIFFLE_ERR_DATA, "its NumPy header is damaged; save it again"));
    stored_array *array = &layout->kind.arrays[PART_TOKENS];
    TRY(parse_type(value_of(header, "descr"), part_is_mask(file->options->holds), &array->encoding,
                   err));
    if (dimensions < 1 || dimensions > 2)
        return FAIL(err, RIFFLE_ERR_DATA, "this NumPy array has %d dimensions; save it with 1 or 2",
                    dimensions);
    if (*value_of(header, "fortran_order") != 'F' && lengths[0] > 1 && lengths[1] > 1)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "this NumPy array is in Fortran order; save np.ascontiguousarray() of it");
    layout->offsets[PART_TOKENS] = start + length;
    layout->tokens = saturate((uint128)lengths[0] * lengths[1]);
    if (dimensions == 2) {
        layout->kind.bounds = BOUNDS_ROWS;
        layout->documents = lengths[0];
        layout->kind.row_tokens = lengths[1];
    }
    return format_check_size(file, layout, err);
}

const file_format numpy_format = {.name = "npy", .recognises = recognises, .probe = probe};
