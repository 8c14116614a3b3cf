/* What makes a source the same source: its content, and every setting that decides its samples and
 * their order. A saved cursor means something only for a source of the same identity, so a resume
 * and a replay compare these. An identity is plain data, and any thread may use one. */
#ifndef RUNTIME_CATALOG_SOURCE_IDENTITY_H
#define RUNTIME_CATALOG_SOURCE_IDENTITY_H

#include "runtime/catalog/catalog.h"
#include "runtime/settings/options.h"

/* A setting that has its default or no effect is unset, and is left out of a file. So a later
 * release can add a setting without changing the identities that users have stored. */
typedef struct source_identity {
    uint64_t seq_len, seed, block_samples, window_blocks, bos, eos, min_length, max_length, holdout;
    int shuffle, packing, tail, add_eos, overlong;
    int drops_unlabelled, split, evaluation;
    char range[OPTION_TEXT_SIZE];
    /* The counts are of the whole source, but under `split: validation` of the holdout alone, which
     * stays the same as the source grows. `documents` is 0 under `concat`. */
    uint64_t tokens, documents, fingerprint;
} source_identity;

/* The settings in an identity are numbered from 0. Those of the whole job come first. */
enum { IDENTITY_JOB_SETTINGS = 7, IDENTITY_SETTINGS = 17 };

source_identity identity_of_source(const catalog *catalog, uint32_t source);

/* A total order, in which equal identities give 0. It does not look at `seq_len`, since a resume
 * can carry a cursor over to another. */
int identity_compare(const source_identity *a, const source_identity *b);

/* Whether the two have the same settings, and `today` has more tokens or documents but no fewer. */
bool identity_has_grown(const source_identity *today, const source_identity *saved);

/* What its `range` setting alone selects. Empty if that cannot be read. */
span identity_range(const source_identity *self);

/* Fails, naming the first field in which the two differ. */
riffle_status identity_refuse(const source_identity *today, const source_identity *saved,
                              riffle_error *err);

const char *identity_setting_name(size_t setting);

/* As users write the value, or NULL if it is unset. `buffer` may be used for it. */
const char *identity_format_setting(const source_identity *self, size_t setting,
                                    char buffer[OPTION_TEXT_SIZE]);

/* The reverse. False if `text` is no value of that setting. */
bool identity_parse_setting(source_identity *self, size_t setting, const char *text);

/* Describes the settings that decide a source's labels and sequences, but not its order. A resume
 * may change them, and a replay must follow that. */
void identity_labelling(const catalog *catalog, uint32_t source, char text[LABELLING_SIZE]);

/* The hash of the `exclude` list in such a description, or 0 if it has none. */
uint64_t identity_exclusions_hash(const char *labelling);

/* The part of such a description which says that the files' loss mask is read. */
#define LABELLING_STORED_MASK ", stored mask"

#endif
