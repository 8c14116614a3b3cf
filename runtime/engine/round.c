#include "runtime/engine/round.h"

#include <stdlib.h>

enum { PAGE_BYTES = 4096 };

riffle_status round_allocate(read_round *round, const round_shape *shape, riffle_error *err) {
    const size_t rows = round_rows_max(shape);
    const size_t bytes = ceil_div(rows * shape->format.row_bytes, PAGE_BYTES) * PAGE_BYTES;
    *round = (read_round){.rows = calloc(rows, sizeof(row_info)),
                          .tokens = aligned_alloc(PAGE_BYTES, bytes),
                          .marks = calloc(row_marks_offset(&shape->format, rows), sizeof(uint64_t)),
                          .staged = calloc(shape->calls, sizeof(staged_batch))};
    if (!round->rows || !round->tokens || !round->marks || !round->staged)
        return FAIL(err, RIFFLE_ERR_MEMORY, "out of memory; lower `read_ahead` or `batch`");
    return RIFFLE_OK;
}

void round_free(read_round *round) {
    free(round->rows);
    free(round->tokens);
    free(round->marks);
    free(round->staged);
    free(round->group_counts.items);
}
