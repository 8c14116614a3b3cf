#include "runtime/catalog/source_identity.h"

#include "ckpt/json_parts.h"
#include "runtime/settings/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define DROPS_UNLABELLED "drops_unlabelled"
#define STORED_MASK ", stored mask"
#define STORED_POSITIONS ", stored positions"

/* As text, since a seed can exceed JSON's integers. */
static bool put_setting(json_t *to, const option *table, const void *owner, const char *key) {
    const option *found;
    char buffer[OPTION_TEXT_SIZE];
    return option_find(table, key, &found, &(riffle_error){0}) == RIFFLE_OK &&
           json_object_set_new(to, key, json_string(option_format(found, owner, buffer))) == 0;
}

json_t *identity_job_part(const stream_source *source) {
    static const char *const keys[] = {"seq_len", "seed", "shuffle", "block_samples",
                                       "window_blocks"};
    const order_spec *order = &source->order;
    const riffle_config config = {.job = {.seq_len = source->seq_len,
                                          .seed = order->seed,
                                          .shuffle = (int)order->mode,
                                          .block_samples = order->block_samples,
                                          .window_blocks = order->window_blocks}};
    json_t *part = json_object();
    bool whole = true;
    for (size_t i = 0; i < LENGTH_OF(keys) - (order->mode == SHUFFLE_BLOCKS ? 0 : 2); i++)
        whole = whole && put_setting(part, job_options, &config, keys[i]);
    return if_whole(part, whole);
}

json_t *identity_own_part(const catalog *catalog, uint32_t s) {
    const source_settings *settings = &catalog->sources[s].settings;
    const corpus_source *stored = &catalog->corpus.sources.items[s];
    /* Defaults are left out, so that a later setting can be added. */
    const struct {
        const char *key;
        bool matters;
    } keys[] = {
        {"packing", true},
        {"range", true},
        {"tail", settings->tail != TAIL_PAD},
        {"bos", settings->add_bos},
        {"add_eos", settings->add_eos},
        {"eos", settings->add_eos},
        {"min_length", settings->min_length != 1},
        {"overlong", settings->overlong != OVERLONG_CUT && settings->packing != PACKING_ROWS}};
    json_t *part = json_object();
    bool whole = true;
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        whole =
            whole && (!keys[i].matters || put_setting(part, source_options, settings, keys[i].key));
    whole = whole &&
            json_object_update_new(
                part, json_pack("{sI so}", "tokens", (json_int_t)stored->tokens, "fingerprint",
                                json_sprintf("%016" PRIx64, catalog->fingerprints[s].hash))) == 0;
    if (whole && catalog->sources[s].drops_unlabelled)
        whole = json_object_set_new(part, DROPS_UNLABELLED, json_true()) == 0;
    if (whole && settings->packing != PACKING_CONCAT)
        whole = json_object_set_new(part, "documents",
                                    json_integer((json_int_t)stored->documents)) == 0;
    return if_whole(part, whole);
}

char *identity_of_parts(const json_t *job_part, const json_t *own_part) {
    json_t *both = json_object();
    const bool whole = json_object_update(both, (json_t *)job_part) == 0 &&
                       json_object_update(both, (json_t *)own_part) == 0;
    char *text = whole ? json_dumps(both, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(both);
    return text;
}

char *identity_of_source(const catalog *catalog, uint32_t source) {
    json_t *job_part = identity_job_part(&catalog->stream_sources[source]);
    json_t *own_part = identity_own_part(catalog, source);
    char *text = identity_of_parts(job_part, own_part);
    json_decref(job_part);
    json_decref(own_part);
    return text;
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
    char eos[32] = "no eos", bos[32] = "", choices[32] = "";
    if (catalog->eos[s] != COUNT_WORD)
        snprintf(eos, sizeof eos, "eos %" PRIu32, (uint32_t)catalog->eos[s]);
    if (catalog->sources[s].bos != COUNT_WORD)
        snprintf(bos, sizeof bos, ", bos %" PRIu32, (uint32_t)catalog->sources[s].bos);
    if (hash != 0)
        snprintf(choices, sizeof choices, ", choices %08" PRIx32, (uint32_t)hash);
    snprintf(text, LABELLING_SIZE, "%.16s%.16s%s%s%s%.20s", eos, bos,
             catalog->sources[s].settings.mask_across_documents ? ", masked bounds" : "",
             stored->has_loss_mask ? STORED_MASK : "",
             stored->has_positions ? STORED_POSITIONS : "", choices);
}

bool identity_upgrade_settings(json_t *source, const char *labelling) {
    if (json_object_get(source, "keep_unlabelled"))
        return true;
    const bool had_mask = !labelling || strstr(labelling, STORED_MASK);
    const char *adds_bos = json_string_value(json_object_get(source, "add_bos"));
    if (adds_bos && strcmp(adds_bos, "false") == 0)
        json_object_del(source, "bos");
    return json_object_update_new(source, json_pack("{sb sb sb ss}", "keep_unlabelled", true,
                                                    "invert_mask", false, "partial_mask", true,
                                                    "positions_dataset", "none")) == 0 &&
           (had_mask || json_object_set_new(source, "loss_mask", json_false()) == 0);
}

static bool differ_at(const json_t *a, const json_t *b, const char *key) {
    const json_t *x = json_object_get(a, key), *y = json_object_get(b, key);
    return (x || y) && !json_equal(x, y);
}

/* Settings first, since another packing or range changes the fingerprint too. */
static riffle_status name_difference(const json_t *today, const json_t *saved, riffle_error *err) {
    static const char *const settings[] = {
        "seq_len", "seed", "shuffle", "block_samples", "window_blocks", "packing", "range",
        "tail",    "bos",  "add_eos", "eos",           "min_length",    "overlong"};
    static const char *const counts[] = {"tokens", "documents"};
    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        if (differ_at(today, saved, settings[i]))
            return FAIL(
                err, RIFFLE_ERR_SETTINGS,
                "`%s` is %s, but was %s at the save, and that is another order; set it back",
                settings[i], text_at(today, settings[i]), text_at(saved, settings[i]));
    if (differ_at(today, saved, DROPS_UNLABELLED))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "documents that truncation leaves no label were %s at the save, and that is "
                    "another order; set %s",
                    json_object_get(saved, DROPS_UNLABELLED) ? "dropped" : "kept",
                    json_object_get(saved, DROPS_UNLABELLED) ? "its mask and `keep_unlabelled` back"
                                                             : "`keep_unlabelled: true`");
    for (size_t i = 0; i < LENGTH_OF(counts); i++)
        if (differ_at(today, saved, counts[i]))
            return FAIL(err, RIFFLE_ERR_DATA,
                        "its content changed: it has %lld %s, but had %lld at the save; put the "
                        "old files back",
                        json_integer_value(json_object_get(today, counts[i])), counts[i],
                        json_integer_value(json_object_get(saved, counts[i])));
    return FAIL(err, RIFFLE_ERR_DATA,
                "its content changed: it has other tokens or bounds than at the save; put the old "
                "files back");
}

riffle_status identity_refuse(const char *today, const char *saved, riffle_error *err) {
    json_t *ours = json_loads(today, 0, NULL), *theirs = json_loads(saved, 0, NULL);
    const riffle_status status =
        ours && theirs ? name_difference(ours, theirs, err) : FAIL_MEMORY(err);
    json_decref(ours);
    json_decref(theirs);
    return status;
}
