#include "base/array.h"

#include "base/arithmetic.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

riffle_status array_grow(void *items_address, size_t *capacity, size_t wanted, size_t item_size,
                         riffle_error *err) {
    const size_t grown = max_u64(wanted, 2 * *capacity);
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = reallocarray(items, grown, item_size);
    if (!items)
        return FAIL_MEMORY(err);
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return RIFFLE_OK;
}

riffle_status string_copy(char **to, const char *text, riffle_error *err) {
    *to = text ? strdup(text) : NULL;
    return text && !*to ? FAIL_MEMORY(err) : RIFFLE_OK;
}

riffle_status string_list_add(string_list *list, riffle_error *err, const char *format, ...) {
    TRY(ARRAY_RESERVE(list, list->count + 1, err));
    va_list args;
    va_start(args, format);
    const int length = vasprintf(&list->items[list->count], format, args);
    va_end(args);
    if (length < 0)
        return FAIL_MEMORY(err);
    list->count++;
    return RIFFLE_OK;
}

void string_list_clear(string_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (string_list){0};
}
