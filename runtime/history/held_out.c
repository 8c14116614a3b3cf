#include "runtime/history/held_out.h"

#include <inttypes.h>

/* A source that merely goes on was compared with the others when it joined. */
static bool joins(const catalog *catalog, uint32_t s, const run_state *saved) {
    const source_settings *settings = &catalog->sources[s].settings;
    const source_state *before = state_find(saved, settings->name);
    return !catalog->job.evaluation &&
           (!before || before->is_absent || source_state_restarts(before, settings->restart));
}

static uint64_t given_of_first(const catalog *catalog, uint32_t s, uint64_t tokens) {
    return span_overlap(catalog->fingerprints[s].tokens, (span){0, tokens}).count;
}

/* Sources with holdouts of one size need the same tokens read, so only the first asks for them. */
static bool is_first_of_its_size(const run_state *saved, const source_state *holder) {
    for (const source_state *other = saved->sources; other < holder; other++)
        if (other->held_out && other->identity.holdout == holder->identity.holdout)
            return false;
    return true;
}

riffle_status held_out_want(const catalog *catalog, const run_state *saved, prefix_list *wanted,
                            riffle_error *err) {
    for (size_t i = 0; i < saved->source_count; i++) {
        const source_state *old = &saved->sources[i];
        if (!old->held_out || !is_first_of_its_size(saved, old))
            continue;
        const uint64_t holdout = old->identity.holdout;
        for (uint32_t s = 0; s < catalog->listed; s++)
            if (given_of_first(catalog, s, holdout) > 0 && joins(catalog, s, saved))
                TRY(prefix_want_as_holdout(catalog, s, holdout, wanted, err));
    }
    return RIFFLE_OK;
}

static const source_state *holder_of(const run_state *saved, const source_prefix *prefix) {
    for (size_t i = 0; i < saved->source_count; i++)
        if (saved->sources[i].held_out == prefix->found.held_out &&
            saved->sources[i].identity.holdout == prefix->tokens)
            return &saved->sources[i];
    return NULL;
}

riffle_status held_out_check(const catalog *catalog, uint32_t s, const run_state *saved,
                             string_list *notices, riffle_error *err) {
    const source_state *holder = NULL; /* of the most tokens */
    for (size_t i = 0; i < catalog->prefixes.count; i++) {
        const source_prefix *prefix = &catalog->prefixes.items[i];
        const source_state *old =
            prefix->source == s && prefix->is_holdout ? holder_of(saved, prefix) : NULL;
        if (old && (!holder || old->identity.holdout > holder->identity.holdout))
            holder = old;
    }
    if (!holder || !joins(catalog, s, saved))
        return RIFFLE_OK;
    const char *name = catalog->sources[s].settings.name;
    const uint64_t holdout = holder->identity.holdout, given = given_of_first(catalog, s, holdout);
    if (catalog->sources[s].has_given_holdout)
        return string_list_add(notices, err,
                               "source `%s` trains on %" PRIu64 " tokens that `%s` held out, so "
                               "they no longer serve for validation",
                               name, given, holder->name);
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s` would train on %" PRIu64 " tokens that `%s` held out; give it "
                "`holdout: %" PRIu64 "`, or `holdout: 0` if you mean that",
                name, given, holder->name, holdout);
}
