#include "runtime/catalog/file_order.h"

#include <string.h>
#include <xxhash.h>

/* A file that lies partly outside the source's `range` may change there, so it is left to the
 * fingerprint, which looks at both ends of the range. */
static bool counts(const token_file *file, span range) {
    return file->tokens > 0 && file->first >= range.first &&
           file->first + file->tokens <= span_end(range);
}

typedef struct file_walk {
    const token_file *next;
    span range;
    uint64_t count, taken; /* of the files that count */
} file_walk;

static file_walk walk_over(const catalog *catalog, uint32_t source, span tokens) {
    const corpus_source *stored = &catalog->corpus.sources.items[source];
    file_walk walk = {.next = catalog->corpus.files.items + stored->first_file, .range = tokens};
    for (const token_file *file = walk.next; file < walk.next + stored->file_count; file++)
        walk.count += counts(file, walk.range);
    return walk;
}

/* NULL after the last. */
static const token_file *next_file(file_walk *walk, uint64_t *group) {
    if (walk->taken == walk->count)
        return NULL;
    while (!counts(walk->next, walk->range))
        walk->next++;
    *group = share_start(min_u64(walk->count, FILE_GROUPS_MAX), walk->taken++, walk->count);
    return walk->next++;
}

void file_order_describe(const catalog *catalog, uint32_t source, span tokens, file_order *out) {
    *out = (file_order){0};
    if (catalog->corpus.sources.items[source].file_count == 1)
        return;
    file_walk walk = walk_over(catalog, source, tokens);
    uint64_t group;
    for (const token_file *file; (file = next_file(&walk, &group));) {
        const uint64_t extent[] = {file->first, file->tokens};
        out->sizes = XXH3_64bits_withSeed(extent, sizeof extent, out->sizes) | 1;
        const uint64_t sample = layout_of(file).token_sample;
        out->tokens[group] =
            (uint32_t)XXH3_64bits_withSeed(&sample, sizeof(uint64_t), out->tokens[group]);
        out->groups = group + 1;
    }
}

static riffle_status refuse_group(const catalog *catalog, uint32_t source, span tokens,
                                  uint64_t wrong, riffle_error *err) {
    file_walk walk = walk_over(catalog, source, tokens);
    const token_file *first = NULL, *last = NULL;
    uint64_t group;
    for (const token_file *file; (file = next_file(&walk, &group)) && group <= wrong; last = file)
        if (group == wrong && !first)
            first = file;
    assert(first && last);
    error_set(err, RIFFLE_ERR_DATA, "its content changed: %s%s%s%s",
              first == last ? "" : "a file from ", first->path, first == last ? "" : " to ",
              first == last ? "" : last->path);
    error_append(err, " has other tokens than the file in its place had at the save; put the old "
                      "files back in their old order");
    return RIFFLE_ERR_DATA;
}

riffle_status file_order_check(const catalog *catalog, uint32_t source, span tokens,
                               const file_order *saved, riffle_error *err) {
    file_order today;
    const file_order *order = &catalog->sources[source].file_order;
    if (memcmp(&tokens, &catalog->fingerprints[source].tokens, sizeof tokens) != 0) {
        file_order_describe(catalog, source, tokens, &today);
        order = &today;
    }
    for (uint64_t group = 0; saved->sizes == order->sizes && group < order->groups; group++)
        if (saved->tokens[group] != order->tokens[group])
            return refuse_group(catalog, source, tokens, group, err);
    return RIFFLE_OK;
}
