/* Rows of a plain `concat` source, from pieces that are made by hand. */
#include "runtime/engine/row_builder.h"
#include "tests/support/workspace.h"

#include <string.h>

enum { LENGTH = 6, ROWS = 3, EOS = 13, PAD = 1, NO = MASKED_LABEL };

typedef struct expanded {
    int32_t inputs[ROWS][LENGTH], labels[ROWS][LENGTH], positions[ROWS][LENGTH];
    bool had_marks;
} expanded;

/* Builds a round of two samples and a filler row, in which each token is its own number. */
static expanded build(const sample_ranges samples[2]) {
    corpus_source stored;
    memset(&stored, 0, sizeof stored);
    const catalog plain = {.job = {.pad_id = PAD},
                           .corpus = {.width = 2, .sources.items = &stored},
                           .spec.source_count = 1,
                           .sources = &(catalog_source){.bos = COUNT_WORD, .planes = 1},
                           .stream_sources = &(stream_source){0},
                           .eos = &(uint64_t){EOS},
                           .planes = 1};
    const round_shape shape = {ROWS, 1, 1, catalog_row_format(&plain, LENGTH)};
    row_builder builder;
    read_round round;
    MUST(row_builder_init(&builder, &plain, &shape, &problem));
    MUST(round_allocate(&round, &shape, &problem));
    memset(round.marks, 0xa5, row_marks_offset(&shape.format, ROWS) * sizeof(uint64_t));
    row_builder_begin(&builder, &round, ROWS);
    for (size_t row = 0; row < 2; row++) {
        MUST(row_builder_lay_out(&builder, &round, row, row, &samples[row], &problem));
        for (size_t i = 0; i < samples[row].piece_count; i++) {
            const piece *part = &samples[row].pieces[i];
            void *to = row_builder_destination(&builder, &round, row, 0, part, PLANE_TOKENS);
            for (uint64_t token = 0; token < part->tokens.count; token++)
                ((uint16_t *)to)[token] = (uint16_t)(part->tokens.first + token);
        }
    }
    MUST(row_builder_finish(&builder, &round, ROWS, &problem));
    expanded out = {.had_marks = round.has_marks};
    const compact_rows rows = round_rows_of(&round, &shape, 0);
    expand_batch(&builder.whole, &rows,
                 &(riffle_batch){0, RIFFLE_INT32, out.inputs, out.labels, out.positions});
    round_free(&round);
    row_builder_clear(&builder);
    return out;
}

Test(row_builder, a_round_gets_marks_only_for_a_sample_of_fragments) {
    const sample_ranges whole = {.length = 5, .piece_count = 1, .pieces = &(piece){{11, 5}}};
    const piece fragments[] = {{.tokens = {20, 2}, .masked = 1},
                               {.tokens = {30, 2}, .column = 2, .masked = 1},
                               {.tokens = {32, 3}, .column = 4, .masked = 2, .continues = true}};
    const sample_ranges joined = {.length = 7, .piece_count = 3, .pieces = fragments};
    expanded expected = {
        .inputs = {{11, 12, 13, 14, 15, PAD}, {11, 12, 13, 14, 15, PAD}, {1, 1, 1, 1, 1, 1}},
        .labels = {{12, 13, 14, 15, NO, NO}, {12, 13, 14, 15, NO, NO}, {NO, NO, NO, NO, NO, NO}},
        .positions = {{0, 1, 2, 0, 1, 2}, {0, 1, 2, 0, 1, 2}, {0, 1, 2, 3, 4, 5}}};
    expanded got = build((sample_ranges[]){whole, whole});
    cr_assert(!got.had_marks && memcmp(&got, &expected, offsetof(expanded, had_marks)) == 0);

    memcpy(expected.inputs[1], (int32_t[]){20, 21, 30, 31, 32, 33}, sizeof *expected.inputs);
    memcpy(expected.labels[1], (int32_t[]){21, NO, 31, NO, NO, 34}, sizeof *expected.labels);
    memcpy(expected.positions[1], (int32_t[]){0, 1, 0, 1, 2, 3}, sizeof *expected.positions);
    got = build((sample_ranges[]){whole, joined});
    cr_assert(got.had_marks && memcmp(&got, &expected, offsetof(expanded, had_marks)) == 0);
}
