#include "io/format_table.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/formats/foreign.h"

#include <string.h>
#include <unistd.h>

static bool recognises_nothing(const probed_file *file) {
    (void)file;
    return false;
}

static riffle_status read_nothing(open_file *file, file_part part, const token_range *ranges,
                                  size_t count, riffle_error *err) {
    (void)file, (void)part, (void)ranges, (void)count;
    return FAIL(err, RIFFLE_ERR_USAGE, "%s", READER_NOT_REGISTERED);
}

static const file_format none_registered = {
    .name = "registered", .recognises = recognises_nothing, .read = read_nothing};

/* They are asked in this order. The last needs no magic number. */
static const file_format *_Atomic formats[] = {
    &none_registered, &hdf5_format,      &numpy_format,     &llmc_format,
    &megatron_format, &datatrove_format, &headerless_format};

void format_set_registered(const file_format *format) {
    formats[0] = format;
}

const file_format *format_of(const file_layout *layout) {
    return formats[layout->format];
}

static riffle_status identify(const probed_file *file, file_layout *layout, riffle_error *err) {
    for (; format_of(layout) != &headerless_format; layout->format++)
        if (format_of(layout)->recognises(file))
            return RIFFLE_OK;
    TRY(foreign_refuse(file, err));
    if (headerless_format.recognises(file))
        return RIFFLE_OK;
    if (file->bytes == 0)
        return cut_short_if(true, FAIL(err, RIFFLE_ERR_DATA, "the file is empty; write it again"));
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "not an HDF5 file, and with no other known header and no index beside it; if it "
                "holds bare tokens, give their type with `dtype` (such as uint16, or uint8 for "
                "plain bytes)");
}

static riffle_status probe_once(const char *path, const read_options *options, file_layout *layout,
                                file_details *details, riffle_error *err) {
    memset(layout, 0, sizeof *layout);
    *details = (file_details){.native_version = -1,
                              .eos = -1,
                              .vocab_size = -1,
                              .checksum_block_tokens = -1,
                              .chunk_tokens = -1};
    probed_file file = {.path = path, .options = options};
    riffle_status status = probed_file_open(&file, &layout->stamp, err);
    if (status == RIFFLE_OK)
        status = identify(&file, layout, err);
    file.format = format_of(layout);
    if (status == RIFFLE_OK)
        status = file.format->probe(&file, layout, details, err);
    if (file.fd >= 0)
        close(file.fd);
    layout->encoding = layout->arrays[PART_TOKENS].encoding;
    layout->storage = layout->arrays[PART_TOKENS].storage;
    return status;
}

static _Atomic uint64_t probes;

uint64_t format_probe_count(void) {
    return probes;
}

riffle_status format_probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err) {
    const uint64_t before = file_retry_count();
    riffle_status status;
    int tries = 0;
    probes++;
    do
        status = probe_once(path, options, layout, details, err);
    while (status != RIFFLE_OK && file_should_retry(++tries));
    layout->retries = (uint8_t)min_u64(file_retry_count() - before, UINT8_MAX);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

riffle_status format_refuse_foreign(const char *path, riffle_error *err) {
    probed_file file = {.path = path};
    const bool is_foreign = probed_file_open(&file, &(file_stamp){0}, err) == RIFFLE_OK &&
                            foreign_refuse(&file, err) == RIFFLE_ERR_DATA;
    if (file.fd >= 0)
        close(file.fd);
    if (is_foreign)
        error_prepend(err, "%s: ", path);
    return is_foreign ? RIFFLE_ERR_DATA : RIFFLE_OK;
}

static riffle_status look_for_text(probed_file *file, bool *is_text, riffle_error *err) {
    file_layout layout = {0};
    char head[16 * KIB];
    TRY(probed_file_open(file, &layout.stamp, err));
    const size_t length = min_u64(sizeof head, file->bytes);
    TRY(file_read_at(file->fd, NULL, head, length, 0, err));
    *is_text = false;
    if (memchr(head, '\0', length))
        return RIFFLE_OK;
    /* identify returns RIFFLE_ERR_SETTINGS only for a file of no known format. */
    const riffle_status status = identify(file, &layout, err);
    *is_text = status == RIFFLE_ERR_SETTINGS || (status != RIFFLE_OK && file->bytes == 0);
    return status == RIFFLE_ERR_IO ? status : RIFFLE_OK;
}

bool format_sees_text(const char *path) {
    bool is_text = false;
    for (int tries = 1;; tries++) {
        probed_file file = {.path = path, .options = &(read_options){.dtype = DTYPE_UNSET}};
        riffle_error err;
        const riffle_status status = look_for_text(&file, &is_text, &err);
        if (file.fd >= 0)
            close(file.fd);
        if (status == RIFFLE_OK || !file_should_retry(tries))
            return is_text;
    }
}
