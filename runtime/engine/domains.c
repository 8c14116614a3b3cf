#include "runtime/engine/domains.h"

#include "runtime/engine/cache_load.h"

#include <stdlib.h>

/* A block of documents can begin anywhere in a stripe, and stripes are read whole. With this many
 * to a block, about a quarter more is read than is used. */
enum { STRIPES_PER_DOCUMENT_BLOCK = 4 };

struct domain {
    uint64_t block_samples, stripe_samples, stripes_per_block;
    /* Under `concat`, a stripe's last sample ends with the next stripe's first token. Aggregated
     * reads must not overlap between ranks, so then that token comes from its own owner. */
    bool overlaps;
    bool is_read_whole;
    /* Without `concat`: how many tokens to read at once where even one sample is too many; or 0. */
    uint64_t short_stripe;
};

static uint64_t samples_long(const domains *self, uint32_t s) {
    const uint64_t tokens = catalog_readable_tokens(self->catalog, s).count;
    return max_u64(concat_samples(tokens, self->catalog->stream_sources[s].seq_len, false), 1);
}

/* Each member gets as many stripes as any other. */
static domain stripe_evenly(const domains *self, uint32_t s, const round_shape *shape,
                            bool is_shared) {
    const uint64_t samples = samples_long(self, s);
    /* The group reads shared files one after another, so each member has a part of each. */
    uint64_t per_member = is_shared ? self->catalog->corpus.sources.items[s].file_count : 1;
    /* In stored order, short stripes give every member a part of every round. */
    if (self->catalog->stream_sources[s].order.mode == SHUFFLE_NONE)
        per_member = ceil_div(samples, self->members * round_rows_max(shape));
    const uint64_t stripe = ceil_div(samples, self->members * per_member);
    return (domain){.block_samples = stripe, .stripe_samples = stripe, .stripes_per_block = 1};
}

static domain stripe_by_blocks(domains *self, uint32_t s) {
    const stream_source *source = &self->catalog->stream_sources[s];
    const order_spec *order = &source->order;
    const uint64_t samples = samples_long(self, s);
    if (source->packing == PACKING_CONCAT) {
        const uint64_t block = min_u64(order->block_samples, samples);
        /* If a window has fewer blocks than the group has members, each block is split, so that
         * every member has something to read. */
        const uint64_t parts = ceil_div(2 * (uint64_t)self->members - 1, order->window_blocks);
        self->window_stripes += order->window_blocks * parts;
        return (domain){.block_samples = block,
                        .stripe_samples = ceil_div(block, parts),
                        .stripes_per_block = parts};
    }
    const uint64_t block = share_start(samples, min_u64(order->block_samples, source->range.count),
                                       source->range.count);
    const uint64_t stripe = clamp_u64(block / STRIPES_PER_DOCUMENT_BLOCK, 1, order->block_samples);
    const uint64_t blocks =
        order->window_blocks + ceil_div(source->group_documents, order->block_samples);
    self->window_stripes += min_u64(saturate((uint128)blocks * (block / stripe + 2)), GIB);
    const uint64_t block_tokens =
        share_start(catalog_readable_tokens(self->catalog, s).count,
                    min_u64(order->block_samples, source->range.count), source->range.count);
    return (domain){.block_samples = stripe,
                    .stripe_samples = stripe,
                    .stripes_per_block = 1,
                    .short_stripe = block < STRIPES_PER_DOCUMENT_BLOCK
                                        ? ceil_div(block_tokens, STRIPES_PER_DOCUMENT_BLOCK)
                                        : 0};
}

riffle_status domains_init(domains *self, const catalog *catalog, const replica_group *group,
                           const round_shape *shape, const bool *with_group, bool follows_cache,
                           riffle_error *err) {
    *self =
        (domains){.catalog = catalog, .members = group->members, .follows_cache = follows_cache};
    if (follows_cache)
        return RIFFLE_OK;
    if (!(self->by_source = calloc(catalog->spec.source_count, sizeof *self->by_source)))
        return FAIL_MEMORY(err);
    for (uint32_t s = 0; s < catalog->spec.source_count; s++) {
        const stream_source *source = &catalog->stream_sources[s];
        const bool in_blocks = source->order.mode == SHUFFLE_BLOCKS;
        domain *own = &self->by_source[s];
        *own = in_blocks ? stripe_by_blocks(self, s) : stripe_evenly(self, s, shape, with_group[s]);
        own->overlaps =
            source->packing == PACKING_CONCAT && !(with_group[s] && catalog->job.aggregate);
        own->is_read_whole =
            in_blocks && group->replicas <= WHOLE_BLOCK_GROUPS_MAX * (uint64_t)group->members;
        if (own->is_read_whole)
            self->whole_stripe_tokens =
                max_u64(self->whole_stripe_tokens, own->stripe_samples * source->seq_len + 1);
    }
    return RIFFLE_OK;
}

void domains_clear(domains *self) {
    free(self->by_source);
    self->by_source = NULL;
}

/* The tokens around `from` that are likely to be used together. In an ordinary epoch, no stripe
 * reaches beyond them. */
static span block_around(const domain *stripes, const read_request *whole, const block_grid *grid,
                         uint64_t from) {
    if (grid->labels > 0) {
        /* A piece's last token belongs to the block of the tokens before it. */
        const uint64_t input =
            from - (from + 1 == span_end(whole->tokens) && from > grid->range.first);
        return concat_span(grid->range, grid->labels, (input - grid->range.first) / grid->labels);
    }
    if (whole->is_changed && stripes->short_stripe > 0)
        return (span){from - from % stripes->short_stripe, stripes->short_stripe};
    return (span){0, UINT64_MAX};
}

static read_request part_in_cache_block(const domains *self, const read_request *whole,
                                        uint64_t from) {
    const catalog *catalog = self->catalog;
    const token_file *file =
        &catalog->corpus.files.items[corpus_file_at(&catalog->corpus, whole->source, from)];
    const owned_block block = cache_block_at(catalog, self->members, file, from - file->first);
    read_request part = *whole;
    part.owner = block.owner;
    part.tokens = (span){from, min_u64(span_end(whole->tokens), span_end(block.tokens)) - from};
    part.compact += (from - whole->tokens.first) * catalog->corpus.width;
    return part;
}

read_request domains_part(const domains *self, const read_request *whole, const block_grid *grid,
                          uint64_t from) {
    if (self->members == 1 && self->whole_stripe_tokens == 0)
        return *whole;
    if (self->follows_cache)
        return part_in_cache_block(self, whole, from);
    const domain *stripes = &self->by_source[whole->source];
    const stream_source *source = &self->catalog->stream_sources[whole->source];
    const span range = catalog_readable_tokens(self->catalog, whole->source);
    const uint64_t index = (from - range.first) / source->seq_len;
    const uint64_t block = index / stripes->block_samples;
    const uint64_t number = index % stripes->block_samples / stripes->stripe_samples;
    const uint64_t start = block * stripes->block_samples + number * stripes->stripe_samples;
    const uint64_t end =
        min_u64(start + stripes->stripe_samples, (block + 1) * stripes->block_samples);
    const uint64_t first_token = range.first + start * source->seq_len;
    const uint64_t end_token =
        range.first + min_u64(end * source->seq_len + stripes->overlaps, range.count);
    span stripe = {first_token, end_token - first_token};
    if (stripes->is_read_whole)
        stripe = span_overlap(stripe, block_around(stripes, whole, grid, from));
    /* A sample's last token may lie in the next stripe. That stripe may belong to another window,
     * so it is not worth reading whole. */
    const bool is_in_window = source->packing != PACKING_CONCAT || from == whole->tokens.first ||
                              from + 1 < span_end(whole->tokens);
    read_request part = *whole;
    /* The stripes of a source that grows begin at its first token, wherever its blocks do. */
    part.is_changed |= grid->labels > 0 && grid->range.first != range.first;
    part.owner =
        (uint32_t)((block * stripes->stripes_per_block + number + whole->source) % self->members);
    part.tokens = (span){from, min_u64(span_end(whole->tokens), span_end(stripe)) - from};
    if (stripes->is_read_whole && is_in_window && whole->plane == PLANE_TOKENS)
        part.stripe = stripe;
    part.compact += (from - whole->tokens.first) * self->catalog->corpus.width;
    return part;
}
