#include "runtime/engine/row_builder.h"

#include "base/bits.h"
#include "io/mask_flags.h"
#include "shuffle/keys.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

riffle_status row_builder_init(row_builder *self, const catalog *catalog, const round_shape *shape,
                               riffle_error *err) {
    const row_format *format = &shape->format;
    *self = (row_builder){.catalog = catalog,
                          .batch = shape->batch,
                          .whole = {.kernels = kernels_available()[0],
                                    .format = *format,
                                    .part = {.chunks = 1, .chunk_length = format->seq_len},
                                    .eos = catalog->eos}};
    self->whole.format.label_shift = 1;
    self->always_has_marks = catalog_always_has_marks(catalog);
    if (!(self->is_marked = calloc(round_rows_max(shape), sizeof(bool))) ||
        !(self->pad_documents_to = calloc(round_rows_max(shape), sizeof(uint32_t))))
        return FAIL_MEMORY(err);
    if (catalog->planes > PLANE_MASK &&
        !(self->masks = calloc(round_rows_max(shape), format->row_bytes)))
        return FAIL_MEMORY(err);
    for (int i = 0; i < 2 && catalog->transform; i++)
        if (!(self->ids[i] = calloc(format->seq_len, sizeof(int32_t))))
            return FAIL_MEMORY(err);
    return RIFFLE_OK;
}

void row_builder_clear(row_builder *self) {
    free(self->is_marked);
    free(self->pad_documents_to);
    free(self->queries.items);
    free(self->masks);
    free(self->ids[0]);
    free(self->ids[1]);
}

/* Pointers to the parts of one row, in the round's buffers and the builder's. */
typedef struct row_view {
    const row_format *format;
    row_info *info;
    char *tokens, *labels, *mask;
    uint64_t *masked, *starts, *padding;
    uint32_t pad_documents_to;
} row_view;

static row_view view_of(const row_builder *self, const read_round *round, size_t row) {
    const row_format *format = &self->whole.format;
    char *tokens = round->tokens + row * format->row_bytes;
    uint64_t *marks = round->marks + row_marks_offset(format, row);
    return (row_view){.format = format,
                      .info = &round->rows[row],
                      .tokens = tokens,
                      .labels = tokens + format->labels_offset,
                      .mask = self->masks ? self->masks + row * format->row_bytes : NULL,
                      .masked = marks,
                      .starts = marks + mark_plane_offset(format, MARKS_STARTS),
                      .padding = marks + mark_plane_offset(format, MARKS_PADDING),
                      .pad_documents_to = self->pad_documents_to[row]};
}

static void put(const row_view *row, char *plane, size_t column, uint64_t value) {
    compact_set(plane, row->format->width, column, (uint32_t)value);
}

static void add_token(const row_view *row, size_t column, uint64_t id) {
    put(row, row->tokens, column, id);
    if (row->mask)
        put(row, row->mask, column, FLAG_COUNTS);
}

static void mask_from(const row_view *row, uint64_t column) {
    memset(row->masked, 0, row_marks_offset(row->format, 1) * sizeof(uint64_t));
    bits_set_rest(row->masked, row->format->mark_words, column);
}

/* Stored labels stand one column after their inputs. */
static uint32_t label_lead(const row_builder *self, uint32_t source) {
    return self->catalog->stream_sources[source].has_labels;
}

void row_builder_begin(row_builder *self, read_round *round, size_t rows) {
    round->has_marks = self->always_has_marks;
    round->has_places = false;
    self->queries.count = 0;
    memset(self->is_marked, 0, rows * sizeof(bool));
    for (size_t number = 0; number < rows; number++)
        round->rows[number] = FILLER_ROW;
}

/* A sample of `concat` is one plain run of tokens, except in an epoch whose length has changed. */
static bool needs_marks(const sample_ranges *ranges) {
    return ranges->piece_count > 1 || ranges->pieces->masked > 0;
}

/* Column 0 holds no stored label. The last one may be the source's next token, so it goes with that
 * token. */
static void mask_stored_labels(const row_builder *self, const row_view *row,
                               const sample_ranges *ranges) {
    const span next = {span_end(ranges->pieces->tokens), 1};
    bits_set(row->masked, 0);
    if (exclusions_count(&self->catalog->sources[ranges->source].exclusions, next) > 0)
        bits_set(row->masked, ranges->length);
}

/* The token after the padding is no label either, since only padding would predict it. */
static void pad_columns(const row_view *row, size_t from, size_t end) {
    const unsigned width = row->format->width;
    const uint32_t pad_id = (uint32_t)row->format->pad_id;
    for (size_t column = from; column < end; column++)
        compact_set(row->tokens, width, column, pad_id);
    bits_set_run(row->masked, from, min_u64(end, row->format->seq_len) + 1 - from);
    bits_set_run(row->padding, from, end - from);
}

static void pad_between_pieces(const row_view *row, const sample_ranges *ranges) {
    for (size_t i = 1; i < ranges->piece_count; i++)
        if (piece_end(&ranges->pieces[i - 1]) < ranges->pieces[i].column)
            pad_columns(row, piece_end(&ranges->pieces[i - 1]), ranges->pieces[i].column);
}

static void mark_pieces(const row_builder *self, const read_round *round, size_t number,
                        const sample_ranges *ranges) {
    const row_view row = view_of(self, round, number);
    const source_settings *source = &self->catalog->sources[ranges->source].settings;
    mask_from(&row, ranges->length + label_lead(self, ranges->source));
    if (label_lead(self, ranges->source))
        mask_stored_labels(self, &row, ranges);
    if (row.pad_documents_to > 1)
        pad_between_pieces(&row, ranges);
    /* The last document's padding needs no mark, as it lies past the row's tokens. */
    const uint64_t end = padded_length(ranges->length, row.pad_documents_to);
    if (source->packing != PACKING_CONCAT && end < row.format->seq_len)
        bits_set(row.starts, end);
    for (const piece *part = ranges->pieces; part < ranges->pieces + ranges->piece_count; part++) {
        if (!part->continues)
            bits_set(row.starts, part->column);
        bits_set_run(row.masked, part->column, part->masked);
        if (part->begins_document && source->mask_across_documents)
            bits_set(row.masked, part->column);
        if (part->has_bos)
            add_token(&row, part->column, source->bos);
        if (part->has_eos)
            add_token(&row, piece_end(part) - 1, source->eos);
    }
}

riffle_status row_builder_lay_out(row_builder *self, read_round *round, size_t number,
                                  uint64_t sample, const sample_ranges *ranges, riffle_error *err) {
    round->rows[number] = (row_info){(int64_t)sample, (int32_t)ranges->source, ranges->length};
    self->pad_documents_to[number] = ranges->pad_documents_to;
    const exclusions *list = &self->catalog->sources[ranges->source].exclusions;
    for (size_t i = 0; i < ranges->piece_count && list->ranges.count > 0; i++)
        TRY(gaps_add_piece(&self->queries, list, number, &ranges->pieces[i], err));
    if (self->always_has_marks || needs_marks(ranges)) {
        round->has_marks = self->is_marked[number] = true;
        mark_pieces(self, round, number, ranges);
    }
    return RIFFLE_OK;
}

char *row_builder_destination(const row_builder *self, const read_round *round, size_t number,
                              uint32_t source, const piece *piece, token_plane plane) {
    const row_view row = view_of(self, round, number);
    const size_t column = piece->column + piece->has_bos;
    if (plane == PLANE_TOKENS)
        return row.tokens + column * row.format->width;
    return (plane == PLANE_MASK ? row.mask : row.labels) +
           (column + label_lead(self, source)) * row.format->width;
}

void row_builder_borrow(const row_builder *self, read_round *round, size_t number,
                        const char *tokens) {
    const size_t rows = (size_t)round->calls * self->batch;
    for (size_t row = 0; row <= rows && !round->has_places; row++)
        round->places[row] = round->tokens + row * self->whole.format.row_bytes;
    round->has_places = true;
    round->places[number] = tokens;
}

/* Marking a row may write to it. */
static void copy_borrowed(const row_builder *self, read_round *round, size_t rows) {
    for (size_t number = 0; number < rows; number++) {
        const row_view row = view_of(self, round, number);
        if (round->places[number] != row.tokens)
            memcpy(row.tokens, round->places[number], (size_t)row.info->tokens * row.format->width);
    }
    round->has_places = false;
}

static void fold_mask(const row_view *row, size_t from, size_t end) {
    assert(row->mask);
    for (size_t column = from; column < end; column++) {
        const bool is_masked = !(compact_get(row->mask, row->format->width, column) & FLAG_COUNTS);
        row->masked[column / 64] |= (uint64_t)is_masked << column % 64;
    }
}

/* With `masks`, the token in that column is also no label for the token before it. */
static void begin_sequence(const row_view *row, size_t column, bool masks) {
    bits_set(row->starts, column);
    if (masks)
        bits_set(row->masked, column);
}

/* Marks the sequences that stored position ids and attention masks show. Padding is one sequence,
 * and predicts nothing. */
static void mark_stored_sequences(const row_view *row, size_t lead, bool masks) {
    assert(row->mask);
    const unsigned width = row->format->width;
    uint32_t before = flags_sequence_id(compact_get(row->mask, width, lead));
    for (size_t column = 1; column < row->info->tokens; column++) {
        const uint32_t flags = compact_get(row->mask, width, column + lead);
        const uint32_t sequence = flags_sequence_id(flags);
        if (sequence != before || (flags & FLAG_STARTS && sequence != SEQUENCE_ID_PADDING))
            begin_sequence(row, column,
                           before == SEQUENCE_ID_PADDING ||
                               (masks && sequence != SEQUENCE_ID_PADDING));
        before = sequence;
    }
}

static void mark_stored_padding(const row_view *row, size_t lead) {
    assert(row->mask);
    for (size_t column = 0; column < row->info->tokens; column++)
        if (flags_sequence_id(compact_get(row->mask, row->format->width, column + lead)) ==
            SEQUENCE_ID_PADDING)
            bits_set(row->padding, column);
}

static void mark_each_bos(const row_view *row, uint64_t bos, bool masks) {
    for (size_t column = 1; column < row->info->tokens; column++)
        if (compact_get(row->tokens, row->format->width, column) == bos)
            begin_sequence(row, column, masks);
}

static void mark_after_each_eos(const row_builder *self, const row_view *row, bool masks) {
    for (size_t next = 0; (next = expand_after_eos(&self->whole, row->info, row->tokens, next));)
        begin_sequence(row, next, masks);
}

/* A gap is padding and one sequence. Under `pad_documents_to`, no sequence may begin at its ends,
 * so it stays a part of its document's. */
static void pad_gap(const row_view *row, const row_gap *gap) {
    pad_columns(row, gap->column, gap->end);
    if (row->pad_documents_to > 1)
        return;
    bits_clear_run(row->starts, gap->column, gap->end - gap->column);
    bits_set(row->starts, gap->column);
    if (gap->end <= row->format->seq_len)
        bits_set(row->starts, gap->end);
}

/* Under `pad_documents_to`, padding lies among a sample's tokens, where a transform cannot tell it
 * from them. So its edits to padding are undone. */
static void restore_padding(const row_view *row) {
    for (size_t column = 0; column < row->format->seq_len; column++) {
        if (column < row->info->tokens && !bits_get(row->padding, column))
            continue;
        put(row, row->tokens, column, (uint32_t)row->format->pad_id);
        bits_set(row->masked, column + 1);
    }
}

static riffle_status take_edits(const row_view *row, const riffle_row *edited, riffle_error *err) {
    const uint32_t seq_len = row->format->seq_len, length = (uint32_t)edited->length;
    if (length > seq_len)
        return FAIL(err, RIFFLE_ERR_USAGE, "set `length` to %d; keep it from 0 to seq_len",
                    edited->length);
    const bool first_is_masked = bits_get(row->masked, 0);
    memset(row->masked, 0, row->format->mark_words * sizeof(uint64_t));
    row->masked[0] = first_is_masked;
    for (uint32_t i = 0; i < seq_len; i++) {
        const int32_t input = edited->input_ids[i], label = edited->labels[i];
        if (input < 0 || (label < 0 && label != MASKED_LABEL))
            return FAIL(err, RIFFLE_ERR_USAGE,
                        "wrote %d in column %u; ids are 0 or more, and a masked label is -100",
                        input < 0 ? input : label, i);
        put(row, row->tokens, i, (uint32_t)input);
        put(row, row->labels, i + 1, (uint32_t)label);
        if (label == MASKED_LABEL)
            bits_set(row->masked, i + 1);
    }
    row->info->tokens = length;
    if (row->pad_documents_to > 1)
        restore_padding(row);
    return RIFFLE_OK;
}

static riffle_status transform(row_builder *self, const row_view *row, riffle_error *err) {
    const catalog *catalog = self->catalog;
    const stream_source *source = &catalog->stream_sources[row->info->source];
    const uint64_t sample = (uint64_t)row->info->sample;
    riffle_batch batch = {
        .id_type = RIFFLE_INT32, .input_ids = self->ids[0], .labels = self->ids[1]};
    expand_batch(&self->whole, &(compact_rows){1, row->info, row->tokens, row->masked, NULL},
                 &batch);
    riffle_row edited = {.sample = sample,
                         .seed = key_derive(key_derive(source->order.seed, KEY_TRANSFORM), sample),
                         .source = row->info->source,
                         .seq_len = (int32_t)row->format->seq_len,
                         .length = (int32_t)min_u64(row->info->tokens, row->format->seq_len),
                         .input_ids = self->ids[0],
                         .labels = self->ids[1]};
    self->is_in_transform = true;
    const int code = catalog->transform(&edited, catalog->transform_context);
    self->is_in_transform = false;
    const riffle_status status = code != 0 ? FAIL(err, RIFFLE_ERR_DATA, "failed with %d", code)
                                           : take_edits(row, &edited, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "sample %" PRIu64 ", of source `%s`: the transform ", sample,
                      source->name);
    return status;
}

static void mark_from_content(const row_builder *self, const row_view *row) {
    const catalog_source *source = &self->catalog->sources[row->info->source];
    const uint32_t lead = label_lead(self, (uint32_t)row->info->source);
    if (source->planes > PLANE_MASK)
        fold_mask(row, lead, row->info->tokens + lead);
    if (row->labels != row->tokens && !lead)
        memcpy(row->labels, row->tokens, (size_t)row->info->tokens * row->format->width);
    const corpus_source *stored = &self->catalog->corpus.sources.items[row->info->source];
    const bool masks = source->settings.mask_across_documents;
    if (stored->has_padding || stored->has_positions)
        mark_stored_sequences(row, lead, masks);
    if (stored->has_padding)
        mark_stored_padding(row, lead);
    if (source->bos != COUNT_WORD)
        mark_each_bos(row, source->bos, masks);
    mark_after_each_eos(self, row, masks);
}

riffle_status row_builder_finish(row_builder *self, read_round *round, size_t rows,
                                 riffle_error *err) {
    TRY(gaps_find(&self->queries, round, err));
    round->has_marks |= round->gaps.count > 0;
    if (round->has_marks && round->has_places)
        copy_borrowed(self, round, rows);
    for (size_t number = 0, gap = 0; number < rows && round->has_marks; number++) {
        const row_view row = view_of(self, round, number);
        if (!self->is_marked[number])
            mask_from(&row, row.info->tokens);
        if (row.info->source < 0)
            continue;
        mark_from_content(self, &row);
        for (; gap < round->gaps.count && round->gaps.items[gap].row == number; gap++)
            pad_gap(&row, &round->gaps.items[gap]);
        if (self->catalog->transform)
            TRY(transform(self, &row, err));
    }
    return RIFFLE_OK;
}
