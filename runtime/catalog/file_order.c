#include "runtime/catalog/file_order.h"

#include "ckpt/journal.h"
#include "ckpt/json_parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { GROUP_DIGITS = 8 };

/* A file that lies partly outside the source's `range` may change there, so it is left to the
 * fingerprint, which looks at both ends of the range. */
static bool counts(const token_file *file, span range) {
    return file->layout.tokens > 0 && file->first >= range.first &&
           file->first + file->layout.tokens <= span_end(range);
}

typedef struct file_walk {
    const token_file *next;
    span range;
    uint64_t count, taken; /* of the files that count */
} file_walk;

static file_walk walk_over(const catalog *catalog, uint32_t source) {
    const corpus_source *stored = &catalog->corpus.sources.items[source];
    file_walk walk = {.next = catalog->corpus.files.items + stored->first_file,
                      .range = catalog->fingerprints[source].tokens};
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

void file_order_describe(const catalog *catalog, uint32_t source, file_order *out) {
    *out = (file_order){0};
    if (catalog->corpus.sources.items[source].file_count == 1)
        return;
    file_walk walk = walk_over(catalog, source);
    uint64_t group;
    for (const token_file *file; (file = next_file(&walk, &group));) {
        const uint64_t extent[] = {file->first, file->layout.tokens};
        out->sizes = XXH3_64bits_withSeed(extent, sizeof extent, out->sizes) | 1;
        out->tokens[group] = (uint32_t)XXH3_64bits_withSeed(&file->layout.token_sample,
                                                            sizeof(uint64_t), out->tokens[group]);
        out->groups = group + 1;
    }
}

static void spell_tokens(const file_order *order, char text[FILE_GROUPS_MAX * GROUP_DIGITS + 1]) {
    *text = '\0';
    for (uint64_t group = 0; group < order->groups; group++)
        snprintf(text + group * GROUP_DIGITS, GROUP_DIGITS + 1, "%08" PRIx32, order->tokens[group]);
}

json_t *file_order_to_json(const catalog *catalog, const json_t *earlier) {
    json_t *all = json_is_object(earlier) ? json_deep_copy(earlier) : json_object();
    bool whole = all != NULL;
    for (uint32_t s = 0; whole && s < catalog->listed; s++) {
        const catalog_source *source = &catalog->sources[s];
        char tokens[FILE_GROUPS_MAX * GROUP_DIGITS + 1];
        spell_tokens(&source->file_order, tokens);
        json_object_del(all, source->settings.name);
        whole = source->file_order.groups == 0 ||
                json_object_set_new(all, source->settings.name,
                                    json_pack("{so ss}", "sizes",
                                              journal_id_to_json(source->file_order.sizes),
                                              "tokens", tokens)) == 0;
    }
    return if_whole(all, whole);
}

static riffle_status refuse_group(const catalog *catalog, uint32_t source, uint64_t wrong,
                                  riffle_error *err) {
    file_walk walk = walk_over(catalog, source);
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

riffle_status file_order_check(const catalog *catalog, uint32_t source, const json_t *saved,
                               riffle_error *err) {
    const file_order *order = &catalog->sources[source].file_order;
    const json_t *then = json_object_get(saved, catalog->sources[source].settings.name);
    if (order->groups == 0 || journal_id_at(then, "sizes") != order->sizes)
        return RIFFLE_OK;
    char tokens[FILE_GROUPS_MAX * GROUP_DIGITS + 1];
    spell_tokens(order, tokens);
    const char *theirs = text_at(then, "tokens");
    size_t same = 0;
    while (tokens[same] && tokens[same] == theirs[same])
        same++;
    return tokens[same] ? refuse_group(catalog, source, same / GROUP_DIGITS, err) : RIFFLE_OK;
}
