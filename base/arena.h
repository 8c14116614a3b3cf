/* Memory that is freed all at once. A state is made of many small arrays and names, and this spares
 * each of them its own clean-up. Whoever holds the arena owns them; it takes no lock. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

/* Zeroed is empty. */
typedef string_list arena;

/* Room for `count` items, which may be none: a copy of `items`, or zeros if that is NULL. Returns
 * NULL when out of memory. */
static inline void *arena_copy(arena *self, const void *items, size_t count, size_t item_bytes) {
    if (ARRAY_RESERVE(self, self->count + 1, &(riffle_error){0}) != RIFFLE_OK)
        return NULL;
    char *block = self->items[self->count++] = calloc(count ? count : 1, item_bytes);
    return block && items ? memcpy(block, items, count * item_bytes) : block;
}

static inline char *arena_text(arena *self, const char *text) {
    return arena_copy(self, text, strlen(text) + 1, 1);
}

/* Points `pointer` at zeroed items of its type, or returns from the function for lack of memory. */
#define TRY_ALLOCATE(arena, pointer, count, err)                                                   \
    TRY(((pointer) = arena_copy(arena, NULL, count, sizeof *(pointer))) ? RIFFLE_OK                \
                                                                        : FAIL_MEMORY(err))

static inline void arena_clear(arena *self) {
    string_list_clear(self);
}

#endif
