#include "io/formats/megatron.h"

#include "base/arithmetic.h"
#include "io/metadata.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool side_path(const char *path, file_part part, char out[PATH_MAX]) {
    (void)part;
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".bin") == 0 &&
           snprintf(out, PATH_MAX, "%.*s.%s", (int)(dot - path), path,
                    dot[1] == 'B' ? "IDX" : "idx") < PATH_MAX;
}

bool megatron_is_index(const char *path) {
    char head[MEGATRON_MAGIC_BYTES];
    const int fd = metadata_open(path);
    /* A file that cannot be read counts as an index, so that the probe reports its error. */
    if (fd < 0)
        return errno != ENOENT;
    const ssize_t got = pread(fd, head, sizeof head, 0);
    close(fd);
    return got < 0 || (got == sizeof head && memcmp(head, MEGATRON_MAGIC, sizeof head) == 0);
}

/* If `dtype` is set and the .idx file is not Megatron's, the .bin file is read as headerless. */
static bool recognises(const probed_file *file) {
    char index[PATH_MAX];
    return side_path(file->path, PART_INDEX, index) && path_may_exist(index) &&
           (file->options->dtype == DTYPE_UNSET || megatron_is_index(index));
}

static riffle_status parse_type(unsigned code, token_encoding *out, riffle_error *err) {
    static const token_encoding types[] = {
        [1] = {1, false, false}, [2] = {1, true, false}, [3] = {2, true, false},
        [4] = {4, true, false},  [5] = {8, true, false}, [8] = {2, false, false}};
    if (code >= LENGTH_OF(types) || types[code].width == 0)
        return FAIL(err, RIFFLE_ERR_DATA, "it gives the type code %u, which is %s; write it again",
                    code, code == 6 || code == 7 ? "for floating-point numbers" : "unknown");
    *out = types[code];
    return RIFFLE_OK;
}

static riffle_status parse_header(const probed_file *index, file_layout *layout,
                                  riffle_error *err) {
    if (index->bytes < MEGATRON_HEADER_BYTES ||
        memcmp(index->head, MEGATRON_MAGIC, MEGATRON_MAGIC_BYTES) != 0 ||
        load_little_endian(index->head + 9, 8) != 1)
        return cut_short_if(
            index->bytes < MEGATRON_HEADER_BYTES,
            FAIL(err, RIFFLE_ERR_DATA,
                 "it is no Megatron index of version 1; write it again, or give `dtype` to read "
                 "the tokens without it"));
    TRY(parse_type(index->head[17], &layout->kind.arrays[PART_TOKENS].encoding, err));
    const uint64_t sequences = load_little_endian(index->head + 18, 8),
                   entries = load_little_endian(index->head + 26, 8);
    const uint128 bytes = MEGATRON_HEADER_BYTES + (uint128)12 * sequences + (uint128)8 * entries;
    /* A multimodal index has a byte more for each sequence. */
    if (index->bytes != bytes && index->bytes != bytes + sequences)
        return cut_short_if(index->bytes < bytes + sequences,
                            FAIL(err, RIFFLE_ERR_DATA,
                                 "it has %" PRIu64 " bytes, but its header means %" PRIu64
                                 "; copy it again whole",
                                 index->bytes, saturate(bytes)));
    const token_encoding int64 = {.width = 8, .is_signed = true};
    layout->sequences = sequences;
    layout->documents = entries - (entries > 0);
    layout->kind.bounds = BOUNDS_SEQUENCES;
    layout->kind.arrays[PART_SEQUENCES].encoding = layout->kind.arrays[PART_INDEX].encoding = int64;
    layout->offsets[PART_SEQUENCES] = MEGATRON_HEADER_BYTES + 4 * sequences;
    layout->offsets[PART_INDEX] = MEGATRON_HEADER_BYTES + 12 * sequences;
    return RIFFLE_OK;
}

riffle_status megatron_check_sequences(const probed_file *index, const file_layout *layout,
                                       uint64_t first, uint64_t count, riffle_error *err) {
    enum { AT_ONCE = 2048 };
    const unsigned width = layout->kind.arrays[PART_TOKENS].encoding.width;
    for (uint64_t at = first; at < first + count; at += AT_ONCE) {
        const size_t taken = min_u64(AT_ONCE, first + count - at);
        const bool has_next = at + taken < layout->sequences;
        int32_t lengths[AT_ONCE];
        uint64_t starts[AT_ONCE + 1];
        starts[taken] = layout->stamp.bytes;
        TRY(probed_file_read(index, lengths, 4 * taken, MEGATRON_HEADER_BYTES + 4 * at, err));
        TRY(probed_file_read(index, starts, 8 * (taken + has_next),
                             layout->offsets[PART_SEQUENCES] + 8 * at, err));
        for (size_t i = 0; i < taken; i++)
            if (lengths[i] < 0 || starts[i] + (uint64_t)lengths[i] * width != starts[i + 1] ||
                (at + i == 0 && starts[i] != 0))
                return cut_short_if(
                    at + i + 1 == layout->sequences &&
                        starts[i] + (uint64_t)lengths[i] * width > starts[i + 1],
                    FAIL(err, RIFFLE_ERR_DATA,
                         "it disagrees with the .bin file: sequence %" PRIu64 " has %" PRId32
                         " tokens from byte %" PRIu64 ", but %s at byte %" PRIu64
                         "; copy both again, whole and from the same run",
                         at + i, lengths[i], starts[i],
                         at + i + 1 < layout->sequences ? "the next begins" : "that file ends",
                         starts[i + 1]));
    }
    return RIFFLE_OK;
}

/* Checks only the first and last entries, so that opening stays quick. `riffle verify` checks the
 * rest. */
static riffle_status check_ends(const probed_file *index, file_layout *layout, riffle_error *err) {
    if (layout->sequences == 0 && layout->stamp.bytes > 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "it disagrees with the .bin file: it lists no tokens; write both again");
    if (layout->sequences == 0)
        return RIFFLE_OK;
    TRY(megatron_check_sequences(index, layout, layout->sequences - 1, 1, err));
    TRY(megatron_check_sequences(index, layout, 0, 1, err));
    if (layout->documents == 0) { /* no document was ever ended, as when GPT-NeoX merges pairs */
        layout->kind.bounds = BOUNDS_EACH_SEQUENCE;
        layout->documents = layout->sequences;
        return RIFFLE_OK;
    }
    const uint64_t offset = layout->offsets[PART_INDEX];
    uint64_t first, last;
    TRY(probed_file_read(index, &first, 8, offset, err));
    TRY(probed_file_read(index, &last, 8, offset + 8 * layout->documents, err));
    if (first != 0 || last != layout->sequences)
        layout->kind.bounds = BOUNDS_BROKEN;
    return RIFFLE_OK;
}

static riffle_status probe_index(const probed_file *index, file_layout *layout, riffle_error *err) {
    TRY(parse_header(index, layout, err));
    const token_encoding encoding = layout->kind.arrays[PART_TOKENS].encoding;
    const int dtype = index->options->dtype;
    if (dtype != DTYPE_UNSET && encoding_of_dtype(dtype).width != encoding.width)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it says %s, not %s; leave `dtype` out",
                    encoding_name(encoding), dtype_names[dtype]);
    layout->tokens = layout->stamp.bytes / encoding.width;
    return check_ends(index, layout, err);
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    (void)details;
    return format_probe_side(file, PART_INDEX, layout, probe_index, err);
}

const file_format megatron_format = {
    .name = "megatron", .recognises = recognises, .probe = probe, .side_path = side_path};
