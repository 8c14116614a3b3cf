#include "runtime/catalog/prefix.h"

#include "base/watchdog.h"
#include "io/read/bounds.h"
#include "runtime/catalog/fingerprint.h"

#include <stdlib.h>
#include <string.h>

static const source_prefix *find_in(const prefix_list *list, uint32_t s,
                                    const source_identity *saved) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].source == s && list->items[i].tokens == saved->tokens &&
            list->items[i].documents == saved->documents && !list->items[i].is_holdout)
            return &list->items[i];
    return NULL;
}

static bool is_larger(const catalog *catalog, uint32_t s, const source_identity *saved) {
    const source_identity today = identity_of_source(catalog, s);
    return identity_has_grown(&today, saved);
}

riffle_status prefix_want(const catalog *catalog, uint32_t s, const source_identity *saved,
                          prefix_list *wanted, riffle_error *err) {
    if (!is_larger(catalog, s, saved) || find_in(&catalog->prefixes, s, saved) ||
        find_in(wanted, s, saved))
        return RIFFLE_OK;
    const source_prefix next = {
        .source = s, .tokens = saved->tokens, .documents = saved->documents};
    return ARRAY_PUSH(wanted, next, err);
}

riffle_status prefix_want_as_holdout(const catalog *catalog, uint32_t s, uint64_t tokens,
                                     prefix_list *wanted, riffle_error *err) {
    if (tokens > catalog->corpus.sources.items[s].tokens)
        return RIFFLE_OK;
    const source_prefix next = {.source = s, .tokens = tokens, .is_holdout = true};
    for (size_t i = 0; i < catalog->prefixes.count; i++) {
        const source_prefix *known = &catalog->prefixes.items[i];
        if (known->is_holdout && known->source == s && known->tokens == tokens)
            return RIFFLE_OK;
    }
    return ARRAY_PUSH(wanted, next, err);
}

const source_prefix *prefix_find(const catalog *catalog, uint32_t s, const source_identity *saved) {
    const source_prefix *known = find_in(&catalog->prefixes, s, saved);
    return known && known->found.tokens.count > 0 && known->found.hash == saved->fingerprint &&
                   is_larger(catalog, s, saved)
               ? known
               : NULL;
}

/* All that the reading touches. After a stall it is left to the stalled thread. */
typedef struct reading {
    catalog catalog; /* shares the memory of the real one */
    size_t first, step, count;
    source_prefix items[];
} reading;

static riffle_status count_tokens(bounds *reader, source_prefix *self, riffle_error *err) {
    const uint64_t ends[] = {self->added.first, span_end(self->added) - 1};
    span documents[2];
    TRY(bounds_read(reader, (uint32_t)self->source, ends, 2, documents, err));
    self->added_tokens = span_end(documents[1]) - documents[0].first;
    return RIFFLE_OK;
}

static riffle_status read_prefix(const catalog *catalog, fingerprinter *hasher, bounds *reader,
                                 source_prefix *self, riffle_error *err) {
    const uint32_t s = (uint32_t)self->source;
    if (self->is_holdout)
        return fingerprint_held_out(hasher, s, self->tokens, &self->found.held_out, err);
    const riffle_status status = fingerprint_at_size(
        hasher, s, (source_size){self->tokens, self->documents}, &self->found, err);
    if (status == RIFFLE_ERR_SETTINGS) { /* no run can have had just these tokens */
        self->found = (source_fingerprint){0};
        return RIFFLE_OK;
    }
    TRY(status);
    const corpus_source *stored = &catalog->corpus.sources.items[s];
    const source_settings *settings = &catalog->sources[s].settings;
    const bool in_tokens = settings->packing == PACKING_CONCAT;
    const uint64_t old = in_tokens ? self->tokens : self->documents;
    self->added =
        decimal_range(settings->range, (in_tokens ? stored->tokens : stored->documents) - old);
    self->added.first += old;
    self->added_tokens = self->added.count;
    return in_tokens || self->added.count == 0 ? RIFFLE_OK : count_tokens(reader, self, err);
}

static riffle_status read_share(void *context, riffle_error *err) {
    reading *self = context;
    fingerprinter *hasher;
    bounds *reader = NULL;
    riffle_status status = fingerprinter_create(&self->catalog, &hasher, err);
    if (status == RIFFLE_OK)
        status = bounds_create(&self->catalog.corpus, &reader, err);
    for (size_t i = self->first; status == RIFFLE_OK && i < self->count; i += self->step)
        status = read_prefix(&self->catalog, hasher, reader, &self->items[i], err);
    bounds_destroy(reader);
    fingerprinter_destroy(hasher);
    return status;
}

static riffle_status read_own(catalog *catalog, const prefix_list *wanted, size_t first,
                              size_t step, riffle_error *err) {
    const size_t bytes = wanted->count * sizeof(source_prefix);
    TRY(ARRAY_RESERVE(&catalog->prefixes, catalog->prefixes.count + wanted->count, err));
    reading *task = malloc(sizeof *task + bytes);
    if (!task)
        return FAIL_MEMORY(err);
    *task = (reading){*catalog, first, step, wanted->count};
    memcpy(task->items, wanted->items, bytes);
    const riffle_status status =
        watchdog_run(read_share, task, settings_timeout(&catalog->job), err);
    if (status == RIFFLE_ERR_TIMEOUT) {
        catalog->has_stalled = true;
        return status; /* NOLINT(clang-analyzer-unix.Malloc): the stalled thread keeps it */
    }
    memcpy(catalog->prefixes.items + catalog->prefixes.count, task->items, bytes);
    free(task);
    return status;
}

riffle_status prefixes_read(catalog *catalog, const prefix_list *wanted, communicator *comm,
                            riffle_error *err) {
    prefix_list *known = &catalog->prefixes;
    if (wanted->count == 0)
        return RIFFLE_OK;
    if (comm) {
        TRY(comm_agree(comm, read_own(catalog, wanted, (size_t)comm->rank, (size_t)comm->size, err),
                       err));
        TRY(comm_gather_shares(comm, known->items + known->count, sizeof(source_prefix),
                               sizeof(source_prefix), wanted->count, err));
    } else {
        TRY(read_own(catalog, wanted, 0, 1, err));
    }
    known->count += wanted->count;
    return RIFFLE_OK;
}
