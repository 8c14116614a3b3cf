/* What opening learns about the sources: their files, sizes, fingerprints and resolved settings.
 *
 * open.h builds it, the same on every rank. After that it never changes, so any thread may read it.
 * It owns the corpus and its own copy of each source's settings. */
#ifndef RUNTIME_CATALOG_CATALOG_H
#define RUNTIME_CATALOG_CATALOG_H

#include "base/rows.h"
#include "io/corpus.h"
#include "io/exclusions.h"
#include "runtime/mpi/comm.h"
#include "runtime/settings/config.h"
#include "shuffle/source.h"

/* What one rank learns by reading samples of a source, and sends to the others. */
typedef struct source_fingerprint {
    uint64_t hash;
    span range;                             /* see stream_source */
    span tokens;                            /* the tokens that it covers */
    uint32_t sampled_rows, unlabelled_rows; /* see label_search_rows */
    uint64_t held_out; /* a hash of samples of its `holdout`, or 0 if it has none */
} source_fingerprint;

enum { LABELLING_SIZE = 128, FILE_GROUPS_MAX = 32 };

/* See file_order.h. Zeroed for a source of one file. */
typedef struct file_order {
    uint64_t sizes;                   /* a hash of the files' token counts, in order */
    uint64_t groups;                  /* how many runs of files, of nearly equal length */
    uint32_t tokens[FILE_GROUPS_MAX]; /* for each, a hash of its files' sampled tokens */
} file_order;

typedef struct catalog_source {
    source_settings settings;       /* with defaults filled in, and its own copy of each text */
    uint32_t planes;                /* how many of the token_planes are read */
    uint64_t bos;                   /* the id that begins a sequence, or COUNT_WORD for none */
    bool has_given_eos;             /* the settings gave its `eos`, and not the files */
    bool has_given_holdout;         /* even one of 0 */
    bool drops_unlabelled;          /* it drops documents that truncation leaves no label */
    char labelling[LABELLING_SIZE]; /* see identity_labelling */
    file_order file_order;
    exclusions exclusions;
} catalog_source;

/* What a source's first tokens and documents are. A saved state that knew only so many has the same
 * source if the hash is its fingerprint. See prefix.h. */
typedef struct source_prefix {
    uint64_t source, tokens, documents;
    uint64_t is_holdout; /* then only `found.held_out` is read, as if it held `tokens` out */
    source_fingerprint found;
    span added; /* the `range` of the rest, as in stream_source */
    uint64_t added_tokens;
} source_prefix;

typedef ARRAY_OF(source_prefix) prefix_list;

/* Sources that the settings no longer list, but that a replay needs: a config for each. */
typedef ARRAY_OF(riffle_config *) retired_sources;

/* In each array and in the corpus, the `listed` sources come first, sorted by name. The retired
 * ones follow. */
typedef struct catalog {
    job_settings job;
    corpus corpus;
    stream_spec spec;
    uint32_t listed;
    catalog_source *sources;
    stream_source *stream_sources;
    source_fingerprint *fingerprints;
    uint64_t *eos; /* by source: the id that ends a sequence, or COUNT_WORD for none */
    bool has_groups;
    uint32_t planes; /* the most of any source */
    riffle_transform transform;
    void *transform_context;
    /* These two are for the trainer's thread alone, which changes them after opening. */
    prefix_list prefixes;
    bool has_stalled; /* a thread may still read the rest, which must then be leaked */
} catalog;

void catalog_clear(catalog *self);

/* Gives notices about what can be read, but perhaps not as the user means. */
void catalog_warn(const catalog *self, const notifier *notices);

/* True, with advice in `text`, if a rank that shares the reading with `members` ranks would open
 * its files again and again. */
bool catalog_lacks_descriptors(const catalog *self, uint64_t members, riffle_error *text);

/* The first source of that name from number `from` on, or the source count. */
uint32_t catalog_find(const catalog *self, const char *name, uint32_t from);

/* The tokens that a stream may read of a source. If it grows, its `range` may lie anywhere. */
static inline span catalog_readable_tokens(const catalog *self, uint32_t s) {
    return self->sources[s].settings.grows ? (span){0, self->corpus.sources.items[s].tokens}
                                           : self->fingerprints[s].tokens;
}

/* Whether the settings and files alone call for marks (see row_format) in every round. */
bool catalog_always_has_marks(const catalog *self);

row_format catalog_row_format(const catalog *self, uint64_t seq_len);

#endif
