#include "io/packed_listing.h"

#include <assert.h>

/* A source begins with this, and the path of its unfinished file. Then come its token files and its
 * companions, each a file_head and the rest of its path. Each text ends in a NUL. */
typedef struct source_head {
    uint64_t token_files, companions, unfinished_reason;
} source_head;

typedef struct file_head {
    uint32_t number; /* a token file's group, or a companion's owner */
    uint16_t part;
    uint16_t shared_bytes; /* with the path before it */
} file_head;

static riffle_status append(packed_listing *self, const void *head, size_t head_bytes,
                            const char *text, riffle_error *err) {
    const size_t text_bytes = strlen(text) + 1;
    TRY(ARRAY_RESERVE(self, self->count + head_bytes + text_bytes, err));
    memcpy(self->items + self->count, head, head_bytes);
    memcpy(self->items + self->count + head_bytes, text, text_bytes);
    self->count += head_bytes + text_bytes;
    return RIFFLE_OK;
}

static riffle_status append_file(packed_listing *self, file_head head, const char *path,
                                 const char **last_path, riffle_error *err) {
    while (path[head.shared_bytes] && path[head.shared_bytes] == (*last_path)[head.shared_bytes])
        head.shared_bytes++;
    *last_path = path;
    return append(self, &head, sizeof head, path + head.shared_bytes, err);
}

riffle_status packed_listing_add(packed_listing *self, const listing *files, riffle_error *err) {
    const listed_file *all = files->files.items;
    source_head head = {files->files.count, 0, files->unfinished.reason};
    for (size_t i = 0; i < head.token_files; i++)
        for (file_part part = PART_MASK; part < PART_INDEX; part++)
            head.companions += all[i].companions[part] != NULL;
    TRY(append(self, &head, sizeof head, files->unfinished.path ? files->unfinished.path : "",
               err));
    const char *last_path = "";
    for (size_t i = 0; i < head.token_files; i++)
        TRY(append_file(self, (file_head){.number = all[i].group}, all[i].path, &last_path, err));
    for (size_t i = 0; i < head.token_files; i++)
        for (file_part part = PART_MASK; part < PART_INDEX; part++)
            if (all[i].companions[part])
                TRY(append_file(self, (file_head){.number = (uint32_t)i, .part = (uint16_t)part},
                                all[i].companions[part], &last_path, err));
    return RIFFLE_OK;
}

/* Returns the text that follows the head. */
static char *take(const packed_listing *self, size_t *at, void *head, size_t head_bytes) {
    memcpy(head, self->items + *at, head_bytes);
    char *text = self->items + *at + head_bytes;
    *at += head_bytes + strlen(text) + 1;
    return text;
}

riffle_status packed_listing_unpack(const packed_listing *self, size_t *at,
                                    const read_options *options, corpus *corpus,
                                    riffle_error *err) {
    source_head source;
    char *unfinished = take(self, at, &source, sizeof source), path[PATH_MAX];
    TRY(corpus_begin_source(corpus, source.token_files,
                            &(unfinished_file){*unfinished ? unfinished : NULL,
                                               (unfinished_reason)source.unfinished_reason},
                            options, err));
    for (size_t i = 0; i < source.token_files + source.companions; i++) {
        file_head file;
        const char *rest = take(self, at, &file, sizeof file);
        assert(file.shared_bytes + strlen(rest) < sizeof path);
        memcpy(path + file.shared_bytes, rest, strlen(rest) + 1);
        TRY(file.part == PART_TOKENS
                ? corpus_add_file(corpus, path, file.number, err)
                : corpus_add_companion(corpus, path, file.number, file.part, err));
    }
    return RIFFLE_OK;
}
