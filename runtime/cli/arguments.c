#include "runtime/cli/arguments.h"

#include "base/arithmetic.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const bounds_names[] = {"stored", "eos", "files", "none", NULL};

#define FLAG(spelling, value, type, field)                                                         \
    .name = (spelling), .value_name = (value), .kind = FLAG_##type,                                \
    .offset = offsetof(arguments, field)

#define PART_FLAGS(part, key, what)                                                                \
    {FLAG(key "-dataset", "NAME", TEXT, part_datasets[part]),                                      \
     .help = "the HDF5 dataset of " what ", or none"},                                             \
    {                                                                                              \
        FLAG(key "-path", "PATH", LIST, part_paths[part]),                                         \
            .help = "files of " what ", one for each token file; or none"                          \
    }

static const flag flags[] = {
    {FLAG("samples", "N", COUNT, samples), .max = COUNT_MAX,
     .help = "stop once the position is N or more"},
    {FLAG("sample", "N", COUNT, sample), .max = COUNT_MAX, .help = "its number in the stream"},
    {FLAG("source", "NAME", TEXT, source), .help = "needed if there are several"},
    {FLAG("token", "T", COUNT, token), .max = COUNT_MAX, .help = "its number in the source"},
    {FLAG("document", "D", COUNT, document), .max = COUNT_MAX, .help = "its number in the source"},
    {FLAG("journal", "FILE", TEXT, journal), .help = "follow this journal"},
    {FLAG("replay", "FILE", TEXT, replay),
     .help = "follow this journal, or the one in this folder"},
    {FLAG("control", "FILE", TEXT, control),
     .help = "take new weights from this file while running"},
    {FLAG("sync-every", "K", COUNT, sync_every), .min = 1, .max = COUNT_MAX,
     .help = "look at that file and at signals every K batches, not every 0.1 s"},
    {FLAG("warm-up", "K", COUNT, warm_up), .max = COUNT_MAX,
     .help = "leave the first K batches out of the timing"},
    {FLAG("replicas", "N", COUNT, replicas), .min = 1, .max = MIB * 16,
     .help = "data-parallel replicas, for the memory and the reads (a full group)"},
    {FLAG("documents", "FILE", TEXT, documents),
     .help = "take the lengths for `padding` from this token file"},
    {FLAG("step-ms", "MS", DECIMAL, step_ms), .help = "sleep after each batch"},
    {FLAG("ckpt", "DIR", TEXT, ckpt), .help = "the run's checkpoint folder"},
    {FLAG("from", "DIR", TEXT, from),
     .help = "begin at a checkpoint there, and write nothing there"},
    {FLAG("rollback", "", SWITCH, rollback), .help = "let --step go back in the --ckpt folder"},
    {FLAG("step", "S", COUNT, step), .max = COUNT_MAX,
     .help = "resume from this step, not the newest"},
    {FLAG("save-every", "K", COUNT, save_every), .min = 1, .max = COUNT_MAX,
     .help = "save every K batches, as well as at the end"},
    {FLAG("digest", "", SWITCH, digest),
     .help = "hash the samples delivered; the same at any rank count"},
    {FLAG("dump", "PREFIX", TEXT, dump), .help = "write each rank's rows to PREFIX.<rank>.jsonl"},
    {FLAG("dtype", "TYPE", CHOICE, dtype), .choices = dtype_names,
     .help = "the type in files with no header, such as uint16"},
    {FLAG("dataset", "NAME", TEXT, dataset), .help = "the HDF5 dataset, where a file leaves doubt"},
    {FLAG("eos", "ID", COUNT, eos), .max = TOKEN_ID_MAX, .help = "the id that ends a document"},
    {FLAG("bounds", "FROM", CHOICE, bounds), .choices = bounds_names,
     .help = "the documents to record: stored, eos, files or none"},
    {FLAG("exclude", "FILE", TEXT, exclude),
     .help = "leave out the documents and tokens in this list"},
    {FLAG("no-loss-mask", "", SWITCH, no_loss_mask),
     .help = "leave out a mask or labels that lie beside the tokens"},
    PART_FLAGS(PART_MASK, "mask", "the loss mask"),
    PART_FLAGS(PART_LABELS, "labels", "the labels"),
    PART_FLAGS(PART_PADDING, "padding", "the attention mask"),
    PART_FLAGS(PART_POSITIONS, "positions", "the position ids"),
    {FLAG("ignore-label", "N", INTEGER, ignore_label),
     .help = "a stored label that means none, besides -100"},
    {FLAG("invert-mask", "", SWITCH, invert_mask), .help = "the mask is 0 where a token counts"},
    {FLAG("no-invert-mask", "", SWITCH, no_invert_mask), .help = "it is not, though it seems so"},
    {FLAG("partial-mask", "", SWITCH, partial_mask),
     .help = "allow files without the mask that others have"},
    {FLAG("mix-tokenizers", "", SWITCH, mix_tokenizers),
     .help = "allow files that record different tokenizers"},
    {FLAG("every-node", "", SWITCH, every_node),
     .help = "have each node check all, even if its files look shared"},
    {FLAG("vocab-size", "N", COUNT, vocab_size), .min = 1, .max = TOKEN_ID_MAX + UINT64_C(1),
     .help = "refuse ids of N or more"},
    {FLAG("tokenizer", "NAME", TEXT, tokenizer), .help = "record the tokenizer's name"},
    {FLAG("seq-len", "N", COUNT, seq_len), .min = 1, .max = COUNT_MAX,
     .help = "the sample length to judge reading by (4096)"},
    {FLAG("force", "", SWITCH, force), .help = "replace the output if it exists"},
    {FLAG("parts", "A,B", TEXT, parts), .help = "what to measure, or `all`"},
    {FLAG("shards", "N", COUNT, shards), .min = 10, .max = 1000000,
     .help = "how many files to open (50,000, and for metadata 2,000)"},
    {FLAG("sources", "N", COUNT, sources), .min = 10, .max = 16384,
     .help = "the larger count of sources to plan for (16,000)"},
    {FLAG("saved-steps", "N", COUNT, steps), .min = 10, .max = 1000000,
     .help = "the larger count of checkpoints in a folder (10,000)"},
    {FLAG("tokens", "N", COUNT, tokens), .min = 1, .max = COUNT_MAX / 8,
     .help = "how many tokens to plan for, or to generate"},
    {FLAG("dir", "DIR", TEXT, dir), .help = "where to generate data and save ($TMPDIR or /tmp)"},
    {FLAG("sparse-dir", "DIR", TEXT, sparse_dir),
     .help = "a file system that takes a sparse file of 200 TB (/dev/shm)"},
    {FLAG("seconds", "S", DECIMAL, seconds), .help = "length of each throughput measurement (1)"},
    {FLAG("repeats", "N", COUNT, repeats), .min = 1, .max = REPEATS_MAX,
     .help = "measurements behind each median (5)"},
    {FLAG("set", "KEY=VALUE", LIST, sets), .help = "override a setting; may be repeated"},
    {FLAG("json", "", SWITCH, json), .help = "print the result as one JSON object"},
    {FLAG("help", "", SWITCH, help), .help = "show this"}};

/* getopt_long returns this plus a flag's index in the table, which is above any short option. */
enum { FIRST_FLAG_CODE = 256 };

static bool takes(const syntax *syntax, const flag *candidate) {
    for (const char *const *name = syntax->flags; *name; name++)
        if (strcmp(*name, candidate->name) == 0)
            return true;
    return strcmp(candidate->name, "json") == 0 || strcmp(candidate->name, "help") == 0;
}

static riffle_status store(arguments *self, const flag *given, const char *text,
                           riffle_error *err) {
    void *field = (char *)self + given->offset;
    if (given->kind != FLAG_SWITCH && !*text)
        return FAIL(err, RIFFLE_ERR_USAGE, "its value is empty");
    switch (given->kind) {
    case FLAG_SWITCH:
        *(bool *)field = true;
        return RIFFLE_OK;
    case FLAG_TEXT:
        *(const char **)field = text;
        return RIFFLE_OK;
    case FLAG_COUNT:
        return value_count(text, given->min, given->max, field, err);
    case FLAG_INTEGER:
        ((optional_integer *)field)->given = true;
        return value_integer(text, &((optional_integer *)field)->value, err);
    case FLAG_DECIMAL:
        ((optional_decimal *)field)->given = true;
        return value_decimal(text, &((optional_decimal *)field)->value, err);
    case FLAG_CHOICE:
        return value_choice(text, given->choices, field, err);
    default:
        return string_list_add(field, err, "%s", text);
    }
}

static riffle_status refuse_flag(const syntax *syntax, const char *typed, riffle_error *err) {
    if (optopt >= FIRST_FLAG_CODE) {
        const flag *known = &flags[optopt - FIRST_FLAG_CODE];
        return FAIL(err, RIFFLE_ERR_USAGE, "--%s %s value", known->name,
                    known->kind == FLAG_SWITCH ? "takes no" : "needs a");
    }
    if (optopt != 0)
        return FAIL(err, RIFFLE_ERR_USAGE, "unknown flag -%c", optopt);
    nearest best = {.typed = typed + strspn(typed, "-")};
    for (size_t i = 0; i < LENGTH_OF(flags); i++)
        if (takes(syntax, &flags[i]))
            nearest_offer(&best, flags[i].name);
    error_set(err, RIFFLE_ERR_USAGE, "unknown flag %.80s", typed);
    if (best.word)
        error_append(err, " (did you mean --%s?)", best.word);
    return RIFFLE_ERR_USAGE;
}

static riffle_status parse(arguments *self, const syntax *syntax, int argc, char **argv,
                           riffle_error *err) {
    struct option known[LENGTH_OF(flags) + 1] = {0}, *next = known;
    for (size_t i = 0; i < LENGTH_OF(flags); i++) {
        if (flags[i].kind == FLAG_COUNT)
            *(uint64_t *)((char *)self + flags[i].offset) = NOT_GIVEN;
        if (takes(syntax, &flags[i]))
            *next++ = (struct option){flags[i].name, flags[i].kind != FLAG_SWITCH, NULL,
                                      FIRST_FLAG_CODE + (int)i};
    }
    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (code == '?')
            return refuse_flag(syntax, argv[optind - 1], err);
        if (code == 'h') {
            self->help = true;
        } else if (store(self, &flags[code - FIRST_FLAG_CODE], optarg, err) != RIFFLE_OK) {
            error_prepend(err, "--%s: ", flags[code - FIRST_FLAG_CODE].name);
            return err->status;
        }
    }
    self->operands = argv + optind;
    self->operand_count = argc - optind;
    if (!self->help &&
        (self->operand_count < syntax->operands_min || self->operand_count > syntax->operands_max))
        return FAIL(err, RIFFLE_ERR_USAGE, "usage: riffle %s %s", syntax->name, syntax->operands);
    return RIFFLE_OK;
}

riffle_status arguments_parse(arguments *self, const syntax *syntax, int argc, char **argv,
                              riffle_error *err) {
    *self = (arguments){.dtype = DTYPE_UNSET, .bounds = FROM_UNSET};
    const riffle_status status = parse(self, syntax, argc, argv, err);
    if (status == RIFFLE_ERR_USAGE)
        error_append(err, "; see `riffle %s --help`", syntax->name);
    return status;
}

void arguments_clear(arguments *self) {
    string_list_clear(&self->sets);
    for (file_part part = 0; part < PART_INDEX; part++)
        string_list_clear(&self->part_paths[part]);
}

const flag *arguments_next_flag(const syntax *syntax, const flag *previous) {
    for (const flag *next = previous ? previous + 1 : flags; next < flags + LENGTH_OF(flags);
         next++)
        if (!syntax || takes(syntax, next))
            return next;
    return NULL;
}

void arguments_print_flags(const syntax *syntax) {
    for (size_t i = 0; i < LENGTH_OF(flags); i++)
        if (takes(syntax, &flags[i]))
            printf("  --%s %-*s %s\n", flags[i].name, 21 - (int)strlen(flags[i].name),
                   flags[i].value_name, flags[i].help);
}

riffle_status arguments_apply_sets(const arguments *self, riffle_config *config,
                                   riffle_error *err) {
    for (size_t i = 0; i < self->sets.count; i++) {
        const char *pair = self->sets.items[i], *equals = strchr(pair, '=');
        if (!equals)
            return FAIL(err, RIFFLE_ERR_USAGE, "--set %.80s: write KEY=VALUE, as in batch=8", pair);
        char *key = strndup(pair, (size_t)(equals - pair));
        const riffle_status status =
            key ? riffle_config_set(config, key, equals + 1, err) : FAIL_MEMORY(err);
        free(key);
        if (status != RIFFLE_OK) {
            error_prepend(err, "--set ");
            return status;
        }
    }
    return RIFFLE_OK;
}

riffle_status arguments_load_config(const arguments *self, riffle_config **config,
                                    riffle_error *err) {
    TRY(riffle_config_load(self->operands[0], config, err));
    return arguments_apply_sets(self, *config, err);
}

/* Whether the message names the setting that a flag stands for. */
static bool names_setting(const char *message, const flag *candidate) {
    const char *name = candidate->name;
    char key[64];
    snprintf(key, sizeof key, "`%s`", strncmp(name, "no-", 3) == 0 ? name + 3 : name);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    return strstr(message, key) != NULL;
}

riffle_status arguments_point_to_flags(const syntax *syntax, riffle_status status,
                                       riffle_error *err) {
    const flag *named[LENGTH_OF(flags)];
    size_t count = 0;
    for (size_t i = 0; i < LENGTH_OF(flags) && status != RIFFLE_OK; i++)
        if (takes(syntax, &flags[i]) && names_setting(err->message, &flags[i]))
            named[count++] = &flags[i];
    for (size_t i = 0; i < count; i++)
        error_append(err, "%s--%s%s",
                     i > 0       ? ", "
                     : count > 1 ? " (the flags are "
                                 : " (the flag is ",
                     named[i]->name, i + 1 == count ? ")" : "");
    return status;
}

json_t *arguments_count_as_text(uint64_t count) {
    return count == NOT_GIVEN ? json_string("unset") : json_sprintf("%" PRIu64, count);
}
