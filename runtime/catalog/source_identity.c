#include "runtime/catalog/source_identity.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

_Static_assert(sizeof(source_identity) == 128 + OPTION_TEXT_SIZE, "no padding: it is hashed whole");

#define LABELLING_EXCLUDE ", exclude "

typedef struct field {
    const char *name;
    size_t offset, size;
} field;

#define FIELD(name)                                                                                \
    { #name, offsetof(source_identity, name), sizeof((source_identity){0}.name) }

/* Settings come before content, since another packing or range changes the fingerprint too. */
static const field fields[] = {FIELD(seq_len),       FIELD(seed),          FIELD(shuffle),
                               FIELD(block_samples), FIELD(window_blocks), FIELD(split),
                               FIELD(evaluation),    FIELD(packing),       FIELD(range),
                               FIELD(holdout),       FIELD(tail),          FIELD(bos),
                               FIELD(add_eos),       FIELD(eos),           FIELD(min_length),
                               FIELD(max_length),    FIELD(overlong),      FIELD(drops_unlabelled),
                               FIELD(tokens),        FIELD(documents),     FIELD(fingerprint)};

#define IS_FIELD(given, name) ((given)->offset == offsetof(source_identity, name))

/* The setting's row in the table of options, made to point into an identity. */
static option option_of(size_t setting) {
    const option *found;
    option_find(setting < IDENTITY_JOB_SETTINGS ? job_options : source_options,
                fields[setting].name, &found, &(riffle_error){0});
    option own = *found;
    own.offset = fields[setting].offset;
    own.is_optional = !IS_FIELD(&own, seed); /* every 64-bit number is a seed */
    own.initial = NULL;
    return own;
}

source_identity identity_of_source(const catalog *catalog, uint32_t s) {
    const source_settings *given = &catalog->sources[s].settings;
    const corpus_source *stored = &catalog->corpus.sources.items[s];
    const order_spec *order = &catalog->stream_sources[s].order;
    const bool has_blocks = order->mode == SHUFFLE_BLOCKS;
    const bool cuts = given->overlong == OVERLONG_CUT || given->packing == PACKING_ROWS;
    const bool validates = catalog->job.split == SPLIT_VALIDATION;
    const uint64_t documents =
        validates ? catalog->stream_sources[s].range.count : stored->documents;
    source_identity self = {
        .seq_len = catalog->stream_sources[s].seq_len,
        .seed = order->seed,
        .shuffle = (int)order->mode,
        .block_samples = has_blocks ? order->block_samples : COUNT_UNSET,
        .window_blocks = has_blocks ? order->window_blocks : COUNT_UNSET,
        .split = validates ? SPLIT_VALIDATION : CHOICE_UNSET,
        .evaluation = catalog->job.evaluation ? true : CHOICE_UNSET,
        .packing = given->packing,
        .holdout = given->holdout ? given->holdout : COUNT_UNSET,
        .tail = given->tail != TAIL_PAD ? given->tail : CHOICE_UNSET,
        .bos = given->add_bos ? given->bos : COUNT_UNSET,
        .add_eos = given->add_eos ? true : CHOICE_UNSET,
        .eos = given->add_eos ? given->eos : COUNT_UNSET,
        .min_length = given->min_length != 1 ? given->min_length : COUNT_UNSET,
        .max_length = given->max_length != COUNT_WORD ? given->max_length : COUNT_UNSET,
        .overlong = cuts ? CHOICE_UNSET : given->overlong,
        .drops_unlabelled = catalog->sources[s].drops_unlabelled,
        .tokens = validates ? catalog->fingerprints[s].tokens.count : stored->tokens,
        .documents = given->packing != PACKING_CONCAT ? documents : 0,
        .fingerprint = catalog->fingerprints[s].hash};
    option_format(&(option){.kind = OPTION_RANGE}, given->range, self.range);
    return self;
}

const char *identity_setting_name(size_t setting) {
    return fields[setting].name;
}

const char *identity_format_setting(const source_identity *self, size_t setting,
                                    char buffer[OPTION_TEXT_SIZE]) {
    const option own = option_of(setting);
    return IS_FIELD(&own, range) ? self->range : option_format(&own, self, buffer);
}

bool identity_parse_setting(source_identity *self, size_t setting, const char *text) {
    const option own = option_of(setting);
    if (IS_FIELD(&own, range))
        return text && snprintf(self->range, sizeof self->range, "%s", text) < OPTION_TEXT_SIZE;
    option_reset(&own, self);
    return !text || option_parse(&own, self, text, &(riffle_error){0}) == RIFFLE_OK;
}

static int compare_up_to(const source_identity *a, const source_identity *b, size_t end) {
    const size_t first = offsetof(source_identity, seed);
    return memcmp((const char *)a + first, (const char *)b + first, end - first);
}

int identity_compare(const source_identity *a, const source_identity *b) {
    return compare_up_to(a, b, sizeof *a);
}

bool identity_has_grown(const source_identity *today, const source_identity *saved) {
    return compare_up_to(today, saved, offsetof(source_identity, tokens)) == 0 &&
           today->tokens >= saved->tokens && today->documents >= saved->documents &&
           today->tokens + today->documents > saved->tokens + saved->documents;
}

span identity_range(const source_identity *self) {
    decimal range[2];
    const char *rest = *self->range == '[' ? decimal_parse(self->range + 1, range) : NULL;
    if (!rest || strncmp(rest, ", ", 2) != 0 || !decimal_parse(rest + 2, range + 1))
        return (span){0};
    return decimal_range(range, self->packing == PACKING_CONCAT ? self->tokens : self->documents);
}

/* Why a setting must stay. A `restart` cures another order, but not what another holdout does. */
static const char *harm_of(const field *setting, const source_identity *today,
                           const source_identity *saved) {
    if (!IS_FIELD(setting, holdout))
        return "that is another order";
    const bool is_larger = today->holdout != COUNT_UNSET &&
                           (saved->holdout == COUNT_UNSET || today->holdout > saved->holdout);
    return is_larger ? "validation would get tokens that may have been trained on"
                     : "training would get tokens that were held out";
}

riffle_status identity_refuse(const source_identity *today, const source_identity *saved,
                              riffle_error *err) {
    const field *at = fields + 1; /* past `seq_len` */
    while (!IS_FIELD(at, fingerprint) && memcmp((const char *)today + at->offset,
                                                (const char *)saved + at->offset, at->size) == 0)
        at++;
    if (at < fields + IDENTITY_SETTINGS) {
        char buffers[2][OPTION_TEXT_SIZE];
        const char *is = identity_format_setting(today, (size_t)(at - fields), buffers[0]);
        const char *was = identity_format_setting(saved, (size_t)(at - fields), buffers[1]);
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`%s` is %s, but was %s at the save, and %s; set it back", at->name,
                    is ? is : "unset", was ? was : "unset", harm_of(at, today, saved));
    }
    if (IS_FIELD(at, drops_unlabelled))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "documents that truncation leaves no label were %s at the save, and that is "
                    "another order; set %s",
                    saved->drops_unlabelled ? "dropped" : "kept",
                    saved->drops_unlabelled ? "its mask and `keep_unlabelled` back"
                                            : "`keep_unlabelled: true`");
    if (IS_FIELD(at, fingerprint))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "its content changed: it has other tokens or bounds than at the save; put the "
                    "old files back");
    const uint64_t is = IS_FIELD(at, tokens) ? today->tokens : today->documents;
    const uint64_t was = IS_FIELD(at, tokens) ? saved->tokens : saved->documents;
    return FAIL(err, RIFFLE_ERR_DATA,
                "its content changed: it %s %" PRIu64 " %s, but had %" PRIu64
                " at the save; put the old files back",
                is < was ? "shrank, and has" : "has", is, at->name, was);
}

/* Of the settings that say how to read a mask and labels; 0 if there are none. Paths may move. */
static uint64_t hash_mask_choices(const read_options *options) {
    uint64_t hash = options->inverts_mask;
    if (options->ignore_label.given)
        hash = XXH3_64bits_withSeed(&options->ignore_label.value, sizeof(int64_t), hash);
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        const part_choice *choice = &options->parts[part];
        const char *name = choice->dataset ? choice->dataset : "";
        if (choice->dataset || choice->is_in_files || (choice->is_off && part != PART_POSITIONS))
            hash = XXH3_64bits_withSeed(name, strlen(name),
                                        hash + 2 * (uint64_t)part + choice->is_off);
    }
    return hash;
}

void identity_labelling(const catalog *catalog, uint32_t s, char text[LABELLING_SIZE]) {
    const corpus_source *stored = &catalog->corpus.sources.items[s];
    const uint64_t hash = hash_mask_choices(&stored->options);
    char eos[32] = "no eos", bos[32] = "", choices[32] = "", list[32] = "";
    if (catalog->eos[s] != COUNT_WORD)
        snprintf(eos, sizeof eos, "eos %" PRIu32, (uint32_t)catalog->eos[s]);
    if (catalog->sources[s].bos != COUNT_WORD)
        snprintf(bos, sizeof bos, ", bos %" PRIu32, (uint32_t)catalog->sources[s].bos);
    if (hash != 0)
        snprintf(choices, sizeof choices, ", choices %08" PRIx32, (uint32_t)hash);
    if (catalog->sources[s].exclusions.hash != 0)
        snprintf(list, sizeof list, LABELLING_EXCLUDE "%016" PRIx64,
                 catalog->sources[s].exclusions.hash);
    snprintf(text, LABELLING_SIZE, "%.16s%.16s%s%s%s%.20s%.26s", eos, bos,
             catalog->sources[s].settings.mask_across_documents ? ", masked bounds" : "",
             stored->has_loss_mask ? LABELLING_STORED_MASK : "",
             stored->has_positions ? ", stored positions" : "", choices, list);
}

uint64_t identity_exclusions_hash(const char *labelling) {
    const char *found = strstr(labelling, LABELLING_EXCLUDE);
    return found ? strtoull(found + strlen(LABELLING_EXCLUDE), NULL, 16) : 0;
}
