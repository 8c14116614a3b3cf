/* Files that are nothing but tokens. With no magic number, only `dtype` makes a file one. */
#include "io/reader.h"

#include <inttypes.h>

static bool recognises(int fd, uint64_t file_bytes, const read_options *options) {
    (void)fd, (void)file_bytes;
    return options->dtype != DTYPE_UNSET;
}

static riffle_status probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err) {
    (void)path, (void)details;
    layout->encoding = encoding_of_dtype(options->dtype);
    if (layout->file_bytes % layout->encoding.width != 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%" PRIu64 " bytes are not a whole number of %s tokens; check `dtype`, and "
                    "that the file is complete",
                    layout->file_bytes, dtype_names[options->dtype]);
    layout->tokens = layout->file_bytes / layout->encoding.width;
    layout->storage = STORAGE_FLAT;
    return RIFFLE_OK;
}

const token_reader headerless_reader = {
    .name = "headerless", .recognises = recognises, .probe = probe};
