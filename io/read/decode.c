#include "io/read/decode.h"

#include "base/arithmetic.h"
#include "io/checks/label_check.h"
#include "io/mask_flags.h"

#include <inttypes.h>

int decode_uses(const file_kind *kind, token_plane plane, value_use uses[PLANE_USES_MAX]) {
    assert(plane != PLANE_LABELS || kind->has_labels);
    if (plane != PLANE_MASK) {
        uses[0] = plane == PLANE_TOKENS ? USE_TOKENS : USE_LABELS;
        return 1;
    }
    int count = 0;
    uses[count++] = kind_has(kind, PART_MASK) ? USE_MASK : USE_ONES;
    if (kind->labels_can_mask)
        uses[count++] = USE_LABELS_AS_MASK;
    if (kind_has(kind, PART_PADDING))
        uses[count++] = USE_PADDING;
    if (kind_has(kind, PART_POSITIONS))
        uses[count++] = USE_POSITIONS;
    return count;
}

static riffle_status refuse_id(const token_file *file, file_part part, const token_range *values,
                               size_t bad, uint64_t vocabulary, riffle_error *err) {
    char value[24];
    encoding_format(file->kind->arrays[part].encoding, values->stored, bad, value);
    error_set(err, RIFFLE_ERR_DATA, "%s: %s %" PRIu64 " is %s, but ", file->path,
              part == PART_TOKENS ? "token" : "label", values->first + bad, value);
    if (vocabulary == 0)
        error_append(err,
                     "ids run from 0 to %" PRIu32 "; check the file's type and how it was written",
                     TOKEN_ID_MAX);
    else if (vocabulary == file->kind->tokenizer.vocab_size)
        error_append(err,
                     "the vocabulary size is %" PRIu64 ", as the file itself records; it is "
                     "damaged, or its vocab_size attribute is wrong",
                     vocabulary);
    else
        error_append(err,
                     "the vocabulary size is %" PRIu64 "; check `vocab_size` and the file's type",
                     vocabulary);
    if (part == PART_LABELS && vocabulary == 0)
        error_append(err, ". If such a label means none, set `ignore_label` to %s", value);
    return RIFFLE_ERR_DATA;
}

/* 0 if neither the settings nor the file give one. */
static uint64_t vocabulary_of(const read_options *options, const token_file *file) {
    const uint64_t given = options->vocab_size, recorded = file->kind->tokenizer.vocab_size;
    return given && recorded ? min_u64(given, recorded) : given + recorded;
}

uint64_t decode_id_limit(const corpus *corpus, const token_file *file) {
    const uint64_t vocabulary = vocabulary_of(corpus_options(corpus, file), file);
    const uint64_t by_type = encoding_largest_id(file->kind->encoding) + 1;
    return vocabulary ? min_u64(vocabulary, by_type) : by_type;
}

static riffle_status make_ids(const read_options *options, const token_file *file, file_part part,
                              const token_range *values, const conversion *ids, riffle_error *err) {
    size_t valid;
    if (part == PART_TOKENS) {
        valid = encoding_decode(ids->encoding, ids->stored, ids->count, ids->compact, ids->width);
    } else {
        const masking_labels masking = masking_labels_of(ids->encoding, options->ignore_label);
        valid = labels_decode(ids, &masking);
    }
    const uint64_t vocabulary = vocabulary_of(options, file);
    const size_t bad =
        vocabulary ? compact_find_at_least(ids->compact, valid, ids->width, vocabulary) : valid;
    return bad == ids->count
               ? RIFFLE_OK
               : refuse_id(file, part, values, bad, bad < valid ? vocabulary : 0, err);
}

static riffle_status mask_by_labels(const corpus *corpus, corpus_reader *reader,
                                    const token_file *file, uint64_t first,
                                    const conversion *labels, riffle_error *err) {
    const masking_labels masking =
        masking_labels_of(labels->encoding, corpus_options(corpus, file)->ignore_label);
    for (size_t at = 0; (at = flags_add_labels(labels, &masking, at)) < labels->count; at++)
        TRY(label_check_one(corpus, reader, (size_t)(file - corpus->files.items), first + at, err));
    return RIFFLE_OK;
}

riffle_status decode_values(const corpus *corpus, corpus_reader *reader, const token_file *file,
                            value_use use, const token_range *values, void *compact,
                            riffle_error *err) {
    const read_options *options = corpus_options(corpus, file);
    const conversion made = {file->kind->arrays[decode_part(use)].encoding, values->stored,
                             values->count, compact, corpus->width};
    switch (use) {
    case USE_ONES:
        for (size_t i = 0; i < values->count; i++)
            compact_set(compact, corpus->width, i, FLAG_COUNTS);
        return RIFFLE_OK;
    case USE_MASK:
        if (flags_from_mask(&made, options->inverts_mask))
            return RIFFLE_OK;
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: its mask has a negative value among tokens %" PRIu64 " to %" PRIu64
                    "; write it as 0 and 1, or if it holds labels, name it with `labels_dataset`",
                    file->path, values->first, values->first + values->count - 1);
    case USE_LABELS_AS_MASK:
        return mask_by_labels(corpus, reader, file, values->first, &made, err);
    case USE_PADDING:
        flags_add_padding(&made);
        return RIFFLE_OK;
    case USE_POSITIONS:
        flags_add_starts(&made, file->kind->has_start_flags);
        return RIFFLE_OK;
    default:
        return make_ids(options, file, decode_part(use), values, &made, err);
    }
}
