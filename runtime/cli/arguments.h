/* Parses the command line. One table in arguments.c has the flags of all subcommands, and drives
 * their help, man pages and completion too. The main thread parses once. The result owns its lists,
 * and its texts point into argv. */
#ifndef RUNTIME_CLI_ARGUMENTS_H
#define RUNTIME_CLI_ARGUMENTS_H

#include "base/array.h"
#include "io/format.h"
#include "riffle.h"
#include "runtime/settings/values.h"

#include <jansson.h>

enum { REPEATS_MAX = 99 };

#define NOT_GIVEN UINT64_MAX

/* The values of --bounds. */
enum { FROM_UNSET = -1, FROM_STORED, FROM_EOS, FROM_FILES, FROM_NONE };

/* A count that was not given is NOT_GIVEN, and a text NULL. */
typedef struct arguments {
    char **operands;
    int operand_count;
    bool help, json, force, digest, no_loss_mask, rollback;
    const char *dataset, *tokenizer, *ckpt, *from, *dump, *dir, *sparse_dir, *parts;
    int dtype, bounds;
    uint64_t eos, vocab_size, samples, step, save_every, tokens, repeats, seq_len, shards, steps;
    const char *control, *replay, *journal, *source, *documents, *exclude;
    uint64_t sources, sync_every, warm_up, sample, token, document, replicas;
    optional_decimal step_ms, seconds;
    string_list sets;
    const char *part_datasets[PART_INDEX];
    string_list part_paths[PART_INDEX];
    optional_integer ignore_label;
    bool invert_mask, no_invert_mask, partial_mask, mix_tokenizers, every_node;
} arguments;

typedef enum flag_kind {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_COUNT,
    FLAG_INTEGER,
    FLAG_DECIMAL,
    FLAG_CHOICE,
    FLAG_LIST
} flag_kind;

typedef struct flag {
    const char *name, *value_name; /* FILE, PATH, PREFIX and DIR are completed as paths */
    flag_kind kind;
    size_t offset;
    const char *help;
    uint64_t min, max;
    const char *const *choices;
} flag;

typedef struct syntax {
    const char *name;
    const char *operands; /* as help shows them */
    int operands_min, operands_max;
    const char *const *flags; /* besides --json and --help; ending in NULL */
} syntax;

/* argv[0] is the subcommand. Clear `self` even after a failure. */
riffle_status arguments_parse(arguments *self, const syntax *syntax, int argc, char **argv,
                              riffle_error *err);
void arguments_clear(arguments *self);

/* Walks through the flags of a subcommand, or of all if `syntax` is NULL. Begin with a `previous`
 * of NULL; the end is NULL too. */
const flag *arguments_next_flag(const syntax *syntax, const flag *previous);

void arguments_print_flags(const syntax *syntax);

/* Applies each --set. */
riffle_status arguments_apply_sets(const arguments *self, riffle_config *config, riffle_error *err);

/* Loads the CONFIG operand, and applies each --set. Destroy *config even after a failure. */
riffle_status arguments_load_config(const arguments *self, riffle_config **config,
                                    riffle_error *err);

/* Errors from reading files advise a setting, such as `dtype`. For a subcommand that takes flags
 * instead, this adds the flags of those names to the message. Returns `status`. */
riffle_status arguments_point_to_flags(const syntax *syntax, riffle_status status,
                                       riffle_error *err);

static inline uint64_t given_or(uint64_t count, uint64_t otherwise) {
    return count == NOT_GIVEN ? otherwise : count;
}

/* For ranks to compare their flags; NULL when out of memory. */
json_t *arguments_count_as_text(uint64_t count);

#endif
