#include "runtime/settings/weights.h"

#include "base/arithmetic.h"
#include "runtime/settings/document.h"

#include <stdlib.h>
#include <string.h>

int compare_by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static riffle_status refuse_name(const char *typed, const char *const *names, size_t count,
                                 riffle_error *err) {
    nearest best = {.typed = typed};
    for (size_t i = 0; i < count; i++)
        nearest_offer(&best, names[i]);
    error_set(err, RIFFLE_ERR_SETTINGS, "there is no source `%.200s`", typed);
    if (best.word)
        error_append(err, "; did you mean `%s`?", best.word);
    else
        error_append(err, "; give weights only to those in `sources`");
    return RIFFLE_ERR_SETTINGS;
}

static riffle_status check_each(const weight_list *weights, const char *const *names, size_t count,
                                bool *is_seen, riffle_error *err) {
    bool any_share = false;
    for (size_t i = 0; i < weights->count; i++) {
        const char *name = weights->items[i].name;
        const char *const *found = bsearch(&name, names, count, sizeof *names, compare_by_name);
        if (!found)
            return refuse_name(name, names, count, err);
        if (is_seen[found - names])
            return FAIL(err, RIFFLE_ERR_SETTINGS, "source `%s` has two weights; remove one", name);
        is_seen[found - names] = true;
        any_share |= weights->items[i].value.digits > 0;
    }
    return any_share ? RIFFLE_OK : FAIL(err, RIFFLE_ERR_SETTINGS, "every weight is 0; raise one");
}

riffle_status weights_check(const weight_list *weights, const char *const *names, size_t count,
                            riffle_error *err) {
    bool *is_seen = calloc(count, sizeof *is_seen);
    const riffle_status status =
        is_seen ? check_each(weights, names, count, is_seen, err) : FAIL_MEMORY(err);
    free(is_seen);
    return status;
}

uint64_t *weights_to_whole(const weight_list *weights) {
    decimal *values = calloc(weights->count + 1, sizeof *values);
    uint64_t *whole = values ? calloc(weights->count + 1, sizeof *whole) : NULL;
    for (size_t i = 0; whole && i < weights->count; i++)
        values[i] = weights->items[i].value;
    if (whole) {
        decimal_to_weights(values, weights->count, whole);
        reduce_to_lowest_terms(whole, weights->count);
    }
    free(values);
    return whole;
}

json_t *weights_to_json(const weight_list *weights) {
    uint64_t *whole = weights_to_whole(weights);
    json_t *all = whole ? json_object() : NULL;
    for (size_t i = 0; all && i < weights->count; i++) {
        if (whole[i] > 0 && json_object_set_new(all, weights->items[i].name,
                                                json_integer((json_int_t)whole[i])) != 0) {
            json_decref(all);
            all = NULL;
        }
    }
    free(whole);
    return all;
}

json_t *schedule_to_json(const schedule_list *schedule) {
    json_t *all = json_array();
    for (size_t i = 0; i < schedule->count; i++) {
        const schedule_entry *entry = &schedule->items[i];
        if (json_array_append_new(all,
                                  json_pack("{sI so}", "at_tokens", (json_int_t)entry->at_tokens,
                                            "weights", weights_to_json(&entry->weights))) != 0) {
            json_decref(all);
            return NULL;
        }
    }
    return all;
}

riffle_status weights_of_control(const char *text, size_t bytes, const char *file,
                                 weight_list *weights, riffle_error *err) {
    schedule_entry found = {0};
    const riffle_status status =
        document_apply_text(control_options, &found, text, bytes, file, "/", err);
    *weights = found.weights;
    return status;
}
