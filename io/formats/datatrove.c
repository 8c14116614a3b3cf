/* datatrove's format. NAME.ds has the tokens, NAME.ds.index the u64 end of each document, and
 * NAME.ds.loss, if it exists, a byte of mask for each token. None has a header. NAME.ds.metadata is
 * text: "TOKENIZER|WIDTH", and the token count on the next line.
 *
 * All its arrays are flat, so it only probes, on any thread, and keeps nothing. */
#include "io/checks/width_check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool path_with(const char *path, const char *ending, char out[PATH_MAX]) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ".ds") == 0 &&
           snprintf(out, PATH_MAX, "%s.%s", path, ending) < PATH_MAX;
}

static bool side_path(const char *path, file_part part, char out[PATH_MAX]) {
    return path_with(path, part == PART_MASK ? "loss" : "index", out);
}

static bool has_side(const probed_file *file, const char *ending) {
    char path[PATH_MAX];
    return path_with(file->path, ending, path) && path_may_exist(path);
}

static bool recognises(const probed_file *file) {
    return has_side(file, "index") || has_side(file, "metadata") ||
           (file->options->dtype != DTYPE_UNSET && has_side(file, "loss"));
}

/* A number that the metadata does not give is 0. */
typedef struct metadata {
    uint64_t width, tokens;
} metadata;

static riffle_status read_metadata(const probed_file *file, metadata *out, file_details *details,
                                   riffle_error *err) {
    char path[PATH_MAX];
    *out = (metadata){0};
    if (!path_with(file->path, "metadata", path) || !path_may_exist(path))
        return RIFFLE_OK;
    probed_file side;
    TRY(format_read_head(path, &side, err));
    side.head[sizeof side.head - 1] = '\0';
    char *name = (char *)side.head;
    name += strspn(name, "\xef\xbb\xbf \r\n");
    char *end = name + strcspn(name, "\r\n");
    out->tokens = strtoull(end, NULL, 10);
    *end = '\0';
    char *bar = strrchr(name, '|');
    if (bar && (bar[1] == '2' || bar[1] == '4')) {
        out->width = (uint64_t)(bar[1] - '0');
        *bar = '\0';
    }
    if (!strstr(name, "Unknown Tokenizer")) /* what datatrove's merger writes if it has no name */
        snprintf(details->tokenizer, sizeof details->tokenizer, "%.255s", name);
    return RIFFLE_OK;
}

/* The last end is the token count, which tells the width. */
static riffle_status probe_index(const probed_file *index, file_layout *layout, riffle_error *err) {
    const uint64_t bytes = layout->stamp.bytes;
    layout->kind.bounds = BOUNDS_ENDS;
    layout->documents = index->bytes / 8;
    layout->kind.arrays[PART_INDEX].encoding.width = 8;
    if (layout->documents > 0)
        TRY(probed_file_read(index, &layout->tokens, 8, 8 * (layout->documents - 1), err));
    const int dtype = index->options->dtype;
    const token_encoding encoding =
        encoding_of_dtype(dtype != DTYPE_UNSET                   ? dtype
                          : bytes && bytes / 4 == layout->tokens ? DTYPE_UINT32
                                                                 : DTYPE_UINT16);
    layout->kind.arrays[PART_TOKENS].encoding = encoding;
    if (index->bytes % 8 != 0 || bytes % encoding.width != 0 ||
        bytes / encoding.width != layout->tokens)
        return cut_short_if(
            true, FAIL(err, RIFFLE_ERR_DATA,
                       "it disagrees with the .ds file: it ends at token %" PRIu64 ", and that has "
                       "%" PRIu64 " bytes; %scopy both again whole",
                       layout->tokens, bytes, dtype != DTYPE_UNSET ? "check `dtype`, or " : ""));
    return RIFFLE_OK;
}

static riffle_status probe_without_index(const probed_file *file, metadata known,
                                         file_layout *layout, riffle_error *err) {
    const int dtype = file->options->dtype;
    const uint64_t width = known.width    ? known.width
                           : known.tokens ? file->bytes / known.tokens
                                          : 0;
    const bool has_width = width == 2 || width == 4;
    if (dtype == DTYPE_UNSET && !has_width)
        return cut_short_if(
            true, FAIL(err, RIFFLE_ERR_SETTINGS,
                       "it has no index, and its metadata gives no width; put its .ds.index beside "
                       "it, or give `dtype`"));
    const token_encoding encoding = encoding_of_dtype(dtype != DTYPE_UNSET ? dtype
                                                      : width == 4         ? DTYPE_UINT32
                                                                           : DTYPE_UINT16);
    if (has_width && encoding.width != width)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its metadata says that a token has %" PRIu64 " bytes, which is not %s; leave "
                    "`dtype` out",
                    width, dtype_names[dtype]);
    layout->kind.arrays[PART_TOKENS].encoding = encoding;
    layout->tokens = file->bytes / encoding.width;
    TRY(format_check_size(file, layout, err));
    return width_check(file, encoding, err);
}

static riffle_status probe_mask(const probed_file *mask, file_layout *layout, riffle_error *err) {
    layout->kind.has_loss_mask = true;
    layout->kind.arrays[PART_MASK].encoding.width = 1;
    if (mask->bytes == layout->tokens)
        return RIFFLE_OK;
    return cut_short_if(mask->bytes < layout->tokens, FAIL(err, RIFFLE_ERR_DATA,
                                                           "it has %" PRIu64 " bytes for %" PRIu64
                                                           " tokens; copy it again, or set "
                                                           "`loss_mask` to false",
                                                           mask->bytes, layout->tokens));
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    metadata known;
    TRY(read_metadata(file, &known, details, err));
    TRY(has_side(file, "index") ? format_probe_side(file, PART_INDEX, layout, probe_index, err)
                                : probe_without_index(file, known, layout, err));
    const unsigned width = layout->kind.arrays[PART_TOKENS].encoding.width;
    if (known.tokens && (known.tokens != layout->tokens || (known.width && known.width != width)))
        return cut_short_if(
            known.tokens != layout->tokens,
            FAIL(err, RIFFLE_ERR_DATA,
                 "it has %" PRIu64 " tokens of %u bytes, but its metadata says %" PRIu64
                 " of %" PRIu64 "; copy its files again, whole and from the same run",
                 layout->tokens, width, known.tokens, known.width ? known.width : width));
    const read_options *options = file->options;
    if (!options_want(options, PART_MASK) || options->parts[PART_MASK].is_in_files ||
        !has_side(file, "loss"))
        return RIFFLE_OK;
    snprintf(details->parts[PART_MASK], sizeof *details->parts, "the .loss file");
    return format_probe_side(file, PART_MASK, layout, probe_mask, err);
}

const file_format datatrove_format = {
    .name = "datatrove", .recognises = recognises, .probe = probe, .side_path = side_path};
