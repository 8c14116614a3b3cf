/* What the files that encode and decode a state share: whole numbers and texts by key. These keep
 * nothing, so any thread may call them. */
#ifndef RUNTIME_HISTORY_JSON_FIELDS_H
#define RUNTIME_HISTORY_JSON_FIELDS_H

#include "base/arithmetic.h"
#include "ckpt/json_parts.h"

/* Takes over `value`. Both it and `object` may be NULL. */
static inline bool put(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

static inline json_t *number(uint64_t value) {
    return json_integer((json_int_t)value);
}

/* False if it is missing or out of range. */
static inline bool count_of(const json_t *value, uint64_t *count) {
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && *count <= COUNT_MAX;
}

static inline bool get_count(const json_t *object, const char *key, uint64_t *count) {
    return count_of(json_object_get(object, key), count);
}

static inline const char *get_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

#endif
