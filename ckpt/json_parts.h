/* Small helpers for jansson that several of Riffle's documents need. They keep nothing, so any
 * thread may call them. */
#ifndef CKPT_JSON_PARTS_H
#define CKPT_JSON_PARTS_H

#include "base/json_text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns `value`, or frees it and returns NULL if lack of memory left it unfinished. */
static inline json_t *if_whole(json_t *value, bool is_whole) {
    if (is_whole)
        return value;
    json_decref(value);
    return NULL;
}

/* The text under `key`, or the word "unset", for a message. */
static inline const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "unset";
}

/* Null for 0. */
static inline json_t *json_of_nonzero(uint64_t count) {
    return count ? json_integer((json_int_t)count) : json_null();
}

/* Ids and hashes are written as hexadecimal text, since JSON's integers lack the 64th bit. An id of
 * 0 stands for none, and is written as null. */
static inline json_t *json_of_id(uint64_t id) {
    return id ? json_sprintf("%016" PRIx64, id) : json_null();
}

static inline uint64_t json_id_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

#endif
