#include "io/format_table.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "io/formats/foreign.h"
#include "io/names.h"

#include <string.h>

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

const file_format *format_of(const file_kind *kind) {
    return formats[kind->format];
}

static bool are_zeros(const unsigned char *bytes, size_t count) {
    return bytes && bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* Whether a file that no format has recognised may be HDF5 behind a user block. Looking costs up to
 * 30 reads. So it is spared a file that is named like bare tokens and will be read as such, unless
 * its start ends in zeros, as a padded user block does. */
static bool may_have_user_block(const probed_file *file) {
    static const char *const endings[] = {".bin", ".npy",    ".ds",  ".dat", ".raw",
                                          ".tok", ".tokens", ".u16", ".u32"};
    enum { LOOKED_AT = 512 };
    if (!headerless_format.recognises(file) ||
        are_zeros(stamp_blocks_find(&file->blocks, STAMP_BLOCK_BYTES - LOOKED_AT, LOOKED_AT),
                  LOOKED_AT))
        return true;
    for (size_t i = 0; i < LENGTH_OF(endings); i++)
        if (name_ends_with(file->path, endings[i]))
            return false;
    return true;
}

static riffle_status identify(const probed_file *file, file_kind *kind, riffle_error *err) {
    for (; format_of(kind) != &headerless_format; kind->format++)
        if (format_of(kind)->recognises(file))
            return RIFFLE_OK;
    if (may_have_user_block(file) && hdf5_has_large_user_block(file)) {
        while (format_of(kind) != &hdf5_format)
            kind->format--;
        return RIFFLE_OK;
    }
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

static riffle_status probe_once(probed_file *file, file_layout *layout, file_details *details,
                                riffle_error *err) {
    memset(layout, 0, sizeof *layout);
    *details = (file_details){.native_version = -1,
                              .eos = -1,
                              .vocab_size = -1,
                              .checksum_block_tokens = -1,
                              .chunk_tokens = -1};
    riffle_status status = probed_file_open(file, &layout->stamp, err);
    if (status == RIFFLE_OK)
        status = identify(file, &layout->kind, err);
    file->format = format_of(&layout->kind);
    if (status == RIFFLE_OK)
        status = file->format->probe(file, layout, details, err);
    if (status != RIFFLE_OK)
        probed_file_close(file);
    layout->kind.encoding = layout->kind.arrays[PART_TOKENS].encoding;
    layout->kind.storage = layout->kind.arrays[PART_TOKENS].storage;
    return status;
}

static _Atomic uint64_t probes;

uint64_t format_probe_count(void) {
    return probes;
}

riffle_status format_probe_open(const char *path, const read_options *options, probed_file *file,
                                file_layout *layout, file_details *details, riffle_error *err) {
    const uint64_t before = file_retry_count();
    riffle_status status;
    int tries = 0;
    probes++;
    do {
        *file = (probed_file){.path = path, .options = options};
        status = probe_once(file, layout, details, err);
    } while (status != RIFFLE_OK && file_should_retry(++tries));
    layout->retries = (uint8_t)min_u64(file_retry_count() - before, UINT8_MAX);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

riffle_status format_probe(const char *path, const read_options *options, file_layout *layout,
                           file_details *details, riffle_error *err) {
    probed_file file;
    const riffle_status status = format_probe_open(path, options, &file, layout, details, err);
    probed_file_close(&file);
    return status;
}

riffle_status format_refuse_foreign(const char *path, riffle_error *err) {
    probed_file file = {.path = path};
    const bool is_foreign = probed_file_open(&file, &(file_stamp){0}, err) == RIFFLE_OK &&
                            foreign_refuse(&file, err) == RIFFLE_ERR_DATA;
    probed_file_close(&file);
    if (is_foreign)
        error_prepend(err, "%s: ", path);
    return is_foreign ? RIFFLE_ERR_DATA : RIFFLE_OK;
}

static riffle_status look_for_text(probed_file *file, bool *is_text, riffle_error *err) {
    file_layout layout = {0};
    char head[16 * KIB];
    TRY(probed_file_open(file, &layout.stamp, err));
    const size_t length = min_u64(sizeof head, file->bytes);
    TRY(probed_file_read(file, head, length, 0, err));
    *is_text = false;
    if (memchr(head, '\0', length))
        return RIFFLE_OK;
    /* identify returns RIFFLE_ERR_SETTINGS only for a file of no known format. */
    const riffle_status status = identify(file, &layout.kind, err);
    *is_text = status == RIFFLE_ERR_SETTINGS || (status != RIFFLE_OK && file->bytes == 0);
    return status == RIFFLE_ERR_IO ? status : RIFFLE_OK;
}

bool format_sees_text(const char *path) {
    bool is_text = false;
    for (int tries = 1;; tries++) {
        probed_file file = {.path = path, .options = &(read_options){.dtype = DTYPE_UNSET}};
        riffle_error err;
        const riffle_status status = look_for_text(&file, &is_text, &err);
        probed_file_close(&file);
        if (status == RIFFLE_OK || !file_should_retry(tries))
            return is_text;
    }
}
