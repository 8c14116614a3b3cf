#include "io/corpus.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

static riffle_status refuse_count(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_SETTINGS, "more than %d files; join small ones with `riffle pack`",
                CORPUS_FILES_MAX);
}

static riffle_status add_file(corpus *self, const char *path, file_part holds, riffle_error *err) {
    if (self->files.count == CORPUS_FILES_MAX)
        return refuse_count(err);
    TRY(ARRAY_RESERVE(&self->files, self->files.count + 1, err));
    token_file *file = &self->files.items[self->files.count];
    *file = (token_file){.source = (uint32_t)self->sources.count - 1, .holds = holds};
    TRY(string_copy(&file->path, path, err));
    file->companions[PART_TOKENS] = (uint32_t)self->files.count++;
    return RIFFLE_OK;
}

static riffle_status add_companions(corpus *self, const listed_file *listed, size_t owner,
                                    riffle_error *err) {
    for (file_part part = PART_MASK; part < PART_INDEX; part++) {
        if (!listed->companions[part])
            continue;
        const size_t number = self->files.count;
        TRY(add_file(self, listed->companions[part], part, err));
        self->files.items[number].companions[PART_TOKENS] = (uint32_t)owner;
        self->files.items[owner].companions[part] = (uint32_t)number;
    }
    return RIFFLE_OK;
}

riffle_status corpus_add_source(corpus *self, const listing *listed, const read_options *options,
                                riffle_error *err) {
    const size_t first = self->files.count, count = listed->files.count;
    if (first + count > CORPUS_FILES_MAX)
        return refuse_count(err);
    TRY(ARRAY_RESERVE(&self->files, first + count, err));
    TRY(ARRAY_RESERVE(&self->sources, self->sources.count + 1, err));
    corpus_source *source = &self->sources.items[self->sources.count++];
    *source = (corpus_source){.options = *options, .first_file = first, .file_count = count};
    TRY(unfinished_set(&source->unfinished, listed->unfinished.path, listed->unfinished.reason,
                       err));
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        source->companion_options[part] = (read_options){.dataset = options->parts[part].dataset,
                                                         .dtype = DTYPE_UNSET,
                                                         .ignores_mask = true,
                                                         .refuses_holes = options->refuses_holes,
                                                         .holds = part};
    self->listed_at = file_stamp_time();
    for (size_t i = 0; i < count; i++) {
        TRY(add_file(self, listed->files.items[i].path, PART_TOKENS, err));
        self->files.items[first + i].group = listed->files.items[i].group;
    }
    for (size_t i = 0; i < count; i++)
        TRY(add_companions(self, &listed->files.items[i], first + i, err));
    return RIFFLE_OK;
}

void corpus_compact(corpus *self) {
    token_file *files = self->files.items;
    size_t kept = 0, old_first = 0;
    for (size_t i = 0; i < self->files.count; i++) {
        corpus_source *source = &self->sources.items[files[i].source];
        if (i == source->first_file) {
            old_first = i;
            source->first_file = kept;
        }
        const size_t owner = files[i].companions[PART_TOKENS] - old_first;
        if (owner >= source->file_count) {
            free(files[i].path);
            continue;
        }
        memmove(&files[kept], &files[i], sizeof *files);
        files[kept].companions[PART_TOKENS] = (uint32_t)(source->first_file + owner);
        files[source->first_file + owner].companions[files[kept].holds] = (uint32_t)kept;
        kept++;
    }
    self->files.count = kept;
}

/* Empty files do not count, so that they need no bounds or mask. */
static void find_features(const corpus *self, corpus_source *source) {
    source->has_bounds = true;
    for (size_t i = source->first_file; i < source->first_file + source->file_count; i++) {
        const file_layout *layout = &self->files.items[i].layout;
        if (layout->tokens == 0)
            continue;
        if (layout->bounds == BOUNDS_NONE && source->has_bounds) {
            source->has_bounds = false;
            source->file_without_bounds = i;
        }
        source->has_padding |= layout_has(layout, PART_PADDING);
        source->has_positions |= layout_has(layout, PART_POSITIONS);
        source->has_loss_mask |= layout->has_loss_mask || source->has_padding;
        source->has_labels |= layout->has_labels;
        source->has_flags |= layout_has_flags(layout);
    }
}

static riffle_status measure_source(corpus *self, corpus_source *source, uint64_t *total,
                                    riffle_error *err) {
    token_file *files = self->files.items + source->first_file;
    source->tokens = source->documents = source->bytes = 0;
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
        source->bytes = min_u64(source->bytes + layout->stamp.bytes, INT64_MAX);
        self->retries += layout->retries;
        if (layout->encoding.width > 2 ||
            (layout->has_labels && layout->arrays[PART_LABELS].encoding.width > 2))
            self->width = 4;
    }
    find_features(self, source);
    return RIFFLE_OK;
}

riffle_status corpus_measure(corpus *self, riffle_error *err) {
    uint64_t total = 0;
    self->width = 2;
    self->retries = 0;
    for (size_t s = 0; s < self->sources.count; s++)
        TRY(measure_source(self, &self->sources.items[s], &total, err));
    return RIFFLE_OK;
}

/* Finds the last file that begins at or before the token or document, which skips empty files. */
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
    for (size_t s = 0; s < self->sources.count; s++)
        free(self->sources.items[s].unfinished.path);
    free(self->files.items);
    free(self->sources.items);
    *self = (corpus){0};
}
