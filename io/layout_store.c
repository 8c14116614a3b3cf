#include "io/layout_store.h"

#include "base/arithmetic.h"

#include <search.h>

#define BLOCK_BYTES (256 * KIB)
#define WORDS_START offsetof(file_layout, token_sample)

enum { WORD_COUNT = (sizeof(file_layout) - WORDS_START) / sizeof(uint64_t) };

/* Stored words begin with two bits for each, which say how many of its low bytes follow. */
static const uint8_t word_bytes[] = {0, 2, 5, 8};
enum { HEAD_BYTES = (2 * WORD_COUNT + 7) / 8 };
_Static_assert(HEAD_BYTES <= sizeof(uint64_t), "the head is read as one word");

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

static size_t stored_length(const unsigned char *words) {
    size_t length = HEAD_BYTES;
    for (uint64_t head = load_little_endian(words, HEAD_BYTES); head; head >>= 2)
        length += word_bytes[head & 3];
    return length;
}

static void store_little_endian(unsigned char *out, uint64_t value, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        out[i] = (unsigned char)(value >> 8 * i);
}

unsigned char *layout_store_words(layout_store *self, const file_layout *layout,
                                  unsigned char *replaced) {
    uint64_t words[WORD_COUNT], head = 0;
    unsigned char packed[HEAD_BYTES + sizeof words];
    memcpy(words, (const char *)layout + WORDS_START, sizeof words);
    size_t length = HEAD_BYTES;
    for (size_t i = 0; i < WORD_COUNT; i++) {
        uint64_t size = 0;
        while (size < 3 && words[i] >> 8 * word_bytes[size] != 0)
            size++;
        head |= size << 2 * i;
        store_little_endian(packed + length, words[i], word_bytes[size]);
        length += word_bytes[size];
    }
    store_little_endian(packed, head, HEAD_BYTES);
    unsigned char *out =
        replaced && length <= stored_length(replaced) ? replaced : allocate(self, length);
    return out ? memcpy(out, packed, length) : NULL;
}

void layout_load_words(const unsigned char *words, file_layout *out) {
    uint64_t all[WORD_COUNT] = {0}, *word = all;
    size_t at = HEAD_BYTES;
    for (uint64_t head = words ? load_little_endian(words, HEAD_BYTES) : 0; head; head >>= 2) {
        *word++ = load_little_endian(words + at, word_bytes[head & 3]);
        at += word_bytes[head & 3];
    }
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
