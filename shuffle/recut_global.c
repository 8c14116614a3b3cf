#include "shuffle/recut_global.h"

#include "shuffle/concat.h"

global_recut global_recut_windows(span range, uint64_t seq_len, uint64_t key,
                                  const global_recut *below, uint64_t given) {
    global_recut self = {.range = range,
                         .seq_len = seq_len,
                         .samples = concat_samples(range.count, seq_len, false),
                         .below = below,
                         .given = given};
    feistel_init(&self.order, self.samples, key);
    return self;
}

/* The cell of a tape at which its fragment number `fragment` begins. */
static uint64_t fragment_start(const global_recut *tape, uint64_t fragment) {
    assert(tape->below);
    return fragment * (tape->below->seq_len + 1) -
           (fragment > tape->short_sample ? tape->missing : 0);
}

static uint64_t fragment_holding(const global_recut *tape, uint64_t cell) {
    const uint64_t fragment = cell / (tape->below->seq_len + 1);
    return cell >= fragment_start(tape, fragment + 1) ? fragment + 1 : fragment;
}

global_recut global_recut_tape(uint64_t seq_len, const global_recut *below, uint64_t given) {
    global_recut self = *below;
    if (below->is_tape) {
        self.cells.first += given * below->seq_len;
        self.cells.count -= given * below->seq_len;
    } else {
        const uint64_t last = feistel_inverse(&below->order, below->samples - 1);
        self = (global_recut){.range = below->range,
                              .below = below,
                              .given = given,
                              .is_tape = true,
                              .short_sample = last >= given ? last - given : UINT64_MAX,
                              .missing = below->samples * below->seq_len + 1 - below->range.count};
        self.cells.count = fragment_start(&self, below->samples - given);
    }
    self.seq_len = seq_len;
    self.samples = concat_samples(self.cells.count, seq_len, false);
    return self;
}

/* Where a layer has a token as a label, if it does. The same holds for `run` tokens from that one
 * on, in rising columns. */
typedef struct label_place {
    bool exists;
    uint64_t index, column, run;
} label_place;

static label_place place_of(const global_recut *self, uint64_t token);

/* The place in the layer below, which exists only if it was still to come. */
static label_place unread_place(const global_recut *self, uint64_t token) {
    label_place place = place_of(self->below, token);
    place.exists &= place.index >= self->given;
    return place;
}

/* Takes a place to the label `offset` cells after the first of a run of samples, 1 or more. */
static label_place cut_at(label_place place, uint64_t offset, uint64_t seq_len) {
    place.index = (offset - 1) / seq_len;
    place.column = offset - place.index * seq_len;
    place.run = min_u64(place.run, seq_len + 1 - place.column);
    return place;
}

static label_place place_of(const global_recut *self, uint64_t token) {
    if (token == self->range.first)
        return (label_place){.run = 1};
    label_place place =
        self->below ? unread_place(self, token) : (label_place){.exists = true, .run = UINT64_MAX};
    if (!place.exists)
        return place;
    if (!self->is_tape) {
        place = cut_at(place, token - self->range.first, self->seq_len);
        place.index = feistel_inverse(&self->order, place.index);
        return place;
    }
    const uint64_t cell = fragment_start(self, place.index - self->given) + place.column;
    if (cell <= self->cells.first)
        return (label_place){.run = min_u64(place.run, self->cells.first + 1 - cell)};
    return cut_at(place, cell - self->cells.first, self->seq_len);
}

static span window_at(const global_recut *windows, uint64_t index) {
    return concat_span(windows->range, windows->seq_len, feistel_forward(&windows->order, index));
}

/* Appends tokens of one window as one sequence. A piece can mask only its first tokens, so a new
 * one begins with each run that was given before. */
static riffle_status add_sequence(const global_recut *windows, span tokens, bool has_lead,
                                  piece_list *out, riffle_error *err) {
    piece next = {.tokens = {tokens.first, has_lead}, .masked = has_lead};
    for (uint64_t token; (token = span_end(next.tokens)) < span_end(tokens);) {
        const label_place place = windows->below ? unread_place(windows, token)
                                                 : (label_place){.exists = true, .run = UINT64_MAX};
        if (!place.exists && next.masked < next.tokens.count) {
            TRY(piece_append(out, next, err));
            next = (piece){.tokens.first = token, .continues = true};
        }
        const uint64_t run = min_u64(place.run, span_end(tokens) - token);
        next.tokens.count += run;
        next.masked += place.exists ? 0 : (uint32_t)run;
    }
    return piece_append(out, next, err);
}

riffle_status global_recut_pieces(const global_recut *self, uint64_t index, piece_list *out,
                                  riffle_error *err) {
    if (!self->is_tape)
        return add_sequence(self, window_at(self, index), false, out, err);
    const span cells = concat_span(self->cells, self->seq_len, index);
    for (uint64_t fragment = fragment_holding(self, cells.first), start;
         (start = fragment_start(self, fragment)) < span_end(cells); fragment++) {
        const span window = window_at(self->below, self->given + fragment);
        const span own = span_overlap(cells, (span){start, window.count});
        TRY(add_sequence(self->below, (span){window.first + own.first - start, own.count},
                         own.first == start, out, err));
    }
    return RIFFLE_OK;
}

riffle_status global_recut_find(const global_recut *self, span tokens, span_list *out,
                                riffle_error *err) {
    const global_recut *windows = self->is_tape ? self->below : self;
    const span units = concat_find(self->range, tokens, windows->seq_len, windows->samples);
    for (uint64_t unit = units.first; unit < span_end(units); unit++) {
        span found = {feistel_inverse(&windows->order, unit), 1};
        if (self->is_tape && found.first < self->given)
            continue;
        if (self->is_tape) {
            const span window = concat_span(self->range, windows->seq_len, unit);
            span held = span_overlap(window, tokens);
            held.first += fragment_start(self, found.first - self->given) - window.first;
            found = concat_find(self->cells, held, self->seq_len, self->samples);
        }
        TRY(ARRAY_PUSH(out, found, err));
    }
    return RIFFLE_OK;
}
