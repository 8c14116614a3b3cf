#include "io/corpus.h"

#include "base/arithmetic.h"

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
    *source = (corpus_source){.options.dtype = options->dtype,
                              .first_file = self->files.count,
                              .file_count = paths->count};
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

riffle_status corpus_measure(corpus *self, riffle_error *err) {
    uint64_t total = 0;
    self->width = 2;
    for (size_t i = 0; i < self->files.count; i++) {
        token_file *file = &self->files.items[i];
        corpus_source *source = &self->sources.items[file->source];
        total = saturate((uint128)total + file->layout.tokens);
        if (total > COUNT_MAX)
            return FAIL(err, RIFFLE_ERR_DATA, "%s: this file brings the job past 2^62 tokens",
                        file->path);
        file->first = source->tokens;
        source->tokens += file->layout.tokens;
        if (file->layout.encoding.width > 2)
            self->width = 4;
    }
    return RIFFLE_OK;
}

static void warn_of_source(const token_file *files, size_t count, const notifier *notices) {
    bool told_of_mask = false, told_of_names = false;
    for (const token_file *file = files; file < files + count; file++) {
        const file_layout *layout = &file->layout;
        if (layout->has_holes)
            notify(notices,
                   "%s: some of its chunks were never written, and read as the fill value; check "
                   "the job that wrote it",
                   file->path);
        if (layout->has_loss_mask && !told_of_mask) {
            notify(notices, "%s: its /loss_mask is not used; every token counts as a label",
                   file->path);
            told_of_mask = true;
        }
        if (layout->dataset_hash != files->layout.dataset_hash && !told_of_names) {
            notify(notices,
                   "%s and %s keep their tokens under different names; check both with `riffle "
                   "inspect`",
                   files->path, file->path);
            told_of_names = true;
        }
    }
}

void corpus_warn(const corpus *self, const notifier *notices) {
    for (const corpus_source *source = self->sources.items;
         source < self->sources.items + self->sources.count; source++)
        warn_of_source(self->files.items + source->first_file, source->file_count, notices);
}

size_t corpus_file_at(const corpus *self, uint32_t source, uint64_t token) {
    /* The last file that begins at or before the token; that passes over empty files. */
    size_t low = self->sources.items[source].first_file;
    size_t high = low + self->sources.items[source].file_count;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (self->files.items[middle].first <= token)
            low = middle;
        else
            high = middle;
    }
    return low;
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
