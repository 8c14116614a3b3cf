#include "io/corpus.h"

#include "base/arithmetic.h"
#include "base/files.h"

#include <stdlib.h>
#include <string.h>

riffle_status corpus_add_source(corpus *self, const string_list *paths, const read_options *options,
                                riffle_error *err) {
    if (self->files.count + paths->count > CORPUS_FILES_MAX)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "more than %d files; join small ones with `riffle pack`", CORPUS_FILES_MAX);
    TRY(ARRAY_RESERVE(&self->files, self->files.count + paths->count, err));
    TRY(ARRAY_RESERVE(&self->sources, self->sources.count + 1, err));
    const uint32_t index = (uint32_t)self->sources.count++;
    corpus_source *source = &self->sources.items[index];
    *source = (corpus_source){
        .options = *options, .first_file = self->files.count, .file_count = paths->count};
    self->listed_at = identity_time();
    if (options->dataset && !(source->options.dataset = strdup(options->dataset)))
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < paths->count; i++) {
        char *path = strdup(paths->items[i]);
        if (!path)
            return FAIL_MEMORY(err);
        self->files.items[self->files.count++] = (token_file){.path = path, .source = index};
    }
    return RIFFLE_OK;
}

riffle_status corpus_probe(corpus *self, size_t file, riffle_error *err) {
    token_file *entry = &self->files.items[file];
    file_details details;
    return reader_probe(entry->path, &self->sources.items[entry->source].options, &entry->layout,
                        &details, err);
}

static int by_stamp(const void *a, const void *b) {
    const token_file *x = *(const token_file *const *)a, *y = *(const token_file *const *)b;
    const int order = compare_u64(x->layout.identity.stamp, y->layout.identity.stamp);
    return order ? order : (x > y) - (x < y);
}

/* Equal stamps nearly prove it, but they may come from two nodes' own file systems. */
static bool is_same_file(const token_file *a, const token_file *b) {
    return a->layout.identity.stamp == b->layout.identity.stamp && a->layout.tokens > 0 &&
           path_is_same_file(a->path, b->path);
}

static riffle_status refuse_repeats(const token_file *files, size_t count, riffle_error *err) {
    if (count < 2)
        return RIFFLE_OK;
    const token_file **sorted = calloc(count, sizeof(const token_file *));
    if (!sorted)
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &files[i];
    qsort(sorted, count, sizeof(const token_file *), by_stamp);
    riffle_status status = RIFFLE_OK;
    for (size_t i = 1; i < count && status == RIFFLE_OK; i++)
        if (is_same_file(sorted[i - 1], sorted[i]))
            status = FAIL(err, RIFFLE_ERR_SETTINGS,
                          "%s and %s are one file, which is in the `path` twice, so its tokens "
                          "would repeat; list it once",
                          sorted[i - 1]->path, sorted[i]->path);
    free(sorted);
    return status;
}

/* Files without tokens have no say. */
static riffle_status find_features(const corpus *self, corpus_source *source, riffle_error *err) {
    const token_file *with_labels = NULL, *without_labels = NULL;
    source->has_bounds = true;
    source->has_loss_mask = false;
    for (size_t i = source->first_file; i < source->first_file + source->file_count; i++) {
        const token_file *file = &self->files.items[i];
        if (file->layout.tokens == 0)
            continue;
        if (file->layout.bounds == BOUNDS_NONE && source->has_bounds) {
            source->has_bounds = false;
            source->file_without_bounds = i;
        }
        source->has_loss_mask |= file->layout.has_loss_mask;
        *(file->layout.has_labels ? &with_labels : &without_labels) = file;
    }
    source->has_labels = with_labels != NULL;
    if (with_labels && without_labels && !source->options.allows_mixed_labels)
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s stores shifted labels and %s does not; make them separate sources",
                    with_labels->path, without_labels->path);
    return RIFFLE_OK;
}

static riffle_status measure_source(corpus *self, corpus_source *source, uint64_t *total,
                                    riffle_error *err) {
    token_file *files = self->files.items + source->first_file;
    source->tokens = source->documents = 0;
    for (token_file *file = files; file < files + source->file_count; file++) {
        const file_layout *layout = &file->layout;
        *total = saturate((uint128)*total + max_u64(layout->tokens, layout->documents));
        if (*total > COUNT_MAX)
            return FAIL(err, RIFFLE_ERR_DATA, "%s: this file brings the job past 2^62 tokens",
                        file->path);
        file->first = source->tokens;
        file->first_document = source->documents;
        source->tokens += layout->tokens;
        source->documents += layout->documents;
        self->retries += layout->retries;
        if (layout->encoding.width > 2 ||
            (layout->has_labels && layout->arrays[PART_LABELS].encoding.width > 2))
            self->width = 4;
    }
    if (!source->options.allows_repeats)
        TRY(refuse_repeats(files, source->file_count, err));
    return find_features(self, source, err);
}

riffle_status corpus_measure(corpus *self, riffle_error *err) {
    uint64_t total = 0;
    self->width = 2;
    self->retries = 0;
    for (size_t s = 0; s < self->sources.count; s++)
        TRY(measure_source(self, &self->sources.items[s], &total, err));
    return RIFFLE_OK;
}

static void warn_of_source(const token_file *files, size_t count, const notifier *notices) {
    const token_file *named = NULL;
    bool told_of_names = false;
    for (const token_file *file = files; file < files + count; file++) {
        const file_layout *layout = &file->layout;
        if (layout->has_holes)
            notify(notices,
                   "%s: some of its chunks were never written, and read as the fill value; check "
                   "the job that wrote it",
                   file->path);
        if (layout->dataset_hash && !named)
            named = file;
        if (layout->dataset_hash && layout->dataset_hash != named->layout.dataset_hash &&
            !told_of_names) {
            notify(notices,
                   "%s and %s keep their tokens under different names; check both with `riffle "
                   "inspect`",
                   named->path, file->path);
            told_of_names = true;
        }
    }
}

void corpus_warn(const corpus *self, const notifier *notices) {
    for (const corpus_source *source = self->sources.items;
         source < self->sources.items + self->sources.count; source++)
        warn_of_source(self->files.items + source->first_file, source->file_count, notices);
}

void corpus_note_touched(const corpus *self, size_t file) {
    if (self->touched_file == 0)
        ((corpus *)self)->touched_file = file + 1; /* the one field that changes after opening */
}

bool corpus_warn_of_touch(const corpus *self, const notifier *notices) {
    const size_t touched = self->touched_file;
    if (touched > 0)
        notify(notices,
               "%s: its time of change is new, as after a `touch`; its size and sampled blocks are "
               "the same, so it is read on. Other such files get no notice",
               self->files.items[touched - 1].path);
    return touched > 0;
}

/* The last file that begins at or before the token or document; that passes over empty files. */
static size_t find_file(const corpus *self, uint32_t source, uint64_t wanted, bool is_document) {
    size_t low = self->sources.items[source].first_file;
    size_t high = low + self->sources.items[source].file_count;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        const token_file *file = &self->files.items[middle];
        if ((is_document ? file->first_document : file->first) <= wanted)
            low = middle;
        else
            high = middle;
    }
    return low;
}

size_t corpus_file_at(const corpus *self, uint32_t source, uint64_t token) {
    return find_file(self, source, token, false);
}

size_t corpus_file_of_document(const corpus *self, uint32_t source, uint64_t document) {
    return find_file(self, source, document, true);
}

void corpus_clear(corpus *self) {
    for (size_t i = 0; i < self->files.count; i++)
        free(self->files.items[i].path);
    for (size_t i = 0; i < self->sources.count; i++)
        free((char *)self->sources.items[i].options.dataset);
    free(self->files.items);
    free(self->sources.items);
    *self = (corpus){0};
}
