#include "io/checks/width_check.h"

#include "base/arithmetic.h"

/* Fewer pairs, or fewer different values, could show any pattern by chance. */
enum { PAIRS_MIN = 8, VARIETY_MIN = 4, TEXT_BYTES_MIN = 32 };

/* The upper half of a 32-bit id is at most this, in vocabularies of up to 327,680. */
enum { UPPER_HALF_MAX = 4 };

/* Statistics of every second value of a sample. */
typedef struct halves {
    uint64_t largest, nonzero;
    uint64_t residues; /* a bit for each value modulo 64, as a cheap count of different ones */
} halves;

static halves halves_of(const unsigned char *bytes, size_t pairs, unsigned width, unsigned which) {
    halves found = {0};
    for (size_t i = 0; i < pairs; i++) {
        const uint64_t value = load_little_endian(bytes + (2 * i + which) * width, width);
        found.largest = max_u64(found.largest, value);
        found.nonzero += value != 0;
        found.residues |= UINT64_C(1) << value % 64;
    }
    return found;
}

static bool vary(halves values) {
    return __builtin_popcountll(values.residues) >= VARIETY_MIN;
}

/* If the true ids are wider, every second value is the upper half of one, and so 0 or nearly. */
static bool seems_wider(const unsigned char *bytes, size_t count, unsigned width) {
    const size_t pairs = count / width / 2;
    if (width == 8 || pairs < PAIRS_MIN)
        return false;
    const halves lower = halves_of(bytes, pairs, width, 0),
                 upper = halves_of(bytes, pairs, width, 1);
    return vary(lower) && (upper.largest == 0 || (width == 2 && upper.largest <= UPPER_HALF_MAX &&
                                                  lower.largest > UINT8_MAX));
}

/* If the true ids are narrower, each value is two of them. So both its halves have a similar range,
 * and it is past any vocabulary. */
static bool seems_narrower(const unsigned char *bytes, size_t count, unsigned width) {
    const size_t pairs = count / width;
    if (width < 4 || pairs < PAIRS_MIN)
        return false;
    const halves lower = halves_of(bytes, pairs, width / 2, 0),
                 upper = halves_of(bytes, pairs, width / 2, 1);
    return vary(upper) && upper.largest > UPPER_HALF_MAX && 2 * upper.nonzero > pairs &&
           2 * lower.largest < 3 * upper.largest && 2 * upper.largest < 3 * lower.largest;
}

/* Ids in 16 bits or more have control characters among their bytes, and text has none. */
static bool is_text(const unsigned char *bytes, size_t count) {
    size_t ascii = 0, spaces = 0;
    for (size_t i = 0; i < count; i++) {
        if (bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\r' && bytes[i] != '\t')
            return false;
        ascii += bytes[i] < 0x80;
        spaces += bytes[i] <= ' ';
    }
    return count >= TEXT_BYTES_MIN && 2 * ascii > count && spaces > 1 &&
           vary(halves_of(bytes, count / 2, 1, 1));
}

static riffle_status check_sample(const probed_file *file, const unsigned char *bytes, size_t count,
                                  token_encoding encoding, riffle_error *err) {
    const unsigned width = encoding.width;
    if (width > 1 && is_text(bytes, count))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "it holds text, not %s tokens; convert it with `python -m riffle.tokenize`",
                    encoding_name(encoding));
    if (file->bytes / width % 2 == 0 && seems_wider(bytes, count, width))
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "as %s, every second id is 0 or nearly, so its tokens are wider; set `dtype` to "
            "%s. If they are right, save them with np.save(), which records the type",
            encoding_name(encoding),
            encoding_name((token_encoding){(uint8_t)(2 * width), encoding.is_signed, false}));
    if (seems_narrower(bytes, count, width))
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "as %s, each id looks like two, so its tokens are narrower; set `dtype` to "
            "%s. If they are right, save them with np.save(), which records the type",
            encoding_name(encoding),
            encoding_name((token_encoding){(uint8_t)(width / 2), encoding.is_signed, false}));
    return RIFFLE_OK;
}

riffle_status width_check(const probed_file *file, token_encoding encoding, riffle_error *err) {
    TRY(check_sample(file, file->head, file->head_bytes, encoding, err));
    /* A file may begin with padding, which shows nothing. Then this checks its middle too. */
    unsigned char middle[sizeof file->head];
    if (file->bytes < 2 * sizeof middle || vary(halves_of(file->head, sizeof middle / 2, 1, 0)))
        return RIFFLE_OK;
    TRY(probed_file_read(file, middle, sizeof middle, file->bytes / 32 * 16, err));
    return check_sample(file, middle, sizeof middle, encoding, err);
}
