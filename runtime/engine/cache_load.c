#include "runtime/engine/cache_load.h"

#include "io/cache/blocks.h"
#include "io/cache/folder.h"

#include <math.h>
#include <stdlib.h>

/* A folder's checksums take 0.2% more. */
#define NEED_MARGIN 1.01

/* A source of more blocks than this for each member divides about evenly. */
enum { BLOCKS_COUNTED_MAX = 64 };

/* Under a global shuffle each member has one run of blocks, and so opens few of the files. In any
 * other order that would leave a whole round to one member, so the members take turns. */
owned_block cache_block_at(const catalog *catalog, uint64_t members, const token_file *file,
                           uint64_t token) {
    const uint64_t values = cache_block_values(file, PART_TOKENS);
    span block = cache_block_span(file, PART_TOKENS, token / values);
    block.first += file->first;
    const span range = catalog_readable_tokens(catalog, file->source);
    const span used = span_overlap(block, range);
    const uint64_t middle = used.first + used.count / 2 - range.first;
    const uint64_t turn = catalog->job.shuffle == SHUFFLE_GLOBAL
                              ? share_start(members, middle, range.count)
                              : middle / clamp_u64(ceil_div(range.count, members), 1, values);
    return (owned_block){block, (uint32_t)((turn + file->source) % members)};
}

static bool is_read(const catalog *catalog, const token_file *file, file_part part) {
    if (!kind_has(file->kind, part))
        return false;
    if (part >= PART_INDEX)
        return catalog->stream_sources[file->source].packing != PACKING_CONCAT;
    return part == PART_TOKENS || catalog->sources[file->source].planes > PLANE_MASK;
}

/* The tokens of a file that the stream may read, counted from the start of the file. */
static span used_of(const catalog *catalog, const token_file *file) {
    span used = span_overlap(catalog_readable_tokens(catalog, file->source),
                             (span){file->first, file->tokens});
    used.first -= file->first;
    return used;
}

/* The values of a part's whole blocks around those tokens. Bounds are taken to be spread evenly. */
static span values_around(const token_file *file, file_part part, span tokens) {
    const uint64_t length = token_file_length(file, part), values = cache_block_values(file, part);
    const uint64_t first = share_start(length, tokens.first, file->tokens) / values * values;
    const uint64_t end = ceil_div(share_start(length, span_end(tokens), file->tokens), values);
    return (span){first, min_u64(end * values, length) - first};
}

/* What those tokens take with their masks and labels. A block in a folder ends on a whole page. */
static double bytes_beside(const catalog *catalog, const token_file *file, span tokens) {
    double bytes = 0;
    for (file_part part = 0; part < PART_INDEX; part++)
        if (is_read(catalog, file, part))
            bytes += (double)values_around(file, part, tokens).count *
                         file->kind->arrays[part].encoding.width +
                     FOLDER_PAGE_BYTES;
    return bytes;
}

static void add_file(cache_need *need, const catalog *catalog, const token_file *file) {
    const span used = used_of(catalog, file);
    if (used.count == 0)
        return;
    for (file_part part = 0; part < PART_COUNT; part++) {
        if (!is_read(catalog, file, part))
            continue;
        const uint64_t values = values_around(file, part, used).count;
        const double bytes = (double)values * file->kind->arrays[part].encoding.width;
        need->bytes += bytes;
        need->used_bytes +=
            (double)share_start(token_file_length(file, part), used.count, file->tokens) *
            file->kind->arrays[part].encoding.width;
        need->index_bytes += part >= PART_INDEX ? bytes + FOLDER_PAGE_BYTES : 0;
        need->blocks += (double)ceil_div(values, cache_block_values(file, part));
    }
    need->block_bytes = fmax(need->block_bytes,
                             bytes_beside(catalog, file, cache_block_span(file, PART_TOKENS, 0)));
}

cache_need cache_need_of(const catalog *catalog, uint32_t s) {
    const corpus_source *source = &catalog->corpus.sources.items[s];
    cache_need need = {0};
    for (size_t i = 0; i < source->file_count; i++)
        add_file(&need, catalog, &catalog->corpus.files.items[source->first_file + i]);
    return need;
}

static void add_blocks(const catalog *catalog, uint64_t members, const token_file *file,
                       double *loads) {
    const span used = used_of(catalog, file);
    for (uint64_t token = used.first; token < span_end(used);) {
        owned_block block = cache_block_at(catalog, members, file, token);
        block.tokens.first -= file->first;
        loads[block.owner] += bytes_beside(catalog, file, block.tokens);
        token = span_end(block.tokens);
    }
}

/* Adds to each member's load, and returns what all of them take beyond that. */
static double add_source(const catalog *catalog, uint64_t members, uint32_t s, double *loads) {
    const cache_need need = cache_need_of(catalog, s);
    /* The members share the bounds of groups, but each reads those of all rows. */
    const double edges = 2.0 * NATIVE_BLOCK_TOKENS * sizeof(uint64_t);
    const double bounds = source_has_groups(&catalog->stream_sources[s])
                              ? fmin(need.index_bytes, need.index_bytes / (double)members + edges)
                              : need.index_bytes;
    if (need.blocks > (double)(BLOCKS_COUNTED_MAX * members))
        return bounds + 2 * need.block_bytes +
               (need.bytes - need.index_bytes + need.blocks * FOLDER_PAGE_BYTES) / (double)members;
    const corpus_source *source = &catalog->corpus.sources.items[s];
    for (size_t i = 0; i < source->file_count; i++)
        add_blocks(catalog, members, &catalog->corpus.files.items[source->first_file + i], loads);
    return bounds;
}

riffle_status cache_fit_of(const catalog *catalog, uint64_t members, uint64_t capacity,
                           cache_fit *out, riffle_error *err) {
    double *loads = calloc(members, sizeof *loads), common = 0, most = 0, all = 0, held = 0;
    if (!loads)
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < catalog->spec.source_count; s++)
        common += add_source(catalog, members, s, loads);
    for (uint64_t member = 0; member < members; member++) {
        const double load = loads[member] + common;
        most = fmax(most, load);
        all += load;
        held += fmin(load, (double)capacity);
    }
    free(loads);
    const double size = fmax(NEED_MARGIN * most, (double)MIB);
    *out = (cache_fit){size < (double)COUNT_MAX ? (uint64_t)size : COUNT_MAX,
                       all > 0 ? held / all : 1};
    return RIFFLE_OK;
}
