#include "runtime/settings/options.h"

#include "base/arithmetic.h"
#include "io/corpus.h"
#include "shuffle/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the order of their enums. */
static const char *const shuffles[] = {"global", "blocks", "none", NULL};
static const char *const engines[] = {"collective", "direct", NULL};
const char *const packing_names[] = {"concat", "documents", "best_fit", "rows", NULL};
static const char *const overlongs[] = {"cut", "truncate", "drop", NULL};
static const char *const on_exhausteds[] = {"drop", "error", NULL};
static const char *const tails[] = {"pad", "drop", NULL};
static const char *const carry_overs[] = {"join", "mask", NULL};
static const char *const splits[] = {"train", "validation", NULL};
static const char *const last_calls[] = {"fill", "drop", NULL};
static const char *const label_choices[] = {"next", "aligned", NULL};
static const char *const mpi_ios[] = {"auto", "always", "never", NULL};
static const char *const devices[] = {"cpu", "cuda", NULL};
static const char *const gpus[] = {"local", "current", NULL};
static const char *const fanouts[] = {"host", "nccl", NULL};
const char *const cp_split_names[] = {"zigzag", "contiguous", "documents", NULL};
static const char *const stage_choices[] = {"ends", "all", NULL};

#define FIELD(type, path, key, option_kind)                                                        \
    .name = (key), .kind = (option_kind), .offset = offsetof(type, path),                          \
    .size = sizeof(((type *)NULL)->path)
#define JOB(field, kind) FIELD(riffle_config, job.field, #field, kind)
#define SOURCE(field, kind) FIELD(source_settings, field, #field, kind)
#define PART(part, key, what)                                                                      \
    {FIELD(source_settings, parts[part].dataset, key "_dataset", OPTION_TEXT),                     \
     .help = "the HDF5 dataset of " what ", or none"},                                             \
    {                                                                                              \
        FIELD(source_settings, parts[part].path, key "_path", OPTION_PATHS),                       \
            .help = "files of " what ", one for each token file; or none"                          \
    }
#define LAYOUT(field)                                                                              \
    FIELD(layout_settings, field, #field, OPTION_COUNT), .initial = "1", .min = 1, .max = MIB

const option job_options[] = {
    {JOB(seq_len, OPTION_COUNT), .min = 1, .max = SEQ_LEN_MAX, .help = "tokens in a sample"},
    {JOB(batch, OPTION_COUNT), .initial = "1", .min = 1, .max = MIB,
     .help = "samples per replica per call"},
    {JOB(seed, OPTION_COUNT), .initial = "0", .max = UINT64_MAX, .help = "keys every shuffle"},
    {JOB(shuffle, OPTION_CHOICE), .initial = "global", .choices = shuffles,
     .help = "global, blocks or none"},
    {JOB(block_samples, OPTION_COUNT), .initial = "128", .min = 1, .max = GIB,
     .help = "samples in a block, for `shuffle: blocks`"},
    {JOB(window_blocks, OPTION_COUNT), .initial = "64", .min = 1, .max = MIB,
     .help = "blocks whose samples are shuffled together"},
    {JOB(packing, OPTION_CHOICE), .initial = "concat", .choices = packing_names,
     .help = "concat, documents, best_fit or rows"},
    {JOB(tail, OPTION_CHOICE), .initial = "pad", .choices = tails,
     .help = "pad or drop a last sample that is not full"},
    {JOB(group_documents, OPTION_COUNT), .min = 1, .max = GROUP_DOCUMENTS_MAX, .is_optional = true,
     .help = "documents that are packed together; by default 4096, or seq_len / 4 if more"},
    {JOB(pad_documents_to, OPTION_COUNT), .initial = "1", .min = 1, .max = SEQ_LEN_MAX,
     .help = "pad each document to a multiple of this, for context parallelism"},
    {JOB(carry_over, OPTION_CHOICE), .choices = carry_overs,
     .help = "join or mask the rest of an epoch, on a resume with a longer seq_len"},
    {JOB(epochs, OPTION_COUNT), .initial = "endless", .min = 1, .max = COUNT_MAX, .word = "endless",
     .help = "passes over each source"},
    {JOB(split, OPTION_CHOICE), .initial = "train", .choices = splits,
     .help = "train, or validation: evaluate on each source's `holdout`"},
    {JOB(evaluation, OPTION_FLAG), .initial = "false",
     .help = "give every label of every source once"},
    {FIELD(riffle_config, sources, "sources", OPTION_SOURCES), .help = "the list of sources"},
    {FIELD(riffle_config, schedule, "schedule", OPTION_SCHEDULE),
     .help = "a list of {at_tokens, weights}"},
    {JOB(on_exhausted, OPTION_CHOICE), .initial = "drop", .choices = on_exhausteds,
     .help = "when a source has given its epochs: drop or error"},
    {FIELD(riffle_config, control, "control", OPTION_FILE),
     .help = "a file whose `weights` change the running job's"},
    {FIELD(riffle_config, journal, "journal", OPTION_FILE),
     .help = "the journal's file, if not in the checkpoint folder"},
    {JOB(replay, OPTION_FLAG), .initial = "false",
     .help = "follow the journal, and never write it"},
    {JOB(labels, OPTION_CHOICE), .initial = "next", .choices = label_choices,
     .help = "next, or aligned for a model that shifts them itself"},
    {JOB(mask_across_documents, OPTION_FLAG),
     .help = "make a document's first token no label; on for the document packings"},
    {JOB(pad_id, OPTION_COUNT), .initial = "0", .max = TOKEN_ID_MAX,
     .help = "the input in padding"},
    {JOB(last_call, OPTION_CHOICE), .initial = "fill", .choices = last_calls,
     .help = "fill or drop a last call that lacks samples"},
    {JOB(vocab_size, OPTION_COUNT), .initial = "none", .min = 1, .max = TOKEN_ID_MAX + UINT64_C(1),
     .word = "none", .help = "makes an id of this or more an error"},
    {JOB(mix_tokenizers, OPTION_FLAG), .initial = "false",
     .help = "allow files that record different tokenizers, or another `eos`"},
    {JOB(engine, OPTION_CHOICE), .choices = engines,
     .help = "collective (the default under MPI) or direct"},
    {JOB(group_size, OPTION_COUNT), .initial = "256", .min = 1, .max = MIB,
     .help = "the most replicas in an exchange group"},
    {JOB(mpi_io, OPTION_CHOICE), .initial = "auto", .choices = mpi_ios,
     .help = "always, never, or auto: unless storage is slow"},
    {JOB(aggregate, OPTION_FLAG), .initial = "false", .help = "let MPI-IO aggregate the reads"},
    {FIELD(riffle_config, mpi_hints, "mpi_hints", OPTION_HINTS), .help = "MPI-IO hints, by name"},
    {JOB(read_ahead, OPTION_COUNT), .initial = "8Mi", .max = 16 * GIB,
     .help = "bytes of tokens that a rank reads ahead"},
    {JOB(read_threads, OPTION_COUNT), .initial = "32", .min = 1, .max = READ_THREADS_MAX,
     .help = "the most reads that a rank waits for at once, on slow storage"},
    {FIELD(riffle_config, cache, "cache", OPTION_CACHE),
     .help =
         "where a rank keeps whole blocks of the corpus: none, memory, or a folder on its node"},
    {JOB(cache_size, OPTION_COUNT), .initial = "auto", .min = MIB, .max = COUNT_MAX, .word = "auto",
     .help = "the most bytes in a rank's cache; auto is a safe share of what is free"},
    {JOB(block_cache, OPTION_COUNT), .initial = "256Mi", .max = 1024 * GIB,
     .help = "the most bytes of whole blocks that a rank holds"},
    {JOB(timeout, OPTION_DECIMAL), .initial = "600", .help = "seconds that a call may wait"},
    {JOB(keep, OPTION_COUNT), .initial = "all", .min = 1, .max = COUNT_MAX, .word = "all",
     .help = "checkpoint steps to keep"},
    {JOB(writers, OPTION_COUNT), .initial = "64", .min = 1, .max = COUNT_MAX, .word = "all",
     .help = "the most ranks that write checkpoint files"},
    {JOB(device, OPTION_CHOICE), .initial = "cpu", .choices = devices,
     .help = "where batches are delivered: cpu or cuda"},
    {JOB(gpu, OPTION_CHOICE), .choices = gpus,
     .help = "local (by the rank on the node; the default) or current"},
    {JOB(fanout, OPTION_CHOICE), .initial = "host", .choices = fanouts,
     .help = "how rows reach a tp x cp group's GPUs: host or nccl"},
    {JOB(cp_split, OPTION_CHOICE), .initial = "zigzag", .choices = cp_split_names,
     .help = "zigzag (Megatron's two chunks), contiguous, or documents (two of each sequence)"},
    {JOB(stages, OPTION_CHOICE), .initial = "ends", .choices = stage_choices,
     .help = "the pipeline stages that load: ends or all"},
    {JOB(layout, OPTION_LAYOUT), .help = "tp, cp and pp, in Megatron's rank order"},
    {0}};

const option source_options[] = {
    {SOURCE(name, OPTION_TEXT), .help = "keys its order and cursor; needed if there are several"},
    {SOURCE(path, OPTION_PATHS), .help = "a file, a folder, a glob, or a list of them"},
    {SOURCE(weight, OPTION_DECIMAL),
     .help = "share of the samples; by token count if none has one"},
    {SOURCE(dataset, OPTION_TEXT), .help = "the HDF5 dataset, where a file leaves doubt"},
    {SOURCE(dtype, OPTION_CHOICE), .choices = dtype_names, .help = "the type in headerless files"},
    {SOURCE(eos, OPTION_COUNT), .is_optional = true, .max = TOKEN_ID_MAX, .word = "none",
     .help = "the id that ends a document; the one that its files record, but under `rows`"},
    {SOURCE(range, OPTION_RANGE), .help = "[from, to]: the part to use, as fractions"},
    {SOURCE(holdout, OPTION_COUNT), .is_optional = true, .max = COUNT_MAX,
     .help = "how many of its first tokens are set aside for `split: validation`"},
    {SOURCE(epochs, OPTION_COUNT), .min = 1, .max = COUNT_MAX, .word = "endless",
     .help = "overrides the job's"},
    {SOURCE(repeat, OPTION_DECIMAL), .initial = "1",
     .help = "how many times it counts in an epoch of the job"},
    {SOURCE(grows, OPTION_FLAG), .initial = "false",
     .help = "take up files that are added after its last, at the next resume"},
    {SOURCE(carry_over, OPTION_CHOICE), .choices = carry_overs, .help = "overrides the job's"},
    {SOURCE(group_documents, OPTION_COUNT), .min = 1, .max = GROUP_DOCUMENTS_MAX,
     .is_optional = true, .help = "overrides the job's"},
    {SOURCE(packing, OPTION_CHOICE), .choices = packing_names, .help = "overrides the job's"},
    {SOURCE(tail, OPTION_CHOICE), .choices = tails, .help = "overrides the job's"},
    {SOURCE(mask_across_documents, OPTION_FLAG), .help = "overrides the job's"},
    {SOURCE(bos, OPTION_COUNT), .initial = "none", .max = TOKEN_ID_MAX, .word = "none",
     .help = "the id to put before each document; under concat and rows, that begins each"},
    {SOURCE(add_bos, OPTION_FLAG),
     .help = "whether to do so; on with `bos`, under the document packings"},
    {SOURCE(add_eos, OPTION_FLAG), .initial = "false", .help = "put `eos` after each document"},
    {SOURCE(min_length, OPTION_COUNT), .initial = "1", .max = COUNT_MAX,
     .help = "drop documents of fewer stored tokens"},
    {SOURCE(max_length, OPTION_COUNT), .initial = "none", .min = 1, .max = COUNT_MAX,
     .word = "none", .help = "drop documents of more stored tokens"},
    {SOURCE(overlong, OPTION_CHOICE), .initial = "cut", .choices = overlongs,
     .help = "cut, truncate or drop a document longer than a sample"},
    {SOURCE(exclude, OPTION_FILE), .help = "a file that lists documents or tokens to leave out"},
    {SOURCE(loss_mask, OPTION_FLAG), .help = "use the stored mask; on where there is one"},
    PART(PART_MASK, "mask", "the loss mask"),
    PART(PART_LABELS, "labels", "the labels"),
    PART(PART_PADDING, "padding", "the attention mask"),
    PART(PART_POSITIONS, "positions", "the position ids"),
    {SOURCE(ignore_label, OPTION_INTEGER), .help = "a stored label that means none, besides -100"},
    {SOURCE(invert_mask, OPTION_FLAG), .help = "the stored mask is 0 where a token counts"},
    {SOURCE(partial_mask, OPTION_FLAG), .help = "allow files without the mask that others have"},
    {SOURCE(keep_unlabelled, OPTION_FLAG), .initial = "false",
     .help = "keep documents that truncation leaves no label"},
    {SOURCE(restart, OPTION_COUNT), .initial = "0", .max = INT32_MAX, .takes_flag = true,
     .help = "on a resume, begin it anew if this number is new"},
    {0}};

const option layout_options[] = {{LAYOUT(tp), .help = "tensor-parallel ranks"},
                                 {LAYOUT(cp), .help = "context-parallel ranks"},
                                 {LAYOUT(pp), .help = "pipeline stages"},
                                 {0}};

#define WEIGHTS FIELD(schedule_entry, weights, "weights", OPTION_WEIGHTS)

const option schedule_options[] = {{FIELD(schedule_entry, at_tokens, "at_tokens", OPTION_COUNT),
                                    .max = COUNT_MAX, .initial = "none", .word = "none"},
                                   {WEIGHTS},
                                   {0}};

const option control_options[] = {{WEIGHTS}, {0}};

static const option *lookup(const option *table, const char *key) {
    for (; table->name; table++)
        if (strcasecmp(table->name, key) == 0)
            return table;
    return NULL;
}

riffle_status option_find(const option *table, const char *key, const option **found,
                          riffle_error *err) {
    *found = lookup(table, key);
    if (*found)
        return RIFFLE_OK;
    error_set(err, RIFFLE_ERR_SETTINGS, "unknown key `%.80s`", key);
    nearest best = {.typed = key};
    for (const option *known = table; known->name; known++)
        nearest_offer(&best, known->name);
    if (table == job_options && lookup(source_options, key)) {
        error_append(err, " here; it belongs to an entry of `sources`");
    } else if (table != job_options && table != control_options && lookup(job_options, key)) {
        error_append(err, " here; it belongs at the top level");
    } else if (best.word) {
        error_append(err, "; did you mean `%s`?", best.word);
    } else {
        for (const option *known = table; known->name; known++)
            error_append(err, "%s%s", known == table ? "; the keys are " : ", ", known->name);
    }
    return RIFFLE_ERR_SETTINGS;
}

bool option_is_scalar(const option *self) {
    return self->kind <= OPTION_TEXT;
}

static riffle_status parse_text(const char *text, char **field, riffle_error *err) {
    json_t *as_json = json_string(text); /* fails unless it is UTF-8, which checkpoints need */
    json_decref(as_json);
    if (!as_json || !*text || strlen(text) > 1000)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "give 1 to 1000 bytes of UTF-8 text");
    char *copy;
    TRY(string_copy(&copy, text, err));
    free(*field);
    *field = copy;
    return RIFFLE_OK;
}

riffle_status option_parse(const option *self, void *owner, const char *text, riffle_error *err) {
    void *field = option_field(self, owner);
    switch (self->kind) {
    case OPTION_COUNT:
        if (self->word && strcasecmp(text, self->word) == 0) {
            *(uint64_t *)field = COUNT_WORD;
            return RIFFLE_OK;
        }
        int flag;
        if (self->takes_flag && value_flag(text, &flag, err) == RIFFLE_OK)
            text = flag ? "1" : "0";
        const riffle_status status = value_count(text, self->min, self->max, field, err);
        if (status != RIFFLE_OK && self->word)
            error_append(err, ", or `%s`", self->word);
        return status;
    case OPTION_INTEGER:
        TRY(value_integer(text, &((optional_integer *)field)->value, err));
        ((optional_integer *)field)->given = true;
        return RIFFLE_OK;
    case OPTION_CHOICE:
        return value_choice(text, self->choices, field, err);
    case OPTION_FLAG:
        return value_flag(text, field, err);
    case OPTION_DECIMAL:
        TRY(value_decimal(text, &((optional_decimal *)field)->value, err));
        ((optional_decimal *)field)->given = true;
        return RIFFLE_OK;
    default:
        return parse_text(text, field, err);
    }
}

static void source_list_clear(source_list *sources) {
    for (size_t i = 0; i < sources->count; i++)
        source_settings_clear(&sources->items[i]);
    free(sources->items);
    *sources = (source_list){0};
}

void option_reset(const option *self, void *owner) {
    void *field = option_field(self, owner);
    switch (self->kind) {
    case OPTION_COUNT:
        *(uint64_t *)field = self->is_optional ? COUNT_UNSET : 0;
        break;
    case OPTION_INTEGER:
        *(optional_integer *)field = (optional_integer){0};
        break;
    case OPTION_CHOICE:
    case OPTION_FLAG:
        *(int *)field = CHOICE_UNSET;
        break;
    case OPTION_DECIMAL:
        *(optional_decimal *)field = (optional_decimal){0};
        break;
    case OPTION_TEXT:
    case OPTION_FILE:
    case OPTION_CACHE:
        free(*(char **)field);
        *(char **)field = NULL;
        break;
    case OPTION_RANGE:
        ((decimal *)field)[0] = (decimal){0};
        ((decimal *)field)[1] = (decimal){.digits = 1};
        break;
    case OPTION_PATHS:
        path_setting_clear(field);
        break;
    case OPTION_HINTS:
        string_list_clear(field);
        break;
    case OPTION_LAYOUT:
        options_reset(layout_options, field);
        break;
    case OPTION_SOURCES:
        source_list_clear(field);
        break;
    case OPTION_WEIGHTS:
        weight_list_clear(field);
        break;
    case OPTION_SCHEDULE:
        schedule_list_clear(field);
        break;
    }
    if (self->initial)
        option_parse(self, owner, self->initial, &(riffle_error){0});
}

void options_reset(const option *table, void *owner) {
    for (; table->name; table++)
        option_reset(table, owner);
}

const char *option_format(const option *self, const void *owner, char buffer[OPTION_TEXT_SIZE]) {
    const void *field = option_field(self, owner);
    char from[DECIMAL_TEXT_SIZE], to[DECIMAL_TEXT_SIZE];
    switch (self->kind) {
    case OPTION_INTEGER:
        snprintf(buffer, OPTION_TEXT_SIZE, "%" PRId64, ((const optional_integer *)field)->value);
        return ((const optional_integer *)field)->given ? buffer : NULL;
    case OPTION_COUNT:
        if (self->is_optional && *(const uint64_t *)field == COUNT_UNSET)
            return NULL;
        snprintf(buffer, OPTION_TEXT_SIZE, "%" PRIu64, *(const uint64_t *)field);
        return self->word && *(const uint64_t *)field == COUNT_WORD ? self->word : buffer;
    case OPTION_CHOICE:
        return *(const int *)field == CHOICE_UNSET ? NULL : self->choices[*(const int *)field];
    case OPTION_FLAG:
        return *(const int *)field == CHOICE_UNSET ? NULL : *(const int *)field ? "true" : "false";
    case OPTION_DECIMAL:
        decimal_format(((const optional_decimal *)field)->value, buffer);
        return ((const optional_decimal *)field)->given ? buffer : NULL;
    case OPTION_TEXT:
    case OPTION_FILE:
    case OPTION_CACHE:
        return *(char *const *)field;
    default:
        decimal_format(((const decimal *)field)[0], from);
        decimal_format(((const decimal *)field)[1], to);
        snprintf(buffer, OPTION_TEXT_SIZE, "[%s, %s]", from, to);
        return buffer;
    }
}

void source_settings_clear(source_settings *source) {
    options_reset(source_options, source);
}

riffle_status source_list_add(source_list *sources, riffle_error *err) {
    if (sources->count == SOURCES_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "more than %d sources; give files that share a weight as one source's `path`",
                    SOURCES_MAX);
    source_settings source = {0};
    options_reset(source_options, &source);
    return ARRAY_PUSH(sources, source, err);
}
