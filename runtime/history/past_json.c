#include "runtime/history/past_json.h"

#include "runtime/history/json_fields.h"

#include <inttypes.h>

static const char *const change_names[] = {"grows", "resizes", "masks"};

static json_t *encode_ranges(const source_past *past) {
    json_t *all = json_array();
    bool whole = true;
    for (size_t i = 0; whole && i < past->range_count; i++)
        whole = json_array_append_new(all, json_pack("[oo]", number(past->ranges[i].first),
                                                     number(past->ranges[i].count))) == 0;
    return if_whole(all, whole);
}

static bool append(json_t *row, uint64_t count) {
    return json_array_append_new(row, number(count)) == 0;
}

/* The default is left out, so that a run without the setting keeps the ids of its journal. */
static bool put_padding(json_t *object, uint64_t pad_documents_to) {
    return pad_documents_to <= 1 || put(object, "pad_documents_to", number(pad_documents_to));
}

/* Each is one row of numbers, since a checkpoint may hold many for each of many sources. */
static json_t *encode_change(const epoch_change *change, bool has_groups) {
    const bool grows = change->kind == EPOCH_GROWS;
    json_t *all = json_pack(
        "[sooo]", change_names[change->kind], number(grows ? change->added.first : change->seq_len),
        number(grows ? change->added.count : change->group_documents), number(change->at.index));
    return if_whole(all,
                    !has_groups ||
                        (append(all, change->at.group_samples) && append(all, change->at.group) &&
                         (change->pad_documents_to <= 1 || append(all, change->pad_documents_to))));
}

static json_t *encode_changes(const source_state *source) {
    const source_past *past = &source->past;
    json_t *all = json_pack("{so so so so so s[]}", "epoch", number(past->epoch), "cursor",
                            number(past->given), "tokens", number(past->earlier.tokens), "seq_len",
                            number(past->first_seq_len), "group_documents",
                            number(past->first_group_documents), "changes");
    bool whole = put_padding(all, past->first_pad_documents_to);
    for (size_t i = 0; whole && i < past->change_count; i++)
        whole = json_array_append_new(
                    json_object_get(all, "changes"),
                    encode_change(&past->changes[i], source->group_documents > 0)) == 0;
    return if_whole(all, whole);
}

bool past_encode(const source_state *source, json_t *content) {
    const source_past *past = &source->past;
    const span usual = identity_range(&source->identity);
    const uint64_t group = source->group_documents;
    char repeat[DECIMAL_TEXT_SIZE];
    decimal_format(source->repeat, repeat);
    return (group == 0 || group == GROUP_DOCUMENTS_USUAL ||
            put(content, "group_documents", number(group))) &&
           put_padding(content, source->pad_documents_to) &&
           (strcmp(repeat, "1") == 0 || put(content, "repeat", json_string(repeat))) &&
           ((past->range_count == 1 && memcmp(past->ranges, &usual, sizeof usual) == 0) ||
            put(content, "ranges", encode_ranges(past))) &&
           (source->held_out == 0 ||
            put(content, "held_out", json_sprintf("%016" PRIx64, source->held_out))) &&
           (source->grown_tokens == 0 ||
            put(content, "grown_tokens", number(source->grown_tokens))) &&
           (past->earlier.tokens + past->change_count == 0 ||
            put(content, "changed", encode_changes(source))) &&
           (past->earlier.samples == 0 ||
            put(content, "before_restart",
                json_pack("{so so}", "samples", number(past->earlier.samples), "nanoepochs",
                          number(past->earlier.epochs))));
}

size_t past_count_keys(const json_t *content) {
    static const char *const keys[] = {"group_documents", "repeat",          "ranges",
                                       "grown_tokens",    "changed",         "before_restart",
                                       "held_out",        "pad_documents_to"};
    size_t count = 0;
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        count += json_object_get(content, keys[i]) != NULL;
    return count;
}

/* Below, a function that gives false has found a field missing or out of range. */

static bool get_item(const json_t *row, size_t index, uint64_t *count) {
    return count_of(json_array_get(row, index), count);
}

static bool are_sizes(const source_state *source, uint64_t seq_len, uint64_t group_documents) {
    return seq_len > 0 && seq_len <= SEQ_LEN_MAX && group_documents <= GROUP_DOCUMENTS_MAX &&
           (group_documents > 0) == packing_has_groups((packing)source->identity.packing);
}

/* `stored` is NULL where the default was left out. */
static bool get_padding(const json_t *stored, uint64_t seq_len, uint64_t *out) {
    *out = 1;
    return !stored || (count_of(stored, out) && *out > 0 && *out <= seq_len && seq_len % *out == 0);
}

static bool decode_change(const json_t *row, const source_state *source, epoch_change *out) {
    const char *name = json_string_value(json_array_get(row, 0));
    while (name && out->kind < EPOCH_MASKS && strcmp(name, change_names[out->kind]) != 0)
        out->kind++;
    const bool grows = out->kind == EPOCH_GROWS;
    return name && strcmp(name, change_names[out->kind]) == 0 &&
           get_item(row, 1, grows ? &out->added.first : &out->seq_len) &&
           get_item(row, 2, grows ? &out->added.count : &out->group_documents) &&
           get_item(row, 3, &out->at.index) &&
           (source->group_documents == 0 ||
            (get_item(row, 4, &out->at.group_samples) && get_item(row, 5, &out->at.group))) &&
           (grows ? out->added.count > 0 && span_end(out->added) <= COUNT_MAX
                  : are_sizes(source, out->seq_len, out->group_documents) &&
                        get_padding(json_array_get(row, 6), out->seq_len, &out->pad_documents_to));
}

static riffle_status decode_changes(const json_t *all, arena *memory, source_state *out,
                                    riffle_error *err) {
    source_past *past = &out->past;
    const json_t *rows = json_object_get(all, "changes");
    past->change_count = json_array_size(rows);
    bool is_valid =
        past->change_count <= EPOCH_CHANGES_MAX && get_count(all, "epoch", &past->epoch) &&
        get_count(all, "cursor", &past->given) && get_count(all, "tokens", &past->earlier.tokens) &&
        get_count(all, "seq_len", &past->first_seq_len) &&
        get_count(all, "group_documents", &past->first_group_documents) &&
        get_padding(json_object_get(all, "pad_documents_to"), past->first_seq_len,
                    &past->first_pad_documents_to) &&
        (past->change_count == 0 ||
         are_sizes(out, past->first_seq_len, past->first_group_documents));
    TRY_ALLOCATE(memory, past->changes, past->change_count, err);
    for (size_t i = 0; is_valid && i < past->change_count; i++)
        is_valid = decode_change(json_array_get(rows, i), out, &past->changes[i]);
    return is_valid ? RIFFLE_OK : STATE_MALFORMED(err);
}

static riffle_status decode_ranges(const json_t *rows, arena *memory, source_state *out,
                                   riffle_error *err) {
    const source_identity *identity = &out->identity;
    const uint64_t items =
        identity->packing == PACKING_CONCAT ? identity->tokens : identity->documents;
    source_past *past = &out->past;
    TRY_ALLOCATE(memory, past->ranges, past->range_count = max_u64(json_array_size(rows), 1), err);
    *past->ranges = identity_range(identity);
    for (size_t i = 0; i < past->range_count; i++) {
        span *range = &past->ranges[i];
        const json_t *row = json_array_get(rows, i);
        if ((rows && !(get_item(row, 0, &range->first) && get_item(row, 1, &range->count))) ||
            range->count == 0 || range->count > items || range->first > items - range->count ||
            (i > 0 && range->first <= span_end(range[-1])))
            return STATE_MALFORMED(err);
    }
    return RIFFLE_OK;
}

riffle_status past_decode(const json_t *content, arena *memory, source_state *out,
                          riffle_error *err) {
    const json_t *group = json_object_get(content, "group_documents");
    const json_t *grown = json_object_get(content, "grown_tokens");
    const json_t *before = json_object_get(content, "before_restart");
    const json_t *changed = json_object_get(content, "changed");
    const char *repeat = get_text(content, "repeat");
    if (out->identity.holdout != COUNT_UNSET)
        out->held_out = json_id_at(content, "held_out");
    if (packing_has_groups((packing)out->identity.packing))
        out->group_documents = GROUP_DOCUMENTS_USUAL;
    if ((group && !count_of(group, &out->group_documents)) ||
        !are_sizes(out, out->identity.seq_len, out->group_documents) ||
        !get_padding(json_object_get(content, "pad_documents_to"), out->identity.seq_len,
                     &out->pad_documents_to) ||
        !decimal_parse(repeat ? repeat : "1", &out->repeat) ||
        (grown && !count_of(grown, &out->grown_tokens)) ||
        (before && !(get_count(before, "samples", &out->past.earlier.samples) &&
                     get_count(before, "nanoepochs", &out->past.earlier.epochs))))
        return STATE_MALFORMED(err);
    TRY(decode_ranges(json_object_get(content, "ranges"), memory, out, err));
    return changed ? decode_changes(changed, memory, out, err) : RIFFLE_OK;
}
