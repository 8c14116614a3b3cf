/* What the test files hold. */
#include "tests/support/reference.h"

#include <stdlib.h>

uint32_t reference_token(int source, uint64_t offset) {
    if (offset % 23 == 5 || offset % 101 < 2)
        return REFERENCE_EOS;
    return (uint32_t)(10 + (offset + 5000 * (uint64_t)source) % 32000);
}

uint32_t reference_stored_label(int source, uint64_t offset) {
    return reference_token(source, offset) + 11;
}

bool reference_mask(uint64_t offset) {
    return offset % 97 < 70 && offset % 7 != 3;
}

uint64_t reference_stored_tokens(const reference_source *source) {
    uint64_t tokens = source->tokens;
    for (const uint64_t *shard = source->shards; *shard; shard++)
        tokens += *shard;
    return tokens;
}

bool reference_is_excluded(const reference_source *source, uint64_t offset) {
    for (size_t i = 0; i < source->exclusion_count; i++)
        if (offset >= source->exclusions[i].from && offset < source->exclusions[i].to)
            return true;
    return false;
}

static uint64_t drawn_length(const reference_source *source, uint64_t document) {
    const uint64_t draw = reference_derive(source->tokens, document), kind = draw % 16;
    if (source->has_labels)
        return source->document_length;
    return kind < 2 ? kind : draw / 16 % (source->document_length * (kind == 2 ? 12 : 2));
}

/* Returns how many documents there are. `bounds` may be NULL. Each shard ends its last document. */
static uint64_t draw_bounds(const reference_source *source, uint64_t *bounds) {
    uint64_t documents = 0, end = 0;
    const uint64_t *next_shard = source->shards;
    for (uint64_t shard_end = source->tokens; end < shard_end; shard_end += *next_shard++)
        while (end < shard_end) {
            end += drawn_length(source, documents++);
            end = end < shard_end ? end : shard_end;
            if (bounds)
                bounds[documents] = end;
        }
    return documents;
}

uint64_t *reference_bounds(const reference_source *source, uint64_t *documents) {
    *documents = draw_bounds(source, NULL);
    uint64_t *bounds = calloc(*documents + 1, sizeof *bounds);
    draw_bounds(source, bounds);
    return bounds;
}
