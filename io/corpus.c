#include "io/corpus.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

static riffle_status refuse_count(riffle_error *err) {
    return FAIL(err, RIFFLE_ERR_SETTINGS, "more than %d files; join small ones with `riffle pack`",
                CORPUS_FILES_MAX);
}

riffle_status corpus_add_file(corpus *self, const char *path, uint32_t group, riffle_error *err) {
    static const file_kind unprobed;
    if (self->files.count == CORPUS_FILES_MAX)
        return refuse_count(err);
    TRY(ARRAY_RESERVE(&self->files, self->files.count + 1, err));
    token_file *file = &self->files.items[self->files.count];
    *file = (token_file){.path = layout_store_path(&self->store, path),
                         .source = (uint32_t)self->sources.count - 1,
                         .group = group,
                         .kind = &unprobed};
    if (!file->path)
        return FAIL_MEMORY(err);
    file->companions[PART_TOKENS] = (uint32_t)self->files.count++;
    return RIFFLE_OK;
}

riffle_status corpus_add_companion(corpus *self, const char *path, size_t owner, file_part part,
                                   riffle_error *err) {
    const size_t number = self->files.count;
    owner += self->sources.items[self->sources.count - 1].first_file;
    TRY(corpus_add_file(self, path, 0, err));
    self->files.items[number].holds = (uint8_t)part;
    self->files.items[number].companions[PART_TOKENS] = (uint32_t)owner;
    self->files.items[owner].companions[part] = (uint32_t)number;
    return RIFFLE_OK;
}

riffle_status corpus_begin_source(corpus *self, size_t count, const unfinished_file *unfinished,
                                  const read_options *options, riffle_error *err) {
    const size_t first = self->files.count;
    if (first + count > CORPUS_FILES_MAX)
        return refuse_count(err);
    TRY(ARRAY_RESERVE(&self->files, first + count, err));
    TRY(ARRAY_RESERVE(&self->sources, self->sources.count + 1, err));
    corpus_source *source = &self->sources.items[self->sources.count++];
    *source = (corpus_source){.options = *options, .first_file = first, .file_count = count};
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        source->companion_options[part] = (read_options){.dataset = options->parts[part].dataset,
                                                         .dtype = DTYPE_UNSET,
                                                         .ignores_mask = true,
                                                         .refuses_holes = options->refuses_holes,
                                                         .holds = part};
    self->listed_at = file_stamp_time();
    return unfinished_set(&source->unfinished, unfinished->path, unfinished->reason, err);
}

riffle_status corpus_add_source(corpus *self, const listing *listed, const read_options *options,
                                riffle_error *err) {
    const listed_file *files = listed->files.items;
    const size_t count = listed->files.count;
    TRY(corpus_begin_source(self, count, &listed->unfinished, options, err));
    for (size_t i = 0; i < count; i++)
        TRY(corpus_add_file(self, files[i].path, files[i].group, err));
    for (size_t i = 0; i < count; i++)
        for (file_part part = PART_MASK; part < PART_INDEX; part++)
            if (files[i].companions[part])
                TRY(corpus_add_companion(self, files[i].companions[part], i, part, err));
    return RIFFLE_OK;
}

riffle_status corpus_set_layout(corpus *self, size_t file, const file_layout *layout,
                                riffle_error *err) {
    token_file *entry = &self->files.items[file];
    const file_kind *kind = layout_store_kind(&self->store, &layout->kind);
    unsigned char *words = kind ? layout_store_words(&self->store, layout, entry->words) : NULL;
    if (!words)
        return FAIL_MEMORY(err);
    entry->kind = kind;
    entry->words = words;
    entry->tokens = layout->tokens;
    entry->documents = layout->documents;
    entry->sequences = layout->sequences;
    entry->largest_sampled = layout->largest_sampled;
    entry->retries = layout->retries;
    entry->unfinished = layout->unfinished;
    return RIFFLE_OK;
}

void token_file_layout(const token_file *self, file_layout *out) {
    memset(out, 0, sizeof *out); /* its padding is sent to other ranks too */
    memcpy(&out->kind, self->kind, sizeof out->kind);
    out->tokens = self->tokens;
    out->documents = self->documents;
    out->sequences = self->sequences;
    out->largest_sampled = self->largest_sampled;
    out->retries = self->retries;
    out->unfinished = self->unfinished;
    layout_load_words(self->words, out);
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
        if (owner >= source->file_count)
            continue;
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
        const file_kind *kind = self->files.items[i].kind;
        if (self->files.items[i].tokens == 0)
            continue;
        if (kind->bounds == BOUNDS_NONE && source->has_bounds) {
            source->has_bounds = false;
            source->file_without_bounds = i;
        }
        source->has_padding |= kind_has(kind, PART_PADDING);
        source->has_positions |= kind_has(kind, PART_POSITIONS);
        source->has_loss_mask |= kind->has_loss_mask || source->has_padding;
        source->has_labels |= kind->has_labels;
        source->has_flags |= kind_has_flags(kind);
    }
}

static riffle_status measure_source(corpus *self, corpus_source *source, uint64_t *total,
                                    riffle_error *err) {
    token_file *files = self->files.items + source->first_file;
    source->tokens = source->documents = source->bytes = 0;
    for (token_file *file = files; file < files + source->file_count; file++) {
        const file_kind *kind = file->kind;
        *total = saturate((uint128)*total + max_u64(file->tokens, file->documents));
        if (*total > COUNT_MAX)
            return FAIL(err, RIFFLE_ERR_DATA, "%s: this file brings the job past 2^62 tokens",
                        file->path);
        file->first = source->tokens;
        file->first_document = source->documents;
        source->tokens += file->tokens;
        source->documents += file->documents;
        source->bytes = min_u64(source->bytes + layout_of(file).stamp.bytes, INT64_MAX);
        self->retries += file->retries;
        if (kind->encoding.width > 2 ||
            (kind->has_labels && kind->arrays[PART_LABELS].encoding.width > 2))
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
    layout_store_clear(&self->store);
    for (size_t s = 0; s < self->sources.count; s++)
        free(self->sources.items[s].unfinished.path);
    free(self->files.items);
    free(self->sources.items);
    *self = (corpus){0};
}
