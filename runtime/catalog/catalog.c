#include "runtime/catalog/catalog.h"

#include "io/checks/corpus_notices.h"
#include "io/checks/open_files.h"
#include "io/checks/tokenizers.h"
#include "runtime/settings/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void catalog_clear(catalog *self) {
    if (self->has_stalled)
        *self = (catalog){0};
    free(self->prefixes.items);
    for (uint32_t s = 0; s < self->spec.source_count; s++) {
        source_settings_clear(&self->sources[s].settings);
        exclusions_clear(&self->sources[s].exclusions);
    }
    free(self->sources);
    free(self->stream_sources);
    free(self->eos);
    free(self->fingerprints);
    corpus_clear(&self->corpus);
    *self = (catalog){0};
}

/* A failed export leaves an empty list, and nothing else would show that. */
static void warn_of_list(const catalog *self, uint32_t s, const notifier *notices) {
    const catalog_source *source = &self->sources[s];
    const span tokens = self->fingerprints[s].tokens;
    if (!source->settings.exclude || self->job.replay)
        return;
    if (source->exclusions.ranges.count == 0)
        notify(notices, "source `%s`: `exclude`: %s names no token, so nothing is left out",
               source->settings.name, source->settings.exclude);
    else if (exclusions_count(&source->exclusions, tokens) == tokens.count)
        notify(notices,
               "source `%s`: `exclude`: %s names every token that it would give, so its samples "
               "are all padding",
               source->settings.name, source->settings.exclude);
}

void catalog_warn(const catalog *self, const notifier *notices) {
    corpus_warn(&self->corpus, notices);
    for (uint32_t s = 0; s < self->listed; s++) {
        riffle_error text = {0};
        if (unfinished_describe(&self->corpus.sources.items[s].unfinished, "", &text))
            notify(notices, "source `%s`: %s", self->stream_sources[s].name, text.message);
        warn_of_list(self, s, notices);
    }
    if (!self->job.mix_tokenizers)
        tokenizers_warn(&self->corpus, self->listed, notices);
    for (uint32_t s = 0; s < self->listed; s++)
        if (self->fingerprints[s].unlabelled_rows > 0)
            notify(notices,
                   "source `%s`: truncation leaves no label in %" PRIu32 " of %" PRIu32
                   " rows looked at, and `rows` gives each all the same; raise `seq_len`, or use "
                   "`packing: best_fit`, which drops them",
                   self->stream_sources[s].name, self->fingerprints[s].unlabelled_rows,
                   self->fingerprints[s].sampled_rows);
}

/* The other shuffles read many samples of a file in a row. */
bool catalog_lacks_descriptors(const catalog *self, uint64_t members, riffle_error *text) {
    return self->job.shuffle == SHUFFLE_GLOBAL &&
           open_files_fall_short(&self->corpus, self->listed, members, text);
}

static int name_against_source(const void *name, const void *source) {
    return strcmp(name, ((const stream_source *)source)->name);
}

uint32_t catalog_find(const catalog *self, const char *name, uint32_t from) {
    const stream_source *all = self->stream_sources;
    const stream_source *listed =
        bsearch(name, all, self->listed, sizeof *all, name_against_source);
    if (listed && listed >= all + from)
        return (uint32_t)(listed - all);
    uint32_t s = (uint32_t)max_u64(from, self->listed);
    while (s < self->spec.source_count && strcmp(all[s].name, name) != 0)
        s++;
    return s;
}

bool catalog_always_has_marks(const catalog *self) {
    bool has_marks = self->transform || self->planes > PLANE_MASK;
    for (uint32_t s = 0; s < self->spec.source_count; s++)
        has_marks |= self->stream_sources[s].packing != PACKING_CONCAT ||
                     self->sources[s].settings.mask_across_documents ||
                     self->sources[s].bos != COUNT_WORD;
    return has_marks;
}

row_format catalog_row_format(const catalog *self, uint64_t seq_len) {
    const bool has_labels = self->transform || self->planes > PLANE_LABELS;
    const uint32_t plane_bytes =
        (uint32_t)ceil_div((seq_len + 1) * self->corpus.width, ROW_ALIGNMENT) * ROW_ALIGNMENT;
    return (row_format){.seq_len = (uint32_t)seq_len,
                        .width = self->corpus.width,
                        .row_bytes = has_labels ? 2 * plane_bytes : plane_bytes,
                        .labels_offset = has_labels ? plane_bytes : 0,
                        .mark_words = (uint32_t)seq_len / 64 + 1,
                        .label_shift = self->job.labels == LABELS_NEXT,
                        .pad_id = (int32_t)self->job.pad_id};
}
