#include "runtime/catalog/source_range.h"

#include <inttypes.h>

/* In tokens, documents or rows, by packing. The two differ where one lies across the bound. */
typedef struct split_bounds {
    uint64_t validation_end, training_first;
} split_bounds;

static riffle_status split_documents(bounds *bounds, uint32_t s, uint64_t holdout,
                                     split_bounds *out, riffle_error *err) {
    uint64_t next;
    span tokens;
    TRY(bounds_find(bounds, s, holdout, &next, err));
    TRY(bounds_read(bounds, s, &next, 1, &tokens, err));
    *out = (split_bounds){next, next + (tokens.first < holdout)};
    if (tokens.first >= 2)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "its `holdout` of %" PRIu64 " tokens holds no whole document or row with a label; "
                "raise it to %" PRIu64 " or more",
                holdout, span_end(tokens));
}

static riffle_status find_split(const catalog *catalog, uint32_t s, source_size size,
                                bounds *bounds, split_bounds *out, riffle_error *err) {
    const source_settings *settings = &catalog->sources[s].settings;
    const uint64_t holdout = settings->holdout;
    *out = (split_bounds){holdout, holdout};
    if (holdout == 0)
        return RIFFLE_OK;
    if (holdout >= size.tokens)
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "its `holdout` of %" PRIu64 " tokens takes all of its %" PRIu64
            "; lower it, or remove it and evaluate on the whole source with `evaluation: true`",
            holdout, size.tokens);
    if (holdout == 1)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its `holdout` of 1 token gives no sample, which needs an input and a label; "
                    "raise it");
    return settings->packing == PACKING_CONCAT ? RIFFLE_OK
                                               : split_documents(bounds, s, holdout, out, err);
}

riffle_status source_range_find(const catalog *catalog, uint32_t s, source_size size,
                                bounds *bounds, span *range, riffle_error *err) {
    const source_settings *settings = &catalog->sources[s].settings;
    split_bounds split;
    TRY(find_split(catalog, s, size, bounds, &split, err));
    if (catalog->job.split == SPLIT_VALIDATION) {
        *range = (span){0, split.validation_end};
        return RIFFLE_OK;
    }
    const bool in_tokens = settings->packing == PACKING_CONCAT;
    const uint64_t all = in_tokens ? size.tokens : size.documents;
    const span asked = decimal_range(settings->range, all);
    *range = span_overlap(asked, (span){split.training_first, all - split.training_first});
    const uint64_t fewest = in_tokens ? 2 : 1;
    const char *too_few = in_tokens ? "fewer than 2" : "none";
    const char *items = in_tokens ? "tokens" : "documents";
    if (asked.count < fewest)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its `range` holds %s of its %" PRIu64 " %s; widen it", too_few, all, items);
    if (range->count < fewest)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its `holdout` of %" PRIu64 " tokens leaves %s of the %" PRIu64
                    " %s in its `range` for training; lower it",
                    settings->holdout, too_few, asked.count, items);
    return RIFFLE_OK;
}

riffle_status source_range_holds_out(const catalog *catalog, uint32_t s, bounds *bounds,
                                     const riffle_query *query, bool *is_held_out,
                                     riffle_error *err) {
    const source_settings *settings = &catalog->sources[s].settings;
    uint64_t document = (uint64_t)query->document;
    span tokens = {(uint64_t)query->token, 1};
    const bool by_token = query->token >= 0;
    const corpus_source *stored = &catalog->corpus.sources.items[s];
    const bool exists = by_token ? tokens.first < stored->tokens
                                 : stored->has_bounds && document < stored->documents;
    *is_held_out = false;
    if (settings->holdout == 0 || !exists)
        return RIFFLE_OK;
    if (!by_token || settings->packing != PACKING_CONCAT) {
        if (by_token)
            TRY(bounds_find(bounds, s, tokens.first, &document, err));
        TRY(bounds_read(bounds, s, &document, 1, &tokens, err));
    }
    *is_held_out = tokens.first < settings->holdout;
    return RIFFLE_OK;
}
