/* Keeps the paths and layouts of a corpus's files in little memory, since every rank has them all.
 * Equal kinds are kept once, and of a layout's other words only those that are not 0.
 *
 * One thread at a time adds to a store, and any may read what it has returned. It owns all that. */
#ifndef IO_LAYOUT_STORE_H
#define IO_LAYOUT_STORE_H

#include "base/arena.h"
#include "io/file_layout.h"

/* Zeroed is empty. */
typedef struct layout_store {
    arena blocks;
    char *unused; /* the rest of the last block */
    size_t unused_bytes;
    void *kinds; /* a tsearch tree */
    const file_kind *last_kind;
} layout_store;

/* These three return NULL when out of memory. */
const char *layout_store_path(layout_store *self, const char *path);
const file_kind *layout_store_kind(layout_store *self, const file_kind *kind);

/* Keeps the words from `token_sample` on. It uses the memory of `replaced` again if it can; that
 * may be NULL. */
unsigned char *layout_store_words(layout_store *self, const file_layout *layout,
                                  unsigned char *replaced);

/* Puts such words back. NULL stands for zeros. */
void layout_load_words(const unsigned char *words, file_layout *out);

void layout_store_clear(layout_store *self);

#endif
