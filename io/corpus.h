/* The table of all files of a job, which presents each source's files as one array of tokens.
 *
 * Opening builds it, the same on every rank. After that any thread may read it, and only its atomic
 * fields change. It owns its paths, and holds no open file. */
#ifndef IO_CORPUS_H
#define IO_CORPUS_H

#include "base/array.h"
#include "base/thread_pool.h"
#include "io/format.h"
#include "io/layout_store.h"
#include "io/listing.h"

enum { CORPUS_FILES_MAX = 4000000, READ_THREADS_MAX = POOL_THREADS_MAX };

/* A file of tokens, or a companion: a separate file that holds the mask, or another part, of a
 * token file. */
typedef struct token_file {
    const char *path;
    uint32_t source;
    uint32_t group; /* see listed_file */
    /* By file_part, the number of the companion that holds it, or 0. Entry PART_TOKENS is the
     * number of the token file itself. */
    uint32_t companions[PART_INDEX];
    uint8_t holds; /* a file_part: PART_TOKENS, or a companion's part */

    /* Its file_layout. Set these with corpus_set_layout; token_file_layout gives the whole. */
    uint8_t largest_sampled, retries, unfinished;
    const file_kind *kind;
    uint64_t tokens, documents, sequences;
    unsigned char *words; /* see layout_store_words */

    _Atomic uint64_t zeros_at; /* see corpus_note_zeros; plus 1, or 0 */
    uint64_t first;            /* the source's tokens that come before this file's */
    uint64_t first_document;   /* and the same for documents */
} token_file;

/* It is zeroed until the file has been probed. */
void token_file_layout(const token_file *self, file_layout *out);

static inline file_layout layout_of(const token_file *file) {
    file_layout layout;
    token_file_layout(file, &layout);
    return layout;
}

/* How many values a part has. */
static inline uint64_t token_file_length(const token_file *self, file_part part) {
    return kind_length(self->kind, part, self->tokens, self->documents, self->sequences);
}

typedef struct corpus_source {
    read_options options;
    read_options companion_options[PART_INDEX];
    size_t first_file, file_count; /* of token files; their companions follow them */
    uint64_t tokens;
    uint64_t documents; /* or rows; empty ones included */
    uint64_t bytes;     /* of its token files; at most INT64_MAX */
    bool has_bounds;    /* every file with tokens stores bounds, or has rows */
    bool has_loss_mask; /* some file has one, or marks padding */
    bool has_padding, has_positions;
    bool has_flags;             /* its mask plane must be read */
    bool has_labels;            /* all files have them, already shifted */
    size_t file_without_bounds; /* the first such file, unless has_bounds */
    unfinished_file unfinished; /* under `grows`, the first of the files that are left out */
} corpus_source;

/* Zeroed is empty. Add the sources, fill in each file's layout, then call corpus_measure. */
typedef struct corpus {
    ARRAY_OF(token_file) files;
    ARRAY_OF(corpus_source) sources;
    layout_store store;
    unsigned read_threads; /* the most that each corpus_reader uses; 0 means 1 */
    unsigned width;        /* of a compact token: 2 bytes if that holds every file's type, else 4 */
    uint64_t listed_at;    /* by file_stamp_time */
    uint64_t retries;      /* that probing needed, on all ranks */
    bool skips_zero_runs;  /* set only to benchmark that check */
    _Atomic size_t touched_file; /* see corpus_note_touched; plus 1, or 0 */
    _Atomic size_t files_with_zeros;
} corpus;

typedef struct part_location {
    size_t file;
    file_part part;
} part_location;

/* Where a part of a token file is stored: in that file, or as the one array of a companion. */
static inline part_location corpus_locate(const corpus *self, size_t file, file_part part) {
    const size_t companion =
        part != PART_TOKENS && part < PART_INDEX ? self->files.items[file].companions[part] : 0;
    return companion ? (part_location){companion, PART_TOKENS} : (part_location){file, part};
}

static inline const read_options *corpus_options(const corpus *self, const token_file *file) {
    const corpus_source *source = &self->sources.items[file->source];
    return file->holds == PART_TOKENS ? &source->options : &source->companion_options[file->holds];
}

/* Copies its arguments, but for the dataset names in `options`, which must outlast the corpus. */
riffle_status corpus_add_source(corpus *self, const listing *listed, const read_options *options,
                                riffle_error *err);

/* The same in steps. A source's `count` token files come first, and then their companions. `owner`
 * is a token file's number in the source. */
riffle_status corpus_begin_source(corpus *self, size_t count, const unfinished_file *unfinished,
                                  const read_options *options, riffle_error *err);
riffle_status corpus_add_file(corpus *self, const char *path, uint32_t group, riffle_error *err);
riffle_status corpus_add_companion(corpus *self, const char *path, size_t owner, file_part part,
                                   riffle_error *err);

riffle_status corpus_set_layout(corpus *self, size_t file, const file_layout *layout,
                                riffle_error *err);

/* Removes the files that lie past a source's `file_count`, after that was lowered, and their
 * companions. The others get new numbers. */
void corpus_compact(corpus *self);

/* Adds up the sources, once all files are probed. Follow it with source_check. */
riffle_status corpus_measure(corpus *self, riffle_error *err);

/* The file that holds token number `token` of a source. */
size_t corpus_file_at(const corpus *self, uint32_t source, uint64_t token);

/* The file that holds document number `document` of a source. */
size_t corpus_file_of_document(const corpus *self, uint32_t source, uint64_t document);

void corpus_clear(corpus *self);

#endif
