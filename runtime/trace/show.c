#include "runtime/trace/show.h"

#include "runtime/engine/row_builder.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct shown_sample {
    riffle_sample sample;
    int64_t *ids;
    ARRAY_OF(riffle_piece) pieces;
    const riffle_piece **pointers;
} shown_sample;

void riffle_sample_free(riffle_sample *sample) {
    shown_sample *self = (shown_sample *)sample;
    if (!self)
        return;
    free(self->ids);
    free(self->pieces.items);
    free(self->pointers);
    free(self);
}

/* Describes the piece that begins at a stored token, and runs to the end of its file or document,
 * or to where an exclusion begins or ends. */
static riffle_status describe(const tracer *trace, uint32_t source, uint64_t token,
                              riffle_piece *out, riffle_error *err) {
    const corpus *corpus = &trace->history->catalog->corpus;
    const token_file *file = &corpus->files.items[corpus_file_at(corpus, source, token)];
    span around = {file->first, file->tokens};
    *out = (riffle_piece){
        .file = file->path, .document = -1, .token = token, .file_token = token - file->first};
    if (corpus->sources.items[source].has_bounds) {
        uint64_t document;
        TRY(bounds_find(trace->cursor.bounds, source, token, &document, err));
        TRY(bounds_read(trace->cursor.bounds, source, &document, 1, &around, err));
        if (token - around.first >= around.count)
            return FAIL(err, RIFFLE_ERR_DATA,
                        "%s: token %" PRIu64 " lies in no document; check it with `riffle verify`",
                        file->path, out->file_token);
        out->document = (int64_t)document;
        out->document_token = token - around.first;
    }
    const span all = {token, min_u64(span_end(around) - token, UINT32_MAX)};
    span rest = all;
    const span gap = exclusions_next(&trace->history->catalog->sources[source].exclusions, &rest);
    out->excluded = gap.count > 0 && gap.first == token;
    out->count = (uint32_t)(out->excluded ? gap.count : gap.count ? gap.first - token : all.count);
    return RIFFLE_OK;
}

/* A bos or eos that packing adds is in no file. It gets the offsets of the stored token beside it,
 * if its document has any. */
static riffle_status add_bos_or_eos(shown_sample *self, const tracer *trace, uint32_t source,
                                    const piece *part, bool is_eos, riffle_error *err) {
    riffle_piece added = {.document = -1, .token = part->tokens.first};
    if (!part->is_of_empty_document)
        TRY(describe(trace, source, is_eos ? span_end(part->tokens) - 1 : part->tokens.first,
                     &added, err));
    added.file = NULL;
    added.column = is_eos ? piece_end(part) - 1 : part->column;
    added.count = 1;
    return ARRAY_PUSH(&self->pieces, added, err);
}

static riffle_status add_pieces(shown_sample *self, const tracer *trace, uint32_t source,
                                const piece *part, riffle_error *err) {
    if (part->has_bos)
        TRY(add_bos_or_eos(self, trace, source, part, false, err));
    for (uint64_t done = 0; done < part->tokens.count;) {
        riffle_piece stored;
        TRY(describe(trace, source, part->tokens.first + done, &stored, err));
        stored.column = part->column + part->has_bos + (uint32_t)done;
        stored.count = (uint32_t)min_u64(stored.count, part->tokens.count - done);
        TRY(ARRAY_PUSH(&self->pieces, stored, err));
        done += stored.count;
    }
    return part->has_eos ? add_bos_or_eos(self, trace, source, part, true, err) : RIFFLE_OK;
}

static riffle_status list_pieces(shown_sample *self, const tracer *trace,
                                 const sample_ranges *sample, riffle_error *err) {
    for (size_t i = 0; i < sample->piece_count; i++)
        TRY(add_pieces(self, trace, sample->source, &sample->pieces[i], err));
    if (!(self->pointers = calloc(self->pieces.count + 1, sizeof(riffle_piece *))))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < self->pieces.count; i++)
        self->pointers[i] = &self->pieces.items[i];
    self->sample.piece_count = self->pieces.count;
    self->sample.pieces = self->pointers;
    return RIFFLE_OK;
}

static riffle_status read_row(const tracer *trace, row_builder *rows, read_round *round,
                              uint64_t number, const sample_ranges *sample, riffle_error *err) {
    const uint32_t source = sample->source;
    row_builder_begin(rows, round, 1);
    TRY(row_builder_lay_out(rows, round, 0, number, sample, err));
    gather_reset(trace->reads);
    for (const piece *part = sample->pieces; part < sample->pieces + sample->piece_count; part++)
        for (token_plane plane = 0; plane < rows->catalog->sources[source].planes; plane++)
            TRY(gather_add(trace->reads, source, plane, part->tokens.first, part->tokens.count,
                           row_builder_destination(rows, round, 0, source, part, plane), false,
                           err));
    TRY(gather_read_independent(trace->reads, err));
    return row_builder_finish(rows, round, 1, err);
}

static riffle_status expand_row(shown_sample *self, row_builder *rows, const round_shape *shape,
                                const read_round *round, riffle_error *err) {
    const size_t length = shape->format.seq_len;
    if (!(self->ids = calloc(3 * length, sizeof *self->ids)))
        return FAIL_MEMORY(err);
    riffle_batch batch = {.input_ids = self->ids,
                          .labels = self->ids + length,
                          .position_ids = self->ids + 2 * length};
    expander as_delivered = rows->whole;
    as_delivered.format = shape->format;
    const compact_rows row = round_rows_of(round, shape, 0);
    expand_batch(&as_delivered, &row, &batch);
    self->sample.input_ids = batch.input_ids;
    self->sample.labels = batch.labels;
    self->sample.position_ids = batch.position_ids;
    return RIFFLE_OK;
}

static riffle_status fill_ids(shown_sample *self, const tracer *trace, const sample_ranges *sample,
                              riffle_error *err) {
    const catalog *catalog = trace->history->catalog;
    const round_shape shape = {1, 1, 1,
                               catalog_row_format(catalog, (uint64_t)self->sample.seq_len)};
    row_builder rows;
    read_round round = {0};
    riffle_status status = row_builder_init(&rows, catalog, &shape, err);
    if (status == RIFFLE_OK)
        status = round_allocate(&round, &shape, err);
    if (status == RIFFLE_OK)
        status = read_row(trace, &rows, &round, self->sample.sample, sample, err);
    if (status == RIFFLE_OK)
        status = expand_row(self, &rows, &shape, &round, err);
    round_free(&round);
    row_builder_clear(&rows);
    return status;
}

static riffle_status show(shown_sample *self, tracer *trace, uint64_t number, riffle_error *err) {
    TRY(tracer_go_to(trace, number, err));
    sample_cursor *cursor = &trace->cursor;
    TRY(stream_prepare(cursor->stream, err));
    if (stream_stopped(cursor->stream) != STOP_NONE)
        return FAIL(err, RIFFLE_ERR_USAGE, "the stream ends at %" PRIu64,
                    stream_position(cursor->stream));
    uint32_t s;
    sample_index at;
    sample_ranges sample;
    stream_peek(cursor->stream, &s, &at);
    const source_plan *plan = stream_plan(cursor->stream, s);
    TRY(sampler_ranges(cursor->sampler, s, plan, &at, &sample, err));
    const stream_source *source = &plan->source;
    self->sample = (riffle_sample){.sample = number,
                                   .epoch = at.epoch,
                                   .source = source->name,
                                   .skipped = tracer_is_skipped(trace, number),
                                   .seq_len = (int32_t)source->seq_len};
    TRY(list_pieces(self, trace, &sample, err));
    return fill_ids(self, trace, &sample, err);
}

riffle_status show_sample(tracer *trace, uint64_t number, riffle_sample **out, riffle_error *err) {
    shown_sample *self = calloc(1, sizeof *self);
    const riffle_status status = self ? show(self, trace, number, err) : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        *out = &self->sample;
    else
        riffle_sample_free((riffle_sample *)self);
    return status;
}
