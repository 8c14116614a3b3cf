#include "runtime/engine/gaps.h"

/* In pieces. A lookup needs two loads from memory, of which the second depends on the first. */
enum { RANGES_AHEAD = 8, BUCKET_AHEAD = 2 * RANGES_AHEAD };

/* An added bos or eos goes with the stored token beside it, which may lie in another sample. */
riffle_status gaps_add_piece(gap_queries *self, const exclusions *list, size_t row,
                             const piece *part, riffle_error *err) {
    if (part->is_of_empty_document || piece_end(part) == part->column)
        return RIFFLE_OK;
    const gap_query query = {.list = list,
                             .tokens = part->tokens.count
                                           ? part->tokens
                                           : (span){part->tokens.first - !part->has_bos, 1},
                             .row = (uint32_t)row,
                             .column = part->column,
                             .first_stored = part->column + part->has_bos,
                             .end = piece_end(part)};
    return ARRAY_PUSH(self, query, err);
}

static riffle_status add_gap(read_round *round, row_gap gap, riffle_error *err) {
    row_gap *last = round->gaps.count ? &round->gaps.items[round->gaps.count - 1] : NULL;
    if (!last || last->end != gap.column || last->row != gap.row)
        return ARRAY_PUSH(&round->gaps, gap, err);
    last->end = gap.end;
    return RIFFLE_OK;
}

static riffle_status look_up(const gap_query *query, read_round *round, riffle_error *err) {
    const uint64_t first = query->tokens.first, end = span_end(query->tokens);
    const exclusions *list = query->list;
    for (size_t i = exclusions_search(list, first);
         i < list->ranges.count && list->ranges.items[i].first < end; i++) {
        const span range = list->ranges.items[i];
        const row_gap gap = {
            query->row,
            range.first <= first ? query->column
                                 : query->first_stored + (uint32_t)(range.first - first),
            span_end(range) >= end ? query->end
                                   : query->first_stored + (uint32_t)(span_end(range) - first)};
        TRY(add_gap(round, gap, err));
    }
    return RIFFLE_OK;
}

riffle_status gaps_find(const gap_queries *self, read_round *round, riffle_error *err) {
    const gap_query *all = self->items;
    round->gaps.count = 0;
    for (size_t i = 0; i < self->count; i++) {
        if (i + BUCKET_AHEAD < self->count)
            exclusions_prefetch_bucket(all[i + BUCKET_AHEAD].list,
                                       all[i + BUCKET_AHEAD].tokens.first);
        if (i + RANGES_AHEAD < self->count)
            exclusions_prefetch_ranges(all[i + RANGES_AHEAD].list,
                                       all[i + RANGES_AHEAD].tokens.first);
        TRY(look_up(&all[i], round, err));
    }
    return RIFFLE_OK;
}
