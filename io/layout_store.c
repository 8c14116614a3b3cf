#include "io/layout_store.h"

#include "base/arithmetic.h"

#include <search.h>

#define BLOCK_BYTES (256 * KIB)
#define WORDS_START offsetof(file_layout, token_sample)

enum { WORD_COUNT = (sizeof(file_layout) - WORDS_START) / sizeof(uint64_t) };

/* Stored words begin with this, and are not aligned. */
typedef uint32_t presence_bits;
_Static_assert(WORD_COUNT <= 8 * sizeof(presence_bits), "a bit for each word");

static void *allocate(layout_store *self, size_t bytes) {
    if (bytes > self->unused_bytes) {
        const size_t size = max_u64(bytes, BLOCK_BYTES);
        char *block = arena_copy(&self->blocks, NULL, size, 1);
        if (!block)
            return NULL;
        self->unused = block;
        self->unused_bytes = size;
    }
    self->unused += bytes;
    self->unused_bytes -= bytes;
    return self->unused - bytes;
}

const char *layout_store_path(layout_store *self, const char *path) {
    const size_t bytes = strlen(path) + 1;
    char *copy = allocate(self, bytes);
    return copy ? memcpy(copy, path, bytes) : NULL;
}

/* Padding that differs only makes a kind be kept twice. */
static int by_bytes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(file_kind));
}

const file_kind *layout_store_kind(layout_store *self, const file_kind *kind) {
    if (self->last_kind && by_bytes(self->last_kind, kind) == 0)
        return self->last_kind;
    const file_kind **known = tfind(kind, &self->kinds, by_bytes);
    if (known)
        return self->last_kind = *known;
    const file_kind *copy = arena_copy(&self->blocks, kind, 1, sizeof *kind);
    return self->last_kind = copy && tsearch(copy, &self->kinds, by_bytes) ? copy : NULL;
}

static presence_bits presence_in(const unsigned char *words) {
    presence_bits bits = 0;
    if (words)
        memcpy(&bits, words, sizeof bits);
    return bits;
}

unsigned char *layout_store_words(layout_store *self, const file_layout *layout,
                                  unsigned char *replaced) {
    uint64_t words[WORD_COUNT];
    memcpy(words, (const char *)layout + WORDS_START, sizeof words);
    presence_bits bits = 0;
    size_t count = 0;
    for (size_t i = 0; i < WORD_COUNT; i++)
        if (words[i]) {
            bits |= (presence_bits)1 << i;
            words[count++] = words[i];
        }
    unsigned char *out = replaced && count <= (size_t)__builtin_popcount(presence_in(replaced))
                             ? replaced
                             : allocate(self, sizeof bits + count * sizeof *words);
    if (!out)
        return NULL;
    memcpy(out, &bits, sizeof bits);
    memcpy(out + sizeof bits, words, count * sizeof *words);
    return out;
}

void layout_load_words(const unsigned char *words, file_layout *out) {
    uint64_t all[WORD_COUNT] = {0};
    size_t at = sizeof(presence_bits);
    for (presence_bits bits = presence_in(words); bits; bits &= bits - 1, at += sizeof *all)
        memcpy(&all[__builtin_ctz(bits)], words + at, sizeof *all);
    memcpy((char *)out + WORDS_START, all, sizeof all);
}

static void leave_to_arena(void *kind) {
    (void)kind;
}

void layout_store_clear(layout_store *self) {
    tdestroy(self->kinds, leave_to_arena);
    arena_clear(&self->blocks);
    *self = (layout_store){0};
}
