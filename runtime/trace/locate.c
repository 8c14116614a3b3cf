#include "runtime/trace/locate.h"

#include "runtime/settings/values.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HITS_MAX = 1 << 20, EPOCHS_USUAL = 16, DOCUMENTS_COUNTED_USUAL = 1 << 24 };

typedef struct found_hits {
    riffle_hits view;
    ARRAY_OF(riffle_hit) all;
    ARRAY_OF(uint64_t) excluded;
} found_hits;

typedef struct search {
    tracer *trace;
    const catalog *catalog;
    const riffle_query *query;
    found_hits *hits;
    bool exists; /* whether some version of the source has the token or document */
    /* In the segment that is being searched. */
    uint32_t source;
    const source_plan *plan;
    sample_search sought;
    uint64_t end;
    bool is_over;
    sample_index next; /* the source's sample where the stream stands */
} search;

void riffle_hits_free(riffle_hits *hits) {
    if (hits) {
        free(((found_hits *)hits)->all.items);
        free(((found_hits *)hits)->excluded.items);
    }
    free(hits);
}

static riffle_status go_to_turn(search *self, uint64_t passed, riffle_error *err) {
    stream *stream = self->trace->cursor.stream;
    bool is_there;
    TRY(stream_advance_to_turn(stream, self->source, passed, self->end, &is_there, err));
    self->is_over = !is_there;
    uint32_t source;
    if (is_there)
        stream_peek(stream, &source, &self->next);
    return RIFFLE_OK;
}

static int compare_indexes(const sample_index *a, const sample_index *b) {
    if (a->epoch != b->epoch)
        return compare_u64(a->epoch, b->epoch);
    return a->group != b->group ? compare_u64(a->group, b->group) : compare_u64(a->index, b->index);
}

/* Takes the stream to the source's sample `goal`, or to its first one after that. */
static riffle_status go_to_index(search *self, const sample_index *goal, riffle_error *err) {
    while (!self->is_over && compare_indexes(&self->next, goal) < 0) {
        const sample_index *next = &self->next;
        const uint64_t size = source_has_groups(&self->plan->source)
                                  ? next->group_samples
                                  : source_plan_epoch(self->plan, next->epoch)->places;
        const bool is_near = next->epoch == goal->epoch && next->group == goal->group;
        TRY(go_to_turn(self, (is_near ? goal->index : size) - next->index, err));
    }
    return RIFFLE_OK;
}

static uint64_t count_excluded(const search *self, const sample_ranges *sample) {
    uint64_t count = 0;
    for (size_t i = 0; i < sample->piece_count; i++)
        count += exclusions_count(&self->catalog->sources[self->source].exclusions,
                                  span_overlap(sample->pieces[i].tokens, self->sought.tokens));
    return count;
}

static riffle_status add_hit(search *self, riffle_error *err) {
    sample_ranges sample;
    TRY(sampler_ranges(self->trace->cursor.sampler, self->source, self->plan, &self->next, &sample,
                       err));
    const piece *part = sample.pieces;
    while (part + 1 < sample.pieces + sample.piece_count &&
           (part->tokens.count == 0 || part->tokens.first >= span_end(self->sought.tokens) ||
            span_end(part->tokens) <= self->sought.tokens.first))
        part++;
    const uint64_t position = stream_position(self->trace->cursor.stream);
    const uint64_t before =
        max_u64(self->sought.tokens.first, part->tokens.first) - part->tokens.first;
    const riffle_hit hit = {position, self->next.epoch,
                            part->column + part->has_bos + (uint32_t)before,
                            tracer_is_skipped(self->trace, position)};
    TRY(ARRAY_PUSH(&self->hits->excluded, count_excluded(self, &sample), err));
    return ARRAY_PUSH(&self->hits->all, hit, err);
}

static riffle_status add_hits(search *self, span indexes, riffle_error *err) {
    sample_index goal = self->sought.group;
    for (goal.index = indexes.first;
         goal.index < span_end(indexes) && self->hits->all.count < HITS_MAX; goal.index++) {
        TRY(go_to_index(self, &goal, err));
        if (!self->is_over && compare_indexes(&self->next, &goal) == 0)
            TRY(add_hit(self, err));
    }
    return RIFFLE_OK;
}

static riffle_status search_epoch(search *self, uint64_t epoch, riffle_error *err) {
    const source_plan *plan = self->plan;
    const span_list *found = &self->sought.indexes;
    self->sought.group.epoch = epoch;
    TRY(sampler_find(self->trace->cursor.sampler, self->source, plan, &self->sought, err));
    for (size_t i = 0; i < found->count; i++)
        TRY(add_hits(self, found->items[i], err));
    /* If no sample of this epoch holds the tokens, then none of a later one does. The exceptions
     * are an epoch that has changed, and `tail: drop`, which drops other tokens in each. */
    if (found->count > 0 || source_plan_has_changed(plan, epoch))
        return RIFFLE_OK;
    if (source_has_groups(&plan->source) && plan->source.drops_tail)
        return go_to_index(self, &(sample_index){.epoch = epoch + 1}, err);
    self->is_over = true;
    return RIFFLE_OK;
}

static uint64_t epochs_to_search(const search *self) {
    const stream_source *source = &self->catalog->stream_sources[self->source];
    if (self->query->end != 0)
        return UINT64_MAX;
    return source_has_groups(source)
               ? clamp_u64(DOCUMENTS_COUNTED_USUAL / source->range.count, 1, EPOCHS_USUAL)
               : EPOCHS_USUAL;
}

/* Sets `tokens` and `document` from the query. `tokens` stays empty if this version of the source
 * has no such token or document. */
static riffle_status find_tokens(search *self, riffle_error *err) {
    const corpus_source *stored = &self->catalog->corpus.sources.items[self->source];
    const riffle_query *query = self->query;
    self->sought.tokens = (span){0};
    if (query->token < 0 && !stored->has_bounds)
        return FAIL(err, RIFFLE_ERR_USAGE, "source `%s` stores no document bounds; ask for a token",
                    query->source);
    if (query->token >= 0 ? (uint64_t)query->token >= stored->tokens
                          : (uint64_t)query->document >= stored->documents)
        return RIFFLE_OK;
    self->exists = true;
    self->sought.document = (uint64_t)query->document;
    if (query->token < 0)
        return bounds_read(self->trace->cursor.bounds, self->source, &self->sought.document, 1,
                           &self->sought.tokens, err);
    self->sought.tokens = (span){(uint64_t)query->token, 1};
    if (self->catalog->stream_sources[self->source].packing == PACKING_CONCAT)
        return RIFFLE_OK;
    return bounds_find(self->trace->cursor.bounds, self->source, self->sought.tokens.first,
                       &self->sought.document, err);
}

static riffle_status search_segment(search *self, const change *segment, riffle_error *err) {
    TRY(find_tokens(self, err));
    if (self->sought.tokens.count == 0 || segment->position >= self->end)
        return RIFFLE_OK;
    if (self->plan->source.overlong == OVERLONG_CUT &&
        self->sought.tokens.count / self->plan->source.seq_len >= HITS_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "that document spans over %d samples; ask for one of its tokens", HITS_MAX);
    TRY(tracer_go_to(self->trace, segment->position, err));
    TRY(go_to_turn(self, 0, err));
    const uint64_t last = self->plan->epochs;
    for (uint64_t epoch = self->next.epoch; !self->is_over && epoch < last; epoch++) {
        if (epoch >= epochs_to_search(self) || self->hits->all.count == HITS_MAX) {
            self->hits->view.complete = false;
            break;
        }
        TRY(search_epoch(self, epoch, err));
    }
    return RIFFLE_OK;
}

static const change *next_segment(const change *segment) {
    do
        segment = segment->next;
    while (segment && segment->kind != CHANGE_SEGMENT);
    return segment;
}

static riffle_status search_segments(search *self, riffle_error *err) {
    const catalog *catalog = self->catalog;
    const uint64_t end = self->query->end ? self->query->end : UINT64_MAX;
    for (const change *segment = self->trace->history->run.first, *next; segment; segment = next) {
        next = next_segment(segment);
        self->end = next ? min_u64(next->position, end) : end;
        if (segment->settings->lacks_sources && segment->position < self->end)
            return history_explain_block(self->trace->history, segment, err);
        for (uint32_t s = 0;
             (s = catalog_find(catalog, self->query->source, s)) < catalog->spec.source_count;
             s++) {
            self->source = s;
            self->plan = &segment->settings->plans[s];
            if (self->plan->epochs != 0)
                TRY(search_segment(self, segment, err));
        }
    }
    if (self->exists)
        return RIFFLE_OK;
    const corpus_source *stored = &catalog->corpus.sources.items[self->source];
    const bool by_token = self->query->token >= 0;
    return FAIL(err, RIFFLE_ERR_USAGE, "source `%s` has %" PRIu64 " %s, numbered from 0",
                self->query->source, by_token ? stored->tokens : stored->documents,
                by_token ? "tokens" : "documents");
}

riffle_status locate_check_query(const catalog *catalog, const riffle_query *query,
                                 riffle_error *err) {
    if (!query->source || (query->token < 0) == (query->document < 0))
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "riffle_locate: give a `source`, and either a `token` or a `document`");
    if (catalog_find(catalog, query->source, 0) < catalog->spec.source_count)
        return RIFFLE_OK;
    nearest best = {.typed = query->source};
    for (uint32_t s = 0; s < catalog->spec.source_count; s++)
        nearest_offer(&best, catalog->stream_sources[s].name);
    error_set(err, RIFFLE_ERR_USAGE, "there is no source `%.200s`", query->source);
    if (best.word)
        error_append(err, "; did you mean `%s`?", best.word);
    return RIFFLE_ERR_USAGE;
}

riffle_status locate_samples(tracer *trace, const riffle_query *query, riffle_hits **out,
                             riffle_error *err) {
    found_hits *hits = calloc(1, sizeof *hits);
    if (!hits)
        return FAIL_MEMORY(err);
    hits->view.complete = true;
    search self = {
        .trace = trace, .catalog = trace->history->catalog, .query = query, .hits = hits};
    const riffle_status status = search_segments(&self, err);
    trace->can_continue = false;
    free(self.sought.indexes.items);
    hits->view.count = hits->all.count;
    hits->view.items = hits->all.items;
    hits->view.excluded = hits->excluded.items;
    if (status == RIFFLE_OK)
        *out = &hits->view;
    else
        riffle_hits_free(&hits->view);
    return status;
}
