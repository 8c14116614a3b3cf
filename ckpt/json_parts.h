/* What jansson lacks. */
#ifndef CKPT_JSON_PARTS_H
#define CKPT_JSON_PARTS_H

#include <jansson.h>
#include <stdbool.h>

/* Drops a value that lack of memory left unfinished. */
static inline json_t *if_whole(json_t *value, bool is_whole) {
    if (is_whole)
        return value;
    json_decref(value);
    return NULL;
}

/* For a message. */
static inline const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "unset";
}

#endif
