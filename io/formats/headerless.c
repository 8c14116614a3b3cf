/* The format of files that are nothing but tokens. They have no magic number, so a file is taken
 * for one only if `dtype` is set. A NAME.csv.gz beside it may have its documents' bounds.
 *
 * Any thread may call it. The pool that opened such a list owns the bounds that were loaded from
 * it. */
#include "base/arithmetic.h"
#include "io/checks/width_check.h"
#include "io/formats/csv_bounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A longer list of bounds is read only if the packing needs them, so that opening stays quick. */
#define SHORT_LIST_BYTES (16 * KIB)

static bool recognises(const probed_file *file) {
    return file->options->dtype != DTYPE_UNSET || file->options->holds != PART_TOKENS;
}

static bool side_path(const char *path, file_part part, char out[PATH_MAX]) {
    (void)part;
    const char *dot = strrchr(basename(path), '.');
    const int stem = dot ? (int)(dot - path) : (int)strlen(path);
    return snprintf(out, PATH_MAX, "%.*s.csv.gz", stem, path) < PATH_MAX;
}

static riffle_status probe_bounds(const probed_file *list, file_layout *layout, riffle_error *err) {
    const bool is_needed = list->options->needs_bounds;
    if (!is_needed && list->bytes > SHORT_LIST_BYTES)
        return RIFFLE_OK;
    csv_bounds found;
    const riffle_status status = csv_bounds_read(list->fd, list->bytes, NULL, 0, &found, err);
    /* A table that does not even begin with bounds is of some other kind. */
    if (status != RIFFLE_OK)
        return status == RIFFLE_ERR_DATA && (!is_needed || found.is_of_other_kind) ? RIFFLE_OK
                                                                                   : status;
    if (found.tokens != layout->tokens)
        return cut_short_if(found.tokens > layout->tokens,
                            FAIL(err, RIFFLE_ERR_DATA,
                                 "it ends at token %" PRIu64 ", but the token file has %" PRIu64
                                 " of type %s; "
                                 "check `dtype`, and that both files are whole",
                                 found.tokens, layout->tokens,
                                 encoding_name(layout->kind.arrays[PART_TOKENS].encoding)));
    layout->kind.bounds = BOUNDS_ENDS;
    layout->documents = found.documents;
    layout->kind.arrays[PART_INDEX] = (stored_array){.encoding.width = 8, .storage = STORAGE_OTHER};
    return RIFFLE_OK;
}

static riffle_status probe(const probed_file *file, file_layout *layout, file_details *details,
                           riffle_error *err) {
    (void)details;
    /* A companion is counted in bytes for now. probe.c finds its width from the number of tokens
     * that it belongs to. */
    const bool is_companion = file->options->holds != PART_TOKENS;
    const token_encoding encoding =
        encoding_of_dtype(is_companion ? DTYPE_UINT8 : file->options->dtype);
    if (file->bytes % encoding.width != 0)
        return cut_short_if(
            true, FAIL(err, RIFFLE_ERR_DATA,
                       "%" PRIu64 " bytes are not a whole number of %s tokens; check `dtype`, and "
                       "that the file is complete",
                       file->bytes, encoding_name(encoding)));
    layout->tokens = file->bytes / encoding.width;
    layout->kind.arrays[PART_TOKENS].encoding = encoding;
    if (is_companion)
        return RIFFLE_OK;
    TRY(width_check(file, encoding, err));
    char list[PATH_MAX];
    if (!side_path(file->path, PART_INDEX, list) || !path_may_exist(list))
        return RIFFLE_OK;
    return format_probe_side(file, PART_INDEX, layout, probe_bounds, err);
}

static riffle_status load_ends(open_file *list, uint64_t *ends, riffle_error *err) {
    const file_layout *layout = list->layout;
    csv_bounds found;
    TRY(csv_bounds_read(list->fd, layout->index_stamp.bytes, ends, layout->documents, &found, err));
    return found.documents == layout->documents ? RIFFLE_OK : format_refuse_changed(err);
}

/* The tokens are flat, so this is only ever asked for the bounds. */
static riffle_status read_ends(open_file *list, file_part part, const token_range *ranges,
                               size_t count, riffle_error *err) {
    (void)part;
    return format_read_index(list, load_ends, ranges, count, err);
}

const file_format headerless_format = {.name = "headerless",
                                       .recognises = recognises,
                                       .probe = probe,
                                       .side_path = side_path,
                                       .read = read_ends};
