#include "runtime/catalog/fingerprint.h"

#include "io/checks/eos.h"
#include "io/mask_flags.h"
#include "io/read/bounds.h"
#include "io/read/gather.h"
#include "runtime/catalog/label_search.h"
#include "shuffle/sampler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* A fingerprint hashes this many evenly spread runs of tokens, and as many documents' bounds.
 * Checkpoints depend on both. */
enum { SAMPLES = 32, RUN_TOKENS = 1024 };

static riffle_status check_storage(const catalog *self, uint32_t s, riffle_error *err) {
    const corpus_source *stored = &self->corpus.sources.items[s];
    const source_settings *settings = &self->sources[s].settings;
    const char *first_path = self->corpus.files.items[stored->first_file].path;
    if (stored->tokens < 2)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s: %s; a sample needs an input and a label, so remove it", first_path,
                    stored->tokens ? "it has only one token" : "it is empty");
    if (settings->packing != PACKING_CONCAT && !stored->has_bounds)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s stores no document bounds or rows, which its `packing` needs; record them "
                    "with `riffle pack --eos ID`, or use `packing: concat`",
                    self->corpus.files.items[stored->file_without_bounds].path);
    if (settings->packing != PACKING_ROWS && stored->has_labels)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s holds finished samples with their labels; set `packing: rows`", first_path);
    if (settings->loss_mask == true && !stored->has_loss_mask)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s stores no loss mask; write one, or remove `loss_mask`", first_path);
    return RIFFLE_OK;
}

/* Decides which ids end and begin a source's sequences, from its settings and from what its files
 * record. */
static riffle_status resolve_delimiters(catalog *self, uint32_t s, riffle_error *err) {
    source_settings *settings = &self->sources[s].settings;
    /* A row is one sequence, though a chat in it has an eos after each turn. */
    const bool wants_eos = settings->packing == PACKING_CONCAT || settings->add_eos;
    if (settings->eos == COUNT_UNSET && wants_eos)
        TRY(eos_find_recorded(&self->corpus, s, &settings->eos, err));
    else if (settings->eos == COUNT_UNSET)
        settings->eos = COUNT_WORD;
    else if (settings->eos != COUNT_WORD && !self->job.mix_tokenizers && s < self->listed)
        TRY(eos_check_recorded(&self->corpus, s, settings->eos, err));
    const bool has_groups = source_has_groups(&self->stream_sources[s]);
    self->eos[s] = has_groups ? COUNT_WORD : settings->eos;
    self->sources[s].bos = has_groups ? COUNT_WORD : settings->bos;
    if (settings->add_eos && settings->eos == COUNT_WORD)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`add_eos` needs the id; give `eos`");
    if (settings->add_eos && settings->eos >= self->job.vocab_size)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its files record the eos %" PRIu64 ", which is past `vocab_size`; check both",
                    settings->eos);
    const corpus_source *stored = &self->corpus.sources.items[s];
    if (settings->packing == PACKING_CONCAT && settings->mask_across_documents &&
        settings->eos == COUNT_WORD && settings->bos == COUNT_WORD && !stored->has_positions)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`mask_across_documents` under `concat` needs the id that ends a document; "
                    "give `eos`, or `bos` for one that begins it");
    return RIFFLE_OK;
}

/* Under `pad_documents_to`, refuses sequence bounds that only the reading of a sample would find.
 * They may lie in any column, and by then it is too late to move the tokens. */
static riffle_status check_alignment(const catalog *self, uint32_t s, riffle_error *err) {
    const corpus_source *stored = &self->corpus.sources.items[s];
    const char *key = self->eos[s] != COUNT_WORD           ? "eos"
                      : self->sources[s].bos != COUNT_WORD ? "bos"
                                                           : NULL;
    if (self->stream_sources[s].pad_documents_to == 1)
        return RIFFLE_OK;
    if (key && self->stream_sources[s].packing == PACKING_CONCAT)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`pad_documents_to` cannot pad the sequences that `%s` marks under `packing: "
                    "concat`; use `packing: documents` or `best_fit`, or set `%s: none` to let "
                    "attention cross documents",
                    key, key);
    if (key)
        return FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "`pad_documents_to` cannot pad the sequences that `%s` marks inside a row; "
            "set `%s: none` to make each row one sequence, or store each document on its own",
            key, key);
    if (stored->has_positions)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`pad_documents_to` cannot pad the sequences that stored position ids mark; "
                    "store each as a document, or set `positions_dataset: none` to ignore them");
    if (stored->has_padding)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`pad_documents_to` cannot move the padding and sequences that a stored "
                    "attention mask marks; store the documents without it, or set "
                    "`padding_dataset: none` if each is one sequence whose padding comes last and "
                    "is masked");
    return RIFFLE_OK;
}

static riffle_status measure(catalog *self, uint32_t s, riffle_error *err) {
    TRY(check_storage(self, s, err));
    self->sources[s].has_given_eos = self->sources[s].settings.eos < COUNT_UNSET;
    TRY(resolve_delimiters(self, s, err));
    TRY(check_alignment(self, s, err));
    const corpus_source *stored = &self->corpus.sources.items[s];
    stream_source *source = &self->stream_sources[s];
    source->has_labels = stored->has_labels;
    self->sources[s].planes = stored->has_labels ? 3 : stored->has_flags ? 2 : 1;
    self->sources[s].drops_unlabelled = stored->has_loss_mask && source_has_groups(source) &&
                                        source->overlong == OVERLONG_TRUNCATE &&
                                        !self->sources[s].settings.keep_unlabelled;
    return RIFFLE_OK;
}

static riffle_status name_source(const catalog *self, uint32_t s, riffle_status status,
                                 riffle_error *err) {
    if (status != RIFFLE_OK)
        error_prepend(err, "source `%s`: ", self->stream_sources[s].name);
    return status;
}

riffle_status fingerprint_measure(catalog *self, uint32_t source, riffle_error *err) {
    return name_source(self, source, measure(self, source, err), err);
}

struct fingerprinter {
    const catalog *catalog;
    gather *reads;
    bounds *bounds;
    label_search *labels; /* made for the first source with a mask */
    uint32_t tokens[SAMPLES * RUN_TOKENS];
    uint64_t documents[SAMPLES];
    span spans[SAMPLES];
};

/* Reads a run from each of `starts` into `tokens`, as 32-bit values. */
static riffle_status read_runs(fingerprinter *self, uint32_t s, const uint64_t *starts, size_t runs,
                               uint64_t length, riffle_error *err) {
    const unsigned width = self->catalog->corpus.width;
    char *bytes = (char *)self->tokens;
    gather_reset(self->reads);
    for (size_t run = 0; run < runs; run++)
        TRY(gather_add(self->reads, s, PLANE_TOKENS, starts[run], length,
                       bytes + run * length * width, false, err));
    TRY(gather_read_independent(self->reads, err));
    for (size_t i = runs * length; width == 2 && i > 0; i--) {
        uint16_t narrow;
        memcpy(&narrow, bytes + (i - 1) * width, width);
        self->tokens[i - 1] = narrow;
    }
    return RIFFLE_OK;
}

static riffle_status refuse_doubling(fingerprinter *self, uint32_t s, bool at_end,
                                     riffle_error *err) {
    const source_settings *settings = &self->catalog->sources[s].settings;
    const uint64_t id = at_end ? settings->eos : settings->bos;
    uint64_t tokens_at[SAMPLES];
    size_t count = 0, found = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        if (self->spans[i].count > 0 && (i == 0 || self->documents[i] != self->documents[i - 1]))
            tokens_at[count++] = at_end ? span_end(self->spans[i]) - 1 : self->spans[i].first;
    TRY(read_runs(self, s, tokens_at, count, 1, err));
    for (size_t i = 0; i < count; i++)
        found += self->tokens[i] == id;
    if (2 * found <= count)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s`: %zu of %zu documents looked at already %s with %" PRIu64
                ", which would be doubled; remove `%s`",
                settings->name, found, count, at_end ? "end" : "begin", id,
                at_end ? "add_eos" : "bos");
}

static riffle_status sample_documents(fingerprinter *self, uint32_t s, source_fingerprint *found,
                                      riffle_error *err) {
    for (uint64_t i = 0; i < SAMPLES; i++)
        self->documents[i] =
            found->range.first + share_start(found->range.count - 1, i, SAMPLES - 1);
    TRY(bounds_read(self->bounds, s, self->documents, SAMPLES, self->spans, err));
    const uint64_t first = self->spans->first, end = span_end(self->spans[SAMPLES - 1]);
    if (end <= first)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "source `%s`: the documents in its `range`%s hold no tokens; widen it",
                    self->catalog->stream_sources[s].name,
                    self->catalog->sources[s].settings.holdout ? " after its `holdout`" : "");
    found->hash = XXH3_64bits(self->spans, sizeof self->spans);
    found->tokens = (span){first, end - first};
    return RIFFLE_OK;
}

/* A replay opens its settings at each length that the run had, also at those of stages in which a
 * source took no part. */
static bool must_fit_length(const catalog *catalog) {
    return !catalog->job.replay;
}

/* Checks `seq_len` against the source's range and the sampled rows. */
static riffle_status check_length(const fingerprinter *self, uint32_t s, riffle_error *err) {
    const stream_source *source = &self->catalog->stream_sources[s];
    for (size_t i = 0; i < SAMPLES && source->packing == PACKING_ROWS; i++)
        TRY(source_check_row(source, self->documents[i], self->spans[i].count, err));
    if (source_units(source, source->range) > 0)
        return RIFFLE_OK;
    const corpus *corpus = &self->catalog->corpus;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s`: %s: its %" PRIu64 " tokens%s fill no sample, and `tail: drop` drops "
                "them; remove the source, or set `tail: pad`",
                source->name, corpus->files.items[corpus->sources.items[s].first_file].path,
                source->range.count,
                self->catalog->sources[s].settings.holdout ? " after the `holdout`" : "");
}

/* Checks the settings against the sampled documents. It uses `tokens` for its own reads. */
static riffle_status check_documents(fingerprinter *self, uint32_t s, riffle_error *err) {
    const stream_source *source = &self->catalog->stream_sources[s];
    if (source->adds_bos)
        TRY(refuse_doubling(self, s, false, err));
    return source->adds_eos ? refuse_doubling(self, s, true, err) : RIFFLE_OK;
}

static bool has_id(const fingerprinter *self, size_t count, uint64_t id) {
    for (size_t i = 0; i < count; i++)
        if (self->tokens[i] == id)
            return true;
    return false;
}

/* For a `bos` that the sampled tokens lack. The user may have meant it to be added, which this
 * packing does not do. */
static riffle_status check_bos(fingerprinter *self, uint32_t s, riffle_error *err) {
    const catalog_source *source = &self->catalog->sources[s];
    TRY(read_runs(self, s, &(uint64_t){0}, 1, 1, err));
    if (self->tokens[0] == source->bos)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "source `%s`: under this packing, `bos` is the id that begins each stored "
                "document, but %" PRIu64 " is nowhere in the tokens looked at; check it. To add "
                "it, `bos` needs `packing: documents` or `best_fit`",
                source->settings.name, source->bos);
}

/* Refuses to add `bos` or `eos` to padded documents, where it would stand beside the padding and
 * not beside the text. */
static riffle_status refuse_padded_ends(fingerprinter *self, uint32_t s, riffle_error *err) {
    const source_settings *settings = &self->catalog->sources[s].settings;
    const unsigned width = self->catalog->corpus.width;
    size_t count = 0;
    gather_reset(self->reads);
    for (const span *each = self->spans; each < self->spans + SAMPLES; each++)
        for (int at_end = 0; at_end < 2 && each->count > 0; at_end++)
            if (at_end ? settings->add_eos : settings->add_bos)
                TRY(gather_add(self->reads, s, PLANE_MASK,
                               at_end ? span_end(*each) - 1 : each->first, 1,
                               (char *)self->tokens + count++ * width, false, err));
    TRY(gather_read_independent(self->reads, err));
    for (size_t i = 0; i < count; i++)
        if (flags_sequence_id(compact_get(self->tokens, width, i)) == SEQUENCE_ID_PADDING)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "source `%s`: its documents are stored with padding, so `bos` or `add_eos` "
                        "would put a token outside it; remove that, or store them unpadded",
                        settings->name);
    return RIFFLE_OK;
}

/* Checks the settings against the `sampled` tokens in `tokens`. A retired source is not checked,
 * since a replay must take it as it was. */
static riffle_status check_content(fingerprinter *self, uint32_t s, size_t sampled,
                                   riffle_error *err) {
    const catalog *catalog = self->catalog;
    const catalog_source *source = &catalog->sources[s];
    if (s >= catalog->listed)
        return RIFFLE_OK;
    const bool lacks_bos = source->bos != COUNT_WORD && !has_id(self, sampled, source->bos);
    if (source->has_given_eos && source->settings.packing == PACKING_CONCAT &&
        !catalog->job.mix_tokenizers && !has_id(self, sampled, catalog->eos[s]))
        TRY(name_source(catalog, s,
                        eos_check_ends(&catalog->corpus, s, catalog->eos[s], self->reads, err),
                        err));
    if (lacks_bos)
        TRY(check_bos(self, s, err));
    if (catalog->corpus.sources.items[s].has_padding &&
        (source->settings.add_bos || source->settings.add_eos))
        TRY(refuse_padded_ends(self, s, err));
    const bool truncates = source->settings.overlong == OVERLONG_TRUNCATE;
    if (!catalog->corpus.sources.items[s].has_loss_mask || source->settings.keep_unlabelled ||
        (truncates ? !must_fit_length(catalog) : source->settings.add_eos))
        return RIFFLE_OK;
    if (!self->labels)
        TRY(label_search_create(catalog, &self->labels, err));
    TRY(label_search_any(self->labels, self->bounds, s, err));
    if (source->settings.packing != PACKING_ROWS || !truncates)
        return RIFFLE_OK;
    return label_search_rows(self->labels, self->bounds, s, &catalog->fingerprints[s], err);
}

static riffle_status find_range(fingerprinter *self, uint32_t s, source_size size,
                                source_fingerprint *found, riffle_error *err) {
    const catalog *catalog = self->catalog;
    *found = (source_fingerprint){0};
    TRY(name_source(catalog, s,
                    source_range_find(catalog, s, size, self->bounds, &found->range, err), err));
    found->tokens = found->range;
    return catalog->stream_sources[s].packing == PACKING_CONCAT
               ? RIFFLE_OK
               : sample_documents(self, s, found, err);
}

static uint64_t run_length(const source_fingerprint *found) {
    return min_u64(RUN_TOKENS, found->tokens.count);
}

/* Hashes ids as 32-bit values, and only inside the source's range, so that the fingerprint does not
 * depend on the format or the stored width. */
static riffle_status hash_tokens(fingerprinter *self, uint32_t s, source_fingerprint *found,
                                 riffle_error *err) {
    const uint64_t length = run_length(found);
    uint64_t starts[SAMPLES];
    for (uint64_t run = 0; run < SAMPLES; run++)
        starts[run] =
            found->tokens.first + share_start(found->tokens.count - length, run, SAMPLES - 1);
    TRY(read_runs(self, s, starts, SAMPLES, length, err));
    found->hash ^= XXH3_64bits(self->tokens, SAMPLES * length * sizeof *self->tokens);
    return RIFFLE_OK;
}

riffle_status fingerprint_held_out(fingerprinter *self, uint32_t s, uint64_t tokens, uint64_t *hash,
                                   riffle_error *err) {
    source_fingerprint first = {.tokens = {0, tokens}};
    TRY(hash_tokens(self, s, &first, err));
    *hash = max_u64(first.hash, 1);
    return RIFFLE_OK;
}

static riffle_status take_fingerprint(fingerprinter *self, catalog *catalog, uint32_t s,
                                      riffle_error *err) {
    const corpus_source *stored = &catalog->corpus.sources.items[s];
    source_fingerprint *found = &catalog->fingerprints[s];
    TRY(find_range(self, s, (source_size){stored->tokens, stored->documents}, found, err));
    catalog->stream_sources[s].range = found->range;
    if (must_fit_length(catalog))
        TRY(check_length(self, s, err));
    TRY(check_documents(self, s, err));
    const uint64_t holdout = catalog->sources[s].settings.holdout;
    if (holdout > 0 && !catalog->job.evaluation)
        TRY(fingerprint_held_out(self, s, holdout, &found->held_out, err));
    TRY(hash_tokens(self, s, found, err));
    return check_content(self, s, SAMPLES * run_length(found), err);
}

riffle_status fingerprinter_create(const catalog *catalog, fingerprinter **out, riffle_error *err) {
    fingerprinter *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->catalog = catalog;
    TRY(gather_create(&catalog->corpus, true, SAMPLES, &self->reads, err));
    return bounds_create(&catalog->corpus, &self->bounds, err);
}

void fingerprinter_destroy(fingerprinter *self) {
    if (!self)
        return;
    label_search_destroy(self->labels);
    bounds_destroy(self->bounds);
    gather_destroy(self->reads);
    free(self);
}

riffle_status fingerprint_read(catalog *catalog, uint32_t first, uint32_t step, riffle_error *err) {
    fingerprinter *self;
    riffle_status status = fingerprinter_create(catalog, &self, err);
    for (uint32_t s = first; s < catalog->spec.source_count && status == RIFFLE_OK; s += step)
        status = take_fingerprint(self, catalog, s, err);
    fingerprinter_destroy(self);
    return status;
}

riffle_status fingerprint_at_size(fingerprinter *self, uint32_t s, source_size size,
                                  source_fingerprint *found, riffle_error *err) {
    TRY(find_range(self, s, size, found, err));
    return hash_tokens(self, s, found, err);
}
