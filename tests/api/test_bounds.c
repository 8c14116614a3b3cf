/* Document bounds in any order, through a registered reader whose files are a formula. */
#include "base/arithmetic.h"
#include "io/format_table.h"
#include "io/read/bounds.h"
#include "io/read/gather.h"
#include "riffle_files.h"
#include "shuffle/keys.h"
#include "tests/support/workspace.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A file says how many documents it has. They have 0, 1, 2, 3, 0, ... tokens, which count up. */
static uint64_t start_of(uint64_t document) {
    return document / 4 * 6 + (uint64_t[]){0, 0, 1, 3}[document % 4];
}

static uint64_t entries_read, faults_left;

static int recognises(void *context, const char *path, const void *head, size_t head_bytes) {
    (void)context, (void)path;
    return head_bytes > 5 && memcmp(head, "docs ", 5) == 0;
}

static riffle_status open_formula(void *context, const char *path, riffle_file_info *info,
                                  void **file, riffle_error *err) {
    (void)context, (void)file, (void)err;
    char text[32] = "";
    FILE *stream = fopen(path, "r");
    cr_assert(stream && fgets(text, sizeof text, stream));
    fclose(stream);
    info->documents = strtoull(text + 5, NULL, 10);
    info->tokens = start_of(info->documents);
    info->type = RIFFLE_TOKEN_UINT16;
    return RIFFLE_OK;
}

static riffle_status read_tokens(void *file, uint64_t first, uint64_t count, void *ids,
                                 riffle_error *err) {
    (void)file;
    if (faults_left > 0) {
        faults_left--;
        error_set(err, RIFFLE_ERR_IO, "no answer");
        errno = ESTALE;
        return RIFFLE_ERR_IO;
    }
    for (uint64_t i = 0; i < count; i++)
        ((uint16_t *)ids)[i] = (uint16_t)(first + i);
    return RIFFLE_OK;
}

static riffle_status read_offsets(void *file, uint64_t first, uint64_t count, uint64_t *offsets,
                                  riffle_error *err) {
    (void)file, (void)err;
    entries_read += count;
    for (uint64_t i = 0; i < count; i++)
        offsets[i] = start_of(first + i);
    return RIFFLE_OK;
}

static void close_formula(void *file) {
    (void)file;
}

static const riffle_reader formula = {sizeof formula, "formula",   NULL,         recognises,
                                      open_formula,   read_tokens, read_offsets, close_formula};
static corpus files;
static bounds *index_of_files;

/* Whole fours of documents, so that the formula also holds for the source. */
static void open_source(const char *last_file) {
    listed_file paths[] = {{.path = "a"}, {.path = "empty"}, {.path = "b"}};
    write_text("a", "docs 1000");
    write_text("empty", "docs 0");
    write_text("b", last_file);
    MUST(riffle_register_reader(&formula, &problem));
    MUST(corpus_add_source(&files, &(listing){.files = {paths, 3, 3}},
                           &(read_options){.dtype = DTYPE_UNSET}, &problem));
    for (size_t i = 0; i < LENGTH_OF(paths); i++) {
        file_layout layout;
        MUST(format_probe(paths[i].path, &files.sources.items->options, &layout, &(file_details){0},
                          &problem));
        MUST(corpus_set_layout(&files, i, &layout, &problem));
    }
    MUST(corpus_measure(&files, &problem));
    MUST(bounds_create(&files, &index_of_files, &problem));
    cr_assert(files.sources.items->has_bounds);
    cr_assert_eq(entries_read, 0);
}

static void close_source(void) {
    bounds_destroy(index_of_files);
    corpus_clear(&files);
    workspace_leave();
}

TestSuite(bounds, .init = workspace_enter, .fini = close_source);

static void check_random_documents(uint64_t seed) {
    enum { COUNT = 5000 };
    static uint64_t documents[COUNT];
    static span found[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        documents[i] =
            avalanche(seed * COUNT + i + 1) % (i % 8 ? files.sources.items->documents : 1004);
    MUST(bounds_read(index_of_files, 0, documents, COUNT, found, &problem));
    size_t wrong = 0;
    for (size_t i = 0; i < COUNT; i++)
        wrong += found[i].first != start_of(documents[i]) || found[i].count != documents[i] % 4;
    cr_assert_eq(wrong, 0);
}

Test(bounds, of_an_index_far_larger_than_the_cache) {
    open_source("docs 40000000000");
    for (uint64_t round = 0; round < 8; round++)
        check_random_documents(round / 2);
}

Test(bounds, of_a_small_index_are_read_once) {
    open_source("docs 200000");
    for (uint64_t round = 0; round < 8; round++)
        check_random_documents(round);
    cr_assert_leq(entries_read, 201002);
}

Test(bounds, find_the_document_that_holds_a_token) {
    open_source("docs 1000");
    for (uint64_t token = 0; token < 3000; token++) {
        uint64_t document;
        MUST(bounds_find(index_of_files, 0, token, &document, &problem));
        const uint64_t offset = token % 6;
        cr_assert_eq(document, token / 6 * 4 + 1 + (offset >= 1) + (offset >= 3));
    }
}

Test(bounds, retries_are_counted_and_bounded) {
    open_source("docs 1000");
    gather *reads;
    uint16_t token;
    MUST(gather_create(&files, true, 1, &reads, &problem));
    faults_left = 2;
    MUST(gather_read_one(reads, 0, PLANE_TOKENS, 7, 1, &token, &problem));
    cr_assert_eq(token, 7);
    cr_assert_eq(gather_round_totals(reads).retries, 2);
    faults_left = 100;
    MUST_FAIL(gather_read_one(reads, 0, PLANE_TOKENS, 7, 1, &token, &problem), RIFFLE_ERR_IO,
              "a: the reader");
    cr_assert_eq(gather_round_totals(reads).retries, 4);
    gather_destroy(reads);
    MUST_FAIL(riffle_register_reader(&formula, &problem), RIFFLE_ERR_USAGE, "already");
}
