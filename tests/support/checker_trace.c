/* Compares show and locate with the reference. */
#include "tests/support/checker.h"

#include <stdio.h>
#include <stdlib.h>

/* The number of the document that holds a stored token. `start` gets its two bounds. */
static uint64_t document_of(const reference_source *source, uint64_t offset, uint64_t *start) {
    uint64_t documents, *bounds = reference_bounds(source, &documents), document = 0;
    while (bounds[document + 1] <= offset)
        document++;
    start[0] = bounds[document], start[1] = bounds[document + 1];
    free(bounds);
    return document;
}

static uint32_t skip_padding(const reference_sample *sample, uint32_t column) {
    while (column <= sample->seq_len && !sample->cells[column].is_input)
        column++;
    return column;
}

static void check_pieces(checker *self, const riffle_sample *shown,
                         const reference_sample *wanted) {
    const reference_source *source = &self->job->sources[wanted->source];
    const uint64_t number = shown->sample;
    uint32_t column = 0;
    for (size_t i = 0; i < shown->piece_count; i++) {
        const riffle_piece *piece = shown->pieces[i];
        column = skip_padding(wanted, column);
        const reference_cell *first = &wanted->cells[column];
        checker_expect(self, "piece's column", number, piece->column, column);
        checker_expect(self, "piece is stored", number, piece->file != NULL, first->is_stored);
        for (uint32_t at = 0; at < piece->count && !self->mismatch[0]; at++)
            checker_expect(self, "piece is excluded", number, piece->excluded,
                           first[at].is_excluded);
        column += piece->count;
        if (self->mismatch[0] || !piece->file)
            continue;
        for (uint32_t at = 0; at < piece->count; at++)
            checker_expect(self, "piece's token", number, (int64_t)(piece->token + at),
                           (int64_t)first[at].offset);
        uint64_t bounds[2] = {piece->token, UINT64_MAX};
        checker_expect(self, "piece's document", number, piece->document,
                       source->document_length ? (int64_t)document_of(source, piece->token, bounds)
                                               : -1);
        checker_expect(self, "offset in the document", number, (int64_t)piece->document_token,
                       (int64_t)(piece->token - bounds[0]));
        checker_expect(self, "piece stays in its document", number,
                       piece->token + piece->count <= bounds[1], true);
    }
    checker_expect(self, "pieces hold all", number,
                   wanted->cells[skip_padding(wanted, column)].is_input, false);
}

static void check_shown(checker *self, const riffle_sample *shown, uint64_t number) {
    const reference_sample *wanted = &self->samples[number];
    checker_expect(self, "shown source", number,
                   strcmp(shown->source, self->job->sources[wanted->source].name), 0);
    checker_expect(self, "shown epoch", number, (int64_t)shown->epoch, (int64_t)wanted->epoch);
    checker_expect(self, "shown as skipped", number, shown->skipped,
                   checker_is_skipped(self, number));
    checker_expect(self, "shown seq_len", number, shown->seq_len, (int64_t)wanted->seq_len);
    for (uint64_t i = 0, position = 0; i < wanted->seq_len && !self->mismatch[0]; i++, position++) {
        position = wanted->cells[i].begins_sequence ? 0 : position;
        checker_expect(self, "shown input", number, shown->input_ids[i],
                       checker_input(self, wanted->cells, i));
        checker_expect(self, "shown label", number, shown->labels[i],
                       checker_label(self, wanted->cells, i));
        checker_expect(self, "shown position id", number, shown->position_ids[i],
                       (int64_t)position);
    }
    check_pieces(self, shown, wanted);
}

/* The first column that holds a token of [bounds[0], bounds[1]), or -1. */
static int64_t column_of(const reference_sample *sample, const uint64_t *bounds) {
    for (uint64_t i = 0; i <= sample->seq_len; i++)
        if (sample->cells[i].is_stored && sample->cells[i].offset >= bounds[0] &&
            sample->cells[i].offset < bounds[1])
            return (int64_t)i;
    return -1;
}

static void check_located(checker *self, riffle_loader *loader, int source, riffle_query query,
                          const uint64_t *bounds) {
    riffle_hits *hits;
    query.source = self->job->sources[source].name;
    query.end = self->count;
    MUST(riffle_locate(loader, &query, &hits, &problem));
    size_t found = 0;
    for (uint64_t number = 0; number < self->count; number++) {
        const reference_sample *sample = &self->samples[number];
        if (sample->source != source || column_of(sample, bounds) < 0)
            continue;
        const riffle_hit hit = found < hits->count ? hits->items[found] : (riffle_hit){UINT64_MAX};
        found++;
        checker_expect(self, "hit", number, (int64_t)hit.sample, (int64_t)number);
        checker_expect(self, "hit's column", number, hit.column, column_of(sample, bounds));
        checker_expect(self, "hit's epoch", number, (int64_t)hit.epoch, (int64_t)sample->epoch);
        checker_expect(self, "hit is skipped", number, hit.skipped,
                       checker_is_skipped(self, number));
    }
    checker_expect(self, "hits", 0, (int64_t)hits->count, (int64_t)found);
    riffle_hits_free(hits);
}

const char *checker_trace(checker *self, riffle_loader *loader, uint64_t number) {
    riffle_sample *shown;
    self->mismatch[0] = '\0';
    MUST(riffle_show(loader, number, &shown, &problem));
    check_shown(self, shown, number);
    riffle_sample_free(shown);

    const reference_sample *sample = &self->samples[number];
    const reference_source *source = &self->job->sources[sample->source];
    const reference_cell *cell = &sample->cells[number * 7 % (sample->seq_len + 1)];
    riffle_query query = RIFFLE_QUERY_INIT;
    query.token =
        (int64_t)(cell->is_stored ? cell->offset : number % reference_stored_tokens(source));
    uint64_t bounds[2] = {(uint64_t)query.token, (uint64_t)query.token + 1};
    check_located(self, loader, sample->source, query, bounds);
    if (source->document_length) {
        query.document = (int64_t)document_of(source, bounds[0], bounds);
        query.token = -1;
        check_located(self, loader, sample->source, query, bounds);
    }
    return self->mismatch[0] ? self->mismatch : NULL;
}
