#include "runtime/catalog/label_search.h"

#include "io/mask_flags.h"
#include "io/read/decode.h"
#include "io/read/gather.h"
#include "shuffle/group.h"

#include <stdlib.h>

/* In a chat the answer comes last, so a short read at the end decides most documents. */
enum { TAIL_TOKENS = 64, BUFFER_TOKENS = TAIL_TOKENS * FETCH_DOCUMENTS_MAX };

/* A source with no label in SAMPLES_MAX evenly spread samples counts as having none. */
enum { SAMPLES_MAX = 65536, FIRST_SAMPLES = 16, CONCAT_SAMPLE_TOKENS = 4096 };

enum { ROWS_SAMPLED = 256 };

struct label_search {
    const catalog *catalog;
    gather *reads;
    span kept[FETCH_DOCUMENTS_MAX]; /* the tokens of each document that can be labels */
    bool has_label[FETCH_DOCUMENTS_MAX];
    uint64_t numbers[FETCH_DOCUMENTS_MAX];
    uint32_t flags[BUFFER_TOKENS];
};

riffle_status label_search_create(const catalog *catalog, label_search **out, riffle_error *err) {
    label_search *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->catalog = catalog;
    return gather_create(&catalog->corpus, true, (size_t)PLANE_USES_MAX * FETCH_DOCUMENTS_MAX,
                         &self->reads, err);
}

void label_search_destroy(label_search *self) {
    if (self)
        gather_destroy(self->reads);
    free(self);
}

corpus_reader *label_search_reader(const label_search *self) {
    return gather_reader(self->reads);
}

const char *label_search_current_path(const label_search *self) {
    return self ? corpus_reader_current_path(gather_reader(self->reads)) : NULL;
}

static bool any_counts(const label_search *self, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++)
        if (compact_get(self->flags, self->catalog->corpus.width, i) & FLAG_COUNTS)
            return true;
    return false;
}

/* Searches the last `step` tokens of each undecided document, from number `first`, and takes them
 * off its `kept`. It sets *next to the first document that did not fit the buffer. */
static riffle_status search_tails(label_search *self, uint32_t source, size_t first, size_t count,
                                  uint64_t step, size_t *next, riffle_error *err) {
    const unsigned width = self->catalog->corpus.width;
    gather_reset(self->reads);
    size_t used = 0;
    for (*next = first; *next < count; ++*next) {
        const span kept = self->kept[*next];
        const uint64_t taken = min_u64(kept.count, step);
        if (used + taken > BUFFER_TOKENS)
            break;
        TRY(gather_add(self->reads, source, PLANE_MASK, span_end(kept) - taken, taken,
                       (char *)self->flags + used * width, false, err));
        used += taken;
    }
    TRY(gather_read_independent(self->reads, err));
    used = 0;
    for (size_t i = first; i < *next; i++) {
        const uint64_t taken = min_u64(self->kept[i].count, step);
        self->has_label[i] |= any_counts(self, used, taken);
        self->kept[i].count = self->has_label[i] ? 0 : self->kept[i].count - taken;
        used += taken;
    }
    return RIFFLE_OK;
}

/* Fills in `has_label` from `kept`, which it uses up. */
static riffle_status search(label_search *self, uint32_t source, size_t count, riffle_error *err) {
    memset(self->has_label, 0, count * sizeof *self->has_label);
    for (uint64_t step = TAIL_TOKENS;; step = min_u64(16 * step, BUFFER_TOKENS)) {
        size_t first = 0;
        while (first < count && self->kept[first].count == 0)
            first++;
        if (first == count)
            return RIFFLE_OK;
        while (first < count)
            TRY(search_tails(self, source, first, count, step, &first, err));
    }
}

static uint64_t capacity_of(const stream_source *source) {
    return source_row_capacity(source) - source->adds_bos;
}

static bool is_truncated(const stream_source *source, span document) {
    return source->overlong == OVERLONG_TRUNCATE &&
           document.count + source->adds_eos > capacity_of(source);
}

/* The tokens of a document that can be labels. Its first token is one only if something stands
 * before it. */
static span kept_of(const label_search *self, uint32_t s, const stream_source *source,
                    span document) {
    const bool follows =
        source->adds_bos || source->has_labels ||
        (source_has_groups(source) && !self->catalog->sources[s].settings.mask_across_documents);
    const uint64_t kept = is_truncated(source, document)
                              ? min_u64(document.count, capacity_of(source))
                              : document.count;
    const uint64_t skipped = !follows && kept > 0;
    return (span){document.first + skipped, kept - skipped};
}

riffle_status label_search_drop(label_search *self, uint32_t s, const stream_source *source,
                                span *documents, size_t count, riffle_error *err) {
    for (size_t i = 0; i < count; i++)
        self->kept[i] =
            is_truncated(source, documents[i]) ? kept_of(self, s, source, documents[i]) : (span){0};
    TRY(search(self, s, count, err));
    for (size_t i = 0; i < count; i++)
        if (is_truncated(source, documents[i]) && !self->has_label[i] &&
            documents[i].count >= source->min_length && documents[i].count <= source->max_length)
            documents[i].count |= DOCUMENT_DROPPED;
    return RIFFLE_OK;
}

/* Fills `kept` with these `samples`, out of those that are spread evenly over the source's
 * documents or runs of tokens. */
static riffle_status choose_samples(label_search *self, bounds *bounds, uint32_t s, uint64_t units,
                                    span samples, bool *any_truncated, riffle_error *err) {
    const stream_source *source = &self->catalog->stream_sources[s];
    const span range = source->range;
    for (size_t i = 0; i < samples.count; i++) {
        const uint64_t unit = share_start(units, samples.first + i, min_u64(units, SAMPLES_MAX));
        const uint64_t token = range.first + 1 + unit * CONCAT_SAMPLE_TOKENS;
        self->numbers[i] = range.first + unit;
        self->kept[i] = (span){token, min_u64(CONCAT_SAMPLE_TOKENS, span_end(range) - token)};
    }
    if (source->packing == PACKING_CONCAT)
        return RIFFLE_OK;
    TRY(bounds_read(bounds, s, self->numbers, samples.count, self->kept, err));
    for (size_t i = 0; i < samples.count; i++) {
        *any_truncated |= is_truncated(source, self->kept[i]);
        self->kept[i] = kept_of(self, s, source, self->kept[i]);
    }
    return RIFFLE_OK;
}

riffle_status label_search_any(label_search *self, bounds *bounds, uint32_t s, riffle_error *err) {
    const stream_source *source = &self->catalog->stream_sources[s];
    const uint64_t units = source->packing == PACKING_CONCAT
                               ? ceil_div(source->range.count - 1, CONCAT_SAMPLE_TOKENS)
                               : source->range.count;
    const uint64_t samples = min_u64(units, SAMPLES_MAX);
    bool any_truncated = false;
    for (span taken = {0}; span_end(taken) < samples;) {
        taken.first = span_end(taken);
        taken.count =
            min_u64(taken.first ? FETCH_DOCUMENTS_MAX : FIRST_SAMPLES, samples - taken.first);
        TRY(choose_samples(self, bounds, s, units, taken, &any_truncated, err));
        TRY(search(self, s, taken.count, err));
        if (memchr(self->has_label, true, taken.count))
            return RIFFLE_OK;
    }
    const corpus *corpus = &self->catalog->corpus;
    return FAIL(err, RIFFLE_ERR_SETTINGS, "source `%s`: %s: no label is left: %s", source->name,
                corpus->files.items[corpus->sources.items[s].first_file].path,
                any_truncated ? "truncation cuts off every token that its mask counts; raise "
                                "`seq_len`, or use `overlong: cut` under a document packing"
                              : "its mask counts no token; write it again, or set `invert_mask` "
                                "if 0 means that a token counts");
}

riffle_status label_search_rows(label_search *self, bounds *bounds, uint32_t s,
                                source_fingerprint *found, riffle_error *err) {
    const span range = self->catalog->stream_sources[s].range;
    span rows[ROWS_SAMPLED];
    const size_t count = min_u64(range.count, ROWS_SAMPLED);
    for (size_t i = 0; i < count; i++)
        self->numbers[i] = range.first + share_start(range.count, i, count);
    TRY(bounds_read(bounds, s, self->numbers, count, rows, err));
    TRY(label_search_drop(self, s, &self->catalog->stream_sources[s], rows, count, err));
    found->sampled_rows = (uint32_t)count;
    for (size_t i = 0; i < count; i++)
        found->unlabelled_rows += (rows[i].count & DOCUMENT_DROPPED) != 0;
    return RIFFLE_OK;
}
