#include "shuffle/recut_blocks.h"

#include "shuffle/concat.h"

#include <inttypes.h>

block_recut block_recut_ordinary(span range, uint64_t seq_len, const order *blocks,
                                 uint64_t epoch) {
    return (block_recut){.range = range,
                         .epoch = epoch,
                         .seq_len = seq_len,
                         .samples = blocks->units,
                         .block_labels = blocks->spec.block_samples * seq_len,
                         .blocks = *blocks};
}

static span tape_cells(const block_recut *self) {
    return (span){0, self->fragment_count ? self->starts[self->fragment_count] : 0};
}

static span fragment_cells(const block_recut *self, size_t fragment) {
    return (span){self->starts[fragment], self->fragments[fragment].count};
}

static riffle_status add_tape_pieces(const block_recut *self, uint64_t index, piece_list *out,
                                     riffle_error *err) {
    const span cells =
        concat_span(tape_cells(self), self->seq_len, feistel_forward(&self->tape_order, index));
    for (size_t f = count_below(self->starts, self->fragment_count, cells.first + 1) - 1;
         self->starts[f] < span_end(cells); f++) {
        const span own = span_overlap(cells, fragment_cells(self, f));
        const uint64_t passed = own.first - self->starts[f];
        const piece next = {.tokens = {self->fragments[f].first + passed, own.count},
                            .masked = passed == 0};
        TRY(piece_append(out, next, err));
    }
    return RIFFLE_OK;
}

riffle_status block_recut_pieces(const block_recut *self, order *blocks, uint64_t index,
                                 piece_list *out, uint64_t *window, riffle_error *err) {
    *window = UINT64_MAX;
    if (index < self->tape_samples)
        return add_tape_pieces(self, index, out, err);
    const order_pick pick = order_at(blocks, self->epoch, self->later + index - self->tape_samples);
    const uint64_t per_block = blocks->spec.block_samples;
    const span block = concat_span(self->range, self->block_labels, pick.unit / per_block);
    *window = pick.window;
    return piece_append(
        out, (piece){.tokens = concat_span(block, self->seq_len, pick.unit % per_block)}, err);
}

/* Lists the labels of the samples at `indexes`. The first token of a piece is none. */
static riffle_status list_labels(const block_recut *self, span indexes, piece_list *pieces,
                                 span_list *out, riffle_error *err) {
    order blocks = self->blocks;
    for (uint64_t index = indexes.first; index < span_end(indexes); index++) {
        pieces->count = 0;
        TRY(block_recut_pieces(self, &blocks, index, pieces, &(uint64_t){0}, err));
        for (size_t i = 0; i < pieces->count; i++) {
            const span tokens = pieces->items[i].tokens;
            if (tokens.count > 1)
                TRY(ARRAY_PUSH(out, ((span){tokens.first + 1, tokens.count - 1}), err));
        }
    }
    out->count = spans_merge(out->items, out->count);
    return RIFFLE_OK;
}

static riffle_status keep_fragments(block_recut *self, const span_list *labels, arena *memory,
                                    riffle_error *err) {
    assert(labels->items || labels->count == 0);
    self->fragment_count = labels->count;
    TRY_ALLOCATE(memory, self->fragments, labels->count, err);
    TRY_ALLOCATE(memory, self->starts, labels->count + 1, err);
    for (size_t f = 0; f < labels->count; f++) {
        self->fragments[f] = (span){labels->items[f].first - 1, labels->items[f].count + 1};
        self->starts[f + 1] = self->starts[f] + self->fragments[f].count;
    }
    self->tape_samples = concat_samples(tape_cells(self).count, self->seq_len, false);
    return RIFFLE_OK;
}

static riffle_status make_tape(block_recut *self, const block_recut *earlier, span unread,
                               arena *memory, riffle_error *err) {
    if (unread.count > REPACKED_SAMPLES_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its open window has %" PRIu64 " samples left, and at most %d can be cut at a "
                    "new `seq_len`; change the length later in the window, or set its `restart`",
                    unread.count, REPACKED_SAMPLES_MAX);
    piece_list pieces = {0};
    span_list labels = {0};
    riffle_status status = list_labels(earlier, unread, &pieces, &labels, err);
    if (status == RIFFLE_OK)
        status = keep_fragments(self, &labels, memory, err);
    free(pieces.items);
    free(labels.items);
    return status;
}

riffle_status block_recut_make(const block_recut *earlier, uint64_t given, uint64_t seq_len,
                               uint64_t key, arena *memory, block_recut *out, riffle_error *err) {
    const uint64_t epoch = earlier->epoch, tape = earlier->tape_samples;
    order old = earlier->blocks;
    /* The first window of which nothing has been given. */
    const uint64_t next = earlier->later + max_u64(given, tape) - tape;
    const uint64_t window = next > 0 ? order_window_of(&old, epoch, next - 1) + 1 : 0;
    const uint64_t open_end = order_window_start(&old, epoch, window) - earlier->later + tape;

    *out = (block_recut){.range = earlier->range,
                         .epoch = epoch,
                         .seq_len = seq_len,
                         .block_labels = earlier->block_labels};
    order_spec spec = old.spec;
    spec.block_samples = ceil_div(out->block_labels, seq_len);
    const uint64_t labels = out->range.count - 1;
    order_init(&out->blocks, &spec, old.key,
               labels / out->block_labels * spec.block_samples +
                   ceil_div(labels % out->block_labels, seq_len));
    out->later = order_window_start(&out->blocks, epoch, window);
    TRY(make_tape(out, earlier, (span){given, open_end - given}, memory, err));
    feistel_init(&out->tape_order, max_u64(out->tape_samples, 1), key);
    out->samples = out->tape_samples + out->blocks.units - out->later;
    return RIFFLE_OK;
}

static riffle_status find_in_tape(const block_recut *self, span tokens, span_list *out,
                                  riffle_error *err) {
    for (size_t f = 0; f < self->fragment_count; f++) {
        span held = span_overlap(self->fragments[f], tokens);
        held.first += self->starts[f] - self->fragments[f].first;
        const span units = concat_find(tape_cells(self), held, self->seq_len, self->tape_samples);
        for (uint64_t unit = units.first; unit < span_end(units); unit++)
            TRY(ARRAY_PUSH(out, ((span){feistel_inverse(&self->tape_order, unit), 1}), err));
    }
    return RIFFLE_OK;
}

riffle_status block_recut_find(const block_recut *self, order *blocks, span tokens, span_list *out,
                               riffle_error *err) {
    const uint64_t labels = self->block_labels;
    const span numbers =
        concat_find(self->range, tokens, labels, concat_samples(self->range.count, labels, false));
    for (uint64_t number = numbers.first; number < span_end(numbers); number++) {
        const span block = concat_span(self->range, labels, number);
        const span units = concat_find(block, tokens, self->seq_len,
                                       concat_samples(block.count, self->seq_len, false));
        for (uint64_t unit = units.first; unit < span_end(units); unit++) {
            const uint64_t index =
                order_index_of(blocks, self->epoch, number * blocks->spec.block_samples + unit);
            if (index >= self->later)
                TRY(ARRAY_PUSH(out, ((span){index - self->later + self->tape_samples, 1}), err));
        }
    }
    return find_in_tape(self, tokens, out, err);
}
