#include "runtime/engine/round.h"

#include <stdlib.h>

enum { PAGE_BYTES = 4096 };

riffle_status round_allocate(read_round *round, const round_shape *shape, riffle_error *err) {
    const size_t rows = round_rows_max(shape);
    const size_t bytes = ceil_div(rows * shape->format.row_bytes, PAGE_BYTES) * PAGE_BYTES;
    *round = (read_round){.rows = calloc(rows, sizeof(row_info)),
                          .tokens = aligned_alloc(PAGE_BYTES, bytes),
                          .places = calloc(rows + 1, sizeof(char *)),
                          .marks = calloc(row_marks_offset(&shape->format, rows), sizeof(uint64_t)),
                          .staged = calloc(shape->calls, sizeof(staged_batch))};
    if (!round->rows || !round->tokens || !round->places || !round->marks || !round->staged)
        return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory; lower `read_ahead` or `batch`");
    return RIFFLE_OK;
}

void round_free(read_round *round) {
    free(round->rows);
    free(round->tokens);
    free((void *)round->places);
    free(round->marks);
    free(round->staged);
    free(round->group_counts.items);
    free(round->gaps.items);
}

uint64_t round_excluded_inputs(const read_round *round, const round_shape *shape, uint32_t call,
                               const expander *expander) {
    const row_gap *gaps = round->gaps.items;
    size_t at = 0;
    for (size_t high = round->gaps.count; at < high;) {
        const size_t middle = at + (high - at) / 2;
        if (gaps[middle].row < call * shape->batch)
            at = middle + 1;
        else
            high = middle;
    }
    uint64_t count = 0;
    for (; at < round->gaps.count && gaps[at].row < (call + 1) * shape->batch; at++) {
        const compact_rows rows = round_all_rows(round, shape);
        count += expand_own_columns(expander, &rows, gaps[at].row,
                                    (span){gaps[at].column, gaps[at].end - gaps[at].column});
    }
    return count;
}
