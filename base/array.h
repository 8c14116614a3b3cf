/* Arrays that grow, and owned strings. A zeroed array is empty, and free(array.items) releases one.
 * They have no lock, so whoever owns an array keeps it to one thread at a time. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include "base/error.h"

#include <stddef.h>

#define ARRAY_OF(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }

/* NOLINTNEXTLINE(bugprone-sizeof-expression): items may be pointers */
#define ITEM_SIZE(array) sizeof(*(array)->items)

/* Makes room for `wanted` items in all. On failure the array is unchanged. */
#define ARRAY_RESERVE(array, wanted, err)                                                          \
    ((size_t)(wanted) <= (array)->capacity                                                         \
         ? RIFFLE_OK                                                                               \
         : array_grow(&(array)->items, &(array)->capacity, wanted, ITEM_SIZE(array), err))

#define ARRAY_PUSH(array, item, err)                                                               \
    (ARRAY_RESERVE(array, (array)->count + 1, err) != RIFFLE_OK                                    \
         ? RIFFLE_ERR_MEMORY                                                                       \
         : ((array)->items[(array)->count++] = (item), RIFFLE_OK))

riffle_status array_grow(void *items_address, size_t *capacity, size_t wanted, size_t item_size,
                         riffle_error *err);

/* Copies `text` for the caller to free. *to is NULL if `text` is, and after a failure. */
riffle_status string_copy(char **to, const char *text, riffle_error *err);

/* Owns its strings. */
typedef ARRAY_OF(char *) string_list;

riffle_status string_list_add(string_list *list, riffle_error *err, const char *format, ...)
    PRINTF_LIKE(3);

/* Frees everything, and leaves the list empty. */
void string_list_clear(string_list *list);

#endif
