/* Every file of a job, with each source's files seen as one array of tokens. */
#ifndef IO_CORPUS_H
#define IO_CORPUS_H

#include "base/array.h"
#include "base/crew.h"
#include "io/reader.h"

enum { CORPUS_FILES_MAX = 4000000, READ_THREADS_MAX = CREW_HANDS_MAX };

typedef struct token_file {
    char *path;
    uint32_t source;
    uint64_t first;          /* the source's tokens that come before this file's */
    uint64_t first_document; /* likewise */
    file_layout layout;
} token_file;

typedef struct corpus_source {
    read_options options;
    size_t first_file, file_count;
    uint64_t tokens;
    uint64_t documents;         /* or rows; empty ones included */
    bool has_bounds;            /* every file with tokens stores bounds, or has rows */
    bool has_loss_mask;         /* some file has one */
    bool has_labels;            /* all files have them, already shifted */
    size_t file_without_bounds; /* in the corpus, unless it has bounds */
} corpus_source;

/* Zeroed is empty. Add the sources, fill in each file's layout, then call corpus_measure. */
typedef struct corpus {
    ARRAY_OF(token_file) files;
    ARRAY_OF(corpus_source) sources;
    unsigned read_threads; /* the most that each of its readers uses; 0 is 1 */
    unsigned width;        /* of a compact token: 2 bytes if that holds every file's type, else 4 */
    uint64_t listed_at;    /* by identity_time */
    uint64_t retries;      /* that probing needed, on all ranks */
    _Atomic size_t touched_file; /* see corpus_note_touched; plus 1, or 0 */
} corpus;

/* Copies its arguments. */
riffle_status corpus_add_source(corpus *self, const string_list *paths, const read_options *options,
                                riffle_error *err);

/* Looks into one file and fills in its layout. */
riffle_status corpus_probe(corpus *self, size_t file, riffle_error *err);

/* Adds up the sources. Refuses one that has a file twice, or labels in some files only. */
riffle_status corpus_measure(corpus *self, riffle_error *err);

/* Tells of files that can be read, but perhaps not as the user means. */
void corpus_warn(const corpus *self, const notifier *notices);

/* For any thread that reads: notes the first file whose time has changed, though its content seems
 * the same. */
void corpus_note_touched(const corpus *self, size_t file);

/* Tells of that file, if there is one, and says whether there is. */
bool corpus_warn_of_touch(const corpus *self, const notifier *notices);

/* The file that holds token number `token` of a source. */
size_t corpus_file_at(const corpus *self, uint32_t source, uint64_t token);

/* The file that holds document number `document` of a source. */
size_t corpus_file_of_document(const corpus *self, uint32_t source, uint64_t document);

void corpus_clear(corpus *self);

#endif
