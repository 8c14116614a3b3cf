#include "io/checks/label_check.h"

#include "base/arithmetic.h"
#include "io/mask_flags.h"

#include <inttypes.h>
#include <stdlib.h>

enum { RUN = 2048, RUNS_MAX = 512, LABELS_ENOUGH = 64, PADDING_RUN = 4 };

/* How many of the unmasked labels equal their own token, the next token, or neither. */
typedef struct label_counts {
    uint64_t same, next, other;
    /* How many of `other` equal the label before them, and the last such value. */
    uint64_t repeats, repeated;
    uint64_t first_unlike; /* the index of the first label that is not its own token */
} label_counts;

typedef struct checker {
    const token_file *file;
    size_t number;
    const read_options *options;
    corpus_reader *reader;
    label_counts seen;
    uint64_t first, count; /* of the values that were read last */
    uint64_t values[PART_INDEX][RUN], stored[RUN];
} checker;

/* Reads the values of every part. It drops their signs, which is how masking_labels has them
 * too. */
static riffle_status read_run(checker *self, uint64_t first, uint64_t count, riffle_error *err) {
    self->first = first;
    self->count = count;
    for (file_part part = 0; part < PART_INDEX; part++) {
        token_encoding encoding = self->file->kind->arrays[part].encoding;
        if (encoding.width == 0)
            continue;
        TRY(read_one_range(self->reader, self->number, part,
                           (token_range){first, count, self->stored}, err));
        encoding.is_signed = false;
        encoding_widen(encoding, self->stored, count, self->values[part]);
    }
    return RIFFLE_OK;
}

static bool is_padding(const checker *self, size_t i) {
    return kind_has(self->file->kind, PART_PADDING) && self->values[PART_PADDING][i] == 0;
}

static bool counts(const checker *self, size_t i) {
    return !is_padding(self, i) &&
           (!kind_has(self->file->kind, PART_MASK) ||
            (self->values[PART_MASK][i] != 0) != self->options->inverts_mask);
}

static riffle_status refuse_label(const token_file *file, uint64_t number, uint64_t label,
                                  riffle_error *err) {
    const token_encoding encoding = file->kind->arrays[PART_LABELS].encoding;
    const int unused = 64 - 8 * encoding.width;
    const int64_t value = (int64_t)(label << unused) >> unused;
    if (encoding.is_signed || value >= 0)
        error_set(err, RIFFLE_ERR_DATA, "%s: label %" PRIu64 " is %" PRId64 ", which is no id",
                  file->path, number, value);
    else
        error_set(err, RIFFLE_ERR_DATA,
                  "%s: label %" PRIu64 " is %" PRIu64 ", which looks like %" PRId64
                  " wrapped into %s",
                  file->path, number, label, value, encoding_name(encoding));
    error_append(err, "; if it means no label, set `ignore_label` to %" PRId64, value);
    return RIFFLE_ERR_DATA;
}

riffle_status label_check_one(const corpus *corpus, corpus_reader *reader, size_t file,
                              uint64_t number, riffle_error *err) {
    const token_file *entry = &corpus->files.items[file];
    const file_kind *kind = entry->kind;
    const token_encoding encoding = kind->arrays[PART_LABELS].encoding;
    const uint64_t count = min_u64(2, entry->tokens - number);
    uint64_t stored[2], tokens[2];
    TRY(read_one_range(reader, file, PART_TOKENS, (token_range){number, count, stored}, err));
    encoding_widen(kind->encoding, stored, count, tokens);
    TRY(read_one_range(reader, file, PART_LABELS, (token_range){number, 1, stored}, err));
    const uint64_t label = encoding_load(stored, 0, encoding.width, encoding.big_endian);
    if (label <= encoding_largest_id(encoding) &&
        (label == tokens[0] || label == tokens[count - 1]))
        return RIFFLE_OK;
    return refuse_label(entry, number, label, err);
}

static riffle_status count_labels(checker *self, riffle_error *err) {
    const file_kind *kind = self->file->kind;
    const token_encoding encoding = kind->arrays[PART_LABELS].encoding;
    const masking_labels masking = masking_labels_of(encoding, self->options->ignore_label);
    const uint64_t *tokens = self->values[PART_TOKENS], *labels = self->values[PART_LABELS];
    label_counts *seen = &self->seen;
    for (size_t i = 0; i + 1 < self->count; i++) {
        const uint64_t label = labels[i], index = self->first + i;
        const bool is_same = label == tokens[i], is_next = label == tokens[i + 1];
        const bool ends_row = kind->row_tokens > 0 && (index + 1) % kind->row_tokens == 0;
        if (label_masks(&masking, label))
            continue;
        if (label > encoding_largest_id(encoding) ||
            (label_is_ambiguous(&masking, label) && !is_same && !is_next))
            return refuse_label(self->file, index, label, err);
        if (!counts(self, i) || (is_same && is_next) || (ends_row && kind->row_tokens > 2))
            continue;
        if (!is_same && seen->next + seen->other == 0)
            seen->first_unlike = index;
        ++*(is_same ? &seen->same : is_next ? &seen->next : &seen->other);
        if (!is_same && !is_next && i > 0 && label == labels[i - 1]) {
            seen->repeats++;
            seen->repeated = label;
        }
    }
    return RIFFLE_OK;
}

/* Riffle keeps only the points where position ids are 0, and makes the rest anew. That is right
 * only if they count up from there. */
static riffle_status check_positions(const checker *self, riffle_error *err) {
    const file_kind *kind = self->file->kind;
    const uint64_t *ids = self->values[PART_POSITIONS];
    size_t rises = 0, texts = 0;
    for (size_t i = 1; i < self->count; i++) {
        const uint64_t index = self->first + i;
        rises += ids[i] == ids[i - 1] + 1;
        texts +=
            counts(self, i) && self->values[PART_TOKENS][i] != self->values[PART_TOKENS][i - 1];
        if (ids[i] == 0 || ids[i] == ids[i - 1] + 1 || is_padding(self, i) ||
            is_padding(self, i - 1) || (kind->row_tokens && index % kind->row_tokens == 0) ||
            self->values[PART_TOKENS][i] == self->values[PART_TOKENS][i - 1] ||
            (ids[i] == ids[i - 1] && !counts(self, i)))
            continue;
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: position id %" PRIu64 " is %" PRIu64 " after %" PRIu64
                    ", but they must count up from 0 in each sequence; write them again, or set "
                    "`positions_dataset` to none",
                    self->file->path, index, ids[i], ids[i - 1]);
    }
    if (rises == 0 && texts >= PADDING_RUN && kind->row_tokens != 1)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: its position ids never count up, so they seem to be something else; set "
                    "`positions_dataset` to none",
                    self->file->path);
    return RIFFLE_OK;
}

/* Cerebras's tools can invert the mask, and the file does not say so. It shows as a row whose only
 * unmasked tokens are the padding at its end. */
static riffle_status check_mask_sense(const checker *self, riffle_error *err) {
    const uint64_t length = self->file->kind->row_tokens, *tokens = self->values[PART_TOKENS];
    for (size_t end = length - self->first % length; end <= self->count; end += length) {
        const size_t start = end - min_u64(end, length);
        size_t first = end;
        while (first > start && tokens[first - 1] == tokens[end - 1] && counts(self, first - 1))
            first--;
        if (end - first >= PADDING_RUN && first > start && !counts(self, first - 1))
            return FAIL(err, RIFFLE_ERR_DATA,
                        "%s: at the end of row %" PRIu64 " the mask counts only what looks like "
                        "padding, so it seems to be inverted; set `invert_mask` to true if 0 "
                        "means that a token counts, and else to false",
                        self->file->path, (self->first + start) / length);
    }
    return RIFFLE_OK;
}

static riffle_status check_run(checker *self, uint64_t first, uint64_t end, riffle_error *err) {
    const file_kind *kind = self->file->kind;
    TRY(read_run(self, first, min_u64(RUN, end - first), err));
    if (kind->planes > 1 && kind_has(kind, PART_MASK) && !self->options->knows_mask_sense)
        TRY(check_mask_sense(self, err));
    if (kind_has(kind, PART_POSITIONS) && !kind->has_start_flags)
        TRY(check_positions(self, err));
    return kind_has(kind, PART_LABELS) ? count_labels(self, err) : RIFFLE_OK;
}

static bool are_enough(label_counts seen) {
    return seen.same + seen.next + seen.other >= LABELS_ENOUGH;
}

/* Samples from the start until it has seen enough unmasked labels, since a prompt may be long. Then
 * it samples the end. */
static riffle_status take_samples(checker *self, riffle_error *err) {
    const file_kind *kind = self->file->kind;
    const uint64_t tokens = self->file->tokens;
    uint64_t at = 0;
    do {
        TRY(check_run(self, at, tokens, err));
        at += RUN;
    } while (at < min_u64(tokens, (uint64_t)RUNS_MAX * RUN) && kind_has(kind, PART_LABELS) &&
             !are_enough(self->seen));
    if (at >= tokens)
        return RIFFLE_OK;
    return check_run(self, max_u64(at, tokens - RUN), tokens, err);
}

/* Decides whether the labels are shifted. Hugging Face's are the tokens themselves or -100, and so
 * only a mask. Other writers store the next token. Labels that the user has named may be anything,
 * such as tags. */
static riffle_status classify(const checker *self, file_kind *kind, riffle_error *err) {
    const label_counts seen = self->seen;
    const part_choice *choice = &self->options->parts[PART_LABELS];
    const bool is_named = choice->dataset || choice->is_in_files;
    const char *path = self->file->path;
    if (kind->planes > 1) {
        if (is_named || seen.next >= seen.same + seen.other)
            return RIFFLE_OK;
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: each row's third plane is not its first one shifted, as labels would be, "
                    "but perhaps BERT's token types; set `labels_dataset` to none to read inputs "
                    "and mask alone, or to this dataset's name to take the plane for labels",
                    path);
    }
    kind->has_labels = seen.next + seen.other > seen.same;
    const bool has_filler = 2 * seen.repeats >= seen.other && seen.repeats > 0;
    if (has_filler && !(is_named && seen.same + seen.next < seen.other / 8))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: its labels are often %" PRIu64 " where the tokens are not; if that means "
                    "no label, set `ignore_label` to it. If they are tags, name them with "
                    "`labels_dataset`",
                    path, seen.repeated);
    if (!kind->has_labels && seen.next + seen.other > 0)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: its labels are mostly the tokens themselves, but label %" PRIu64 " is "
                    "not, nor is it -100; if it means no label, give it as `ignore_label`. To read "
                    "the tokens alone, set `loss_mask` to false",
                    path, seen.first_unlike);
    return RIFFLE_OK;
}

riffle_status label_check_file(const corpus *corpus, corpus_reader *reader, size_t file,
                               file_kind *kind, riffle_error *err) {
    const token_file *entry = &corpus->files.items[file];
    const read_options *options = corpus_options(corpus, entry);
    /* A native file's labels need no check: Riffle wrote them shifted, with a separate mask. */
    const bool has_foreign_labels =
        kind_has(kind, PART_LABELS) && (kind->planes > 1 || !kind->has_labels);
    if (has_foreign_labels && !options->ignores_mask) {
        kind->labels_can_mask = true;
        kind->has_loss_mask |=
            options->ignore_label.given || encoding_can_mask(kind->arrays[PART_LABELS].encoding);
    }
    if (entry->tokens == 0 || !(has_foreign_labels || kind->planes > 1 ||
                                (kind_has(kind, PART_POSITIONS) && !kind->has_start_flags)))
        return RIFFLE_OK;
    checker *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->file = entry;
    self->number = file;
    self->options = options;
    self->reader = reader;
    riffle_status status = take_samples(self, err);
    if (status == RIFFLE_OK && has_foreign_labels)
        status = classify(self, kind, err);
    free(self);
    return status;
}
