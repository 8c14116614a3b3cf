#include "io/exclusion_file.h"

#include "base/files.h"
#include "base/watchdog.h"
#include "io/read/bounds.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOW_TO_WRITE "write {\"document\": 17} or {\"tokens\": [100, 250]} on each line"
#define UTF8_BOM "\xef\xbb\xbf"

enum { LINE_BYTES_MAX = 1024, LINES_PER_NOTE = 1 << 16, DOCUMENTS_AT_ONCE = 4096 };

typedef struct list_reader {
    const char *path;
    FILE *file;
    const corpus_source *stored;
    exclusions *out;
    size_t documents; /* entries so far, which wait at the end of the room in `out->ranges` */
    uint64_t line_number;
    char line[LINE_BYTES_MAX];
} list_reader;

/* NULL on failure, with errno set. */
static FILE *open_buffered(const char *path, int flags) {
    const int fd = open(path, flags | O_CLOEXEC, 0666);
    FILE *file = fd < 0 ? NULL : fdopen(fd, flags == O_RDONLY ? "r" : "w");
    if (fd >= 0 && !file)
        close(fd);
    return file;
}

/* Sets *entry to the next line that is not blank, or to NULL at the end. */
static riffle_status next_line(list_reader *self, const char **entry, riffle_error *err) {
    *entry = NULL;
    while (!*entry && fgets(self->line, sizeof self->line, self->file)) {
        if (self->line_number++ % LINES_PER_NOTE == 0)
            watchdog_note(self->path);
        const char *text = self->line;
        if (!strchr(text, '\n') && (!feof(self->file) || !*text))
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "it is longer than %d bytes, or is not UTF-8 text, as in a compressed or "
                        "UTF-16 file; " HOW_TO_WRITE,
                        LINE_BYTES_MAX - 2);
        text += strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
        if (text[strspn(text, " \t\r\n")])
            *entry = text;
    }
    return ferror(self->file) ? FAIL_ERRNO(err, "cannot read") : RIFFLE_OK;
}

/* A pass of its own, so that a list which is too long is refused before any is parsed. */
static riffle_status count_entries(list_reader *self, size_t *count, riffle_error *err) {
    for (const char *entry; *count <= EXCLUSION_ENTRIES_MAX; ++*count) {
        TRY(next_line(self, &entry, err));
        if (!entry)
            return RIFFLE_OK;
    }
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "a list may have %d entries; join neighbours into ranges of `tokens`",
                EXCLUSION_ENTRIES_MAX);
}

/* Ends the message about an entry that lies past the source's end. */
static riffle_status explain_past_end(const list_reader *self, riffle_error *err) {
    if (!unfinished_describe(&self->stored->unfinished, "; ", err))
        error_append(err, "; is the list for other data?");
    return RIFFLE_ERR_SETTINGS;
}

/* The documents are looked up later, all together. */
static riffle_status add_document(list_reader *self, uint64_t document, riffle_error *err) {
    if (!self->stored->has_bounds)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "the tokens have no stored document bounds; name a range of `tokens`, or "
                    "record the bounds with `riffle pack --eos ID`");
    if (document >= self->stored->documents) {
        error_set(err, RIFFLE_ERR_SETTINGS,
                  "there is no document %" PRIu64 ", as the files have %" PRIu64
                  ", numbered from 0",
                  document, self->stored->documents);
        return explain_past_end(self, err);
    }
    self->out->ranges.items[self->out->ranges.capacity - ++self->documents] = (span){document, 1};
    return RIFFLE_OK;
}

static riffle_status add_tokens(list_reader *self, uint64_t first, uint64_t end,
                                riffle_error *err) {
    if (first > end)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "the range from %" PRIu64 " to %" PRIu64 " is reversed; give its first token "
                    "and the one after its last",
                    first, end);
    if (end > self->stored->tokens) {
        error_set(err, RIFFLE_ERR_SETTINGS,
                  "the range ends at %" PRIu64 ", but the files have %" PRIu64 " tokens", end,
                  self->stored->tokens);
        return explain_past_end(self, err);
    }
    if (first < end)
        self->out->ranges.items[self->out->ranges.count++] = (span){first, end - first};
    return RIFFLE_OK;
}

/* A table's column with gaps is written as 17.0. From 2^53 on, such a number may be rounded. */
static bool get_whole_number(const json_t *value, uint64_t *out) {
    const double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || (json_is_real(value) && number >= 0x1p53))
        return false;
    *out = json_is_real(value) ? (uint64_t)number : (uint64_t)json_integer_value(value);
    return (double)*out == number;
}

/* A table with both columns is written with a null for the one that a row does not use. */
static void drop_nulls(json_t *entry) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(entry, next, key, value) {
        if (json_is_null(value))
            json_object_del(entry, key);
    }
}

static riffle_status add_object(list_reader *self, json_t *entry, riffle_error *err) {
    drop_nulls(entry);
    const char *key = json_object_iter_key(json_object_iter(entry));
    const json_t *tokens = json_object_get(entry, "tokens");
    uint64_t first, end;
    if (!json_is_object(entry))
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it is no object; " HOW_TO_WRITE);
    if (!key)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it has no key that has a value; " HOW_TO_WRITE);
    if (json_object_size(entry) > 1)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it has %zu keys, and an entry has one; " HOW_TO_WRITE,
                    json_object_size(entry));
    if (strcmp(key, "document") == 0)
        return get_whole_number(json_object_get(entry, key), &first)
                   ? add_document(self, first, err)
                   : FAIL(err, RIFFLE_ERR_SETTINGS,
                          "`document` must be a whole number, from 0; " HOW_TO_WRITE);
    if (!tokens)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "there is no key `%.40s`; " HOW_TO_WRITE, key);
    if (json_array_size(tokens) != 2 || !get_whole_number(json_array_get(tokens, 0), &first) ||
        !get_whole_number(json_array_get(tokens, 1), &end))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`tokens` must be two whole numbers, from 0; " HOW_TO_WRITE);
    return add_tokens(self, first, end, err);
}

static riffle_status add_json(list_reader *self, const char *text, riffle_error *err) {
    json_error_t fault;
    json_t *entry = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &fault);
    if (!entry)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "it is not JSON (%s); " HOW_TO_WRITE, fault.text);
    const riffle_status status = add_object(self, entry, err);
    json_decref(entry);
    return status;
}

/* Matching the two usual forms is several times as fast as building a JSON object for each line. */
static riffle_status add_entry(list_reader *self, const char *text, riffle_error *err) {
    char first[20], end[20];
    int length = 0;
    if (sscanf(text, " { \"document\" : %19[0-9] } %n", first, &length) == 1 && !text[length])
        return add_document(self, strtoull(first, NULL, 10), err);
    if (sscanf(text, " { \"tokens\" : [ %19[0-9] , %19[0-9] ] } %n", first, end, &length) == 2 &&
        !text[length])
        return add_tokens(self, strtoull(first, NULL, 10), strtoull(end, NULL, 10), err);
    return add_json(self, text, err);
}

static riffle_status read_entries(list_reader *self, riffle_error *err) {
    size_t count = 0;
    TRY(count_entries(self, &count, err));
    TRY(exclusions_reserve(self->out, count, err));
    rewind(self->file);
    self->line_number = 0;
    for (const char *entry;; count--) {
        TRY(next_line(self, &entry, err));
        if ((entry != NULL) != (count > 0))
            return FAIL(err, RIFFLE_ERR_DATA, "the file changed while it was read; try again");
        if (!entry)
            return RIFFLE_OK;
        TRY(add_entry(self, entry, err));
    }
}

static riffle_status read_file(list_reader *self, riffle_error *err) {
    struct stat info;
    watchdog_note(self->path);
    if (stat(self->path, &info) == 0 && !S_ISREG(info.st_mode))
        return FAIL(err, RIFFLE_ERR_SETTINGS, "%s: not a regular file; name the list itself",
                    self->path);
    if (!(self->file = open_buffered(self->path, O_RDONLY)))
        return FAIL_ERRNO(err, "%s: cannot open", self->path);
    self->out->ranges.count = self->documents = self->line_number = 0;
    const riffle_status status = read_entries(self, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: line %" PRIu64 ": ", self->path, self->line_number);
    fclose(self->file);
    return status;
}

/* Turns the documents at the end of the array into ranges of tokens at its front. It takes them in
 * rising order, so that each page of the index is read once. */
static riffle_status look_up_documents(list_reader *self, bounds *index, uint32_t source,
                                       riffle_error *err) {
    span *ranges = self->out->ranges.items;
    span *run = ranges + self->out->ranges.capacity - self->documents;
    const span *end = run + spans_merge(run, self->documents);
    while (run < end) {
        uint64_t edges[DOCUMENTS_AT_ONCE];
        span found[DOCUMENTS_AT_ONCE];
        size_t count = 0;
        for (; run < end && count < DOCUMENTS_AT_ONCE; run++) {
            edges[count++] = run->first;
            edges[count++] = span_end(*run) - 1;
        }
        TRY(bounds_read(index, source, edges, count, found, err));
        watchdog_note(self->path);
        for (size_t i = 0; i < count; i += 2)
            if (found[i].first < span_end(found[i + 1]))
                ranges[self->out->ranges.count++] =
                    (span){found[i].first, span_end(found[i + 1]) - found[i].first};
    }
    return RIFFLE_OK;
}

riffle_status exclusion_file_read(const char *path, const corpus *corpus, uint32_t source,
                                  exclusions *out, riffle_error *err) {
    list_reader self = {.path = path, .stored = &corpus->sources.items[source], .out = out};
    riffle_status status = read_file(&self, err);
    for (int tries = 1; status == RIFFLE_ERR_IO && file_should_retry(tries); tries++)
        status = read_file(&self, err);
    bounds *index = NULL;
    if (status == RIFFLE_OK && self.documents > 0)
        status = bounds_create(corpus, &index, err);
    if (status == RIFFLE_OK && index)
        status = look_up_documents(&self, index, source, err);
    bounds_destroy(index);
    if (status == RIFFLE_OK)
        out->ranges.count = spans_merge(out->ranges.items, out->ranges.count);
    else
        exclusions_clear(out);
    return status;
}

riffle_status exclusion_file_copy_path(const char *journal, uint64_t hash, char path[PATH_MAX],
                                       riffle_error *err) {
    char folder[PATH_MAX];
    path_parent(journal, folder);
    return path_format(path, err, "%s/exclude-%016" PRIx64 ".jsonl", folder, hash);
}

static riffle_status write_ranges(const exclusions *list, const char *path, riffle_error *err) {
    FILE *file = open_buffered(path, O_WRONLY | O_CREAT | O_TRUNC);
    if (!file)
        return FAIL_ERRNO(err, "%s: cannot create", path);
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < list->ranges.count; i++)
        is_whole = fprintf(file, "{\"tokens\": [%" PRIu64 ", %" PRIu64 "]}\n",
                           list->ranges.items[i].first, span_end(list->ranges.items[i])) > 0;
    is_whole = is_whole && fflush(file) == 0 && TEMP_FAILURE_RETRY(fsync(fileno(file))) == 0;
    riffle_status status = is_whole ? RIFFLE_OK : FAIL_ERRNO(err, "%s: cannot write", path);
    if (fclose(file) != 0 && status == RIFFLE_OK)
        status = FAIL_ERRNO(err, "%s: cannot write", path);
    return status;
}

riffle_status exclusion_file_copy(const exclusions *list, const char *journal, riffle_error *err) {
    if (list->ranges.count == 0)
        return RIFFLE_OK;
    char path[PATH_MAX], temporary[PATH_MAX], folder[PATH_MAX];
    TRY(exclusion_file_copy_path(journal, list->hash, path, err));
    if (access(path, F_OK) == 0)
        return RIFFLE_OK;
    TRY(path_format(temporary, err, "%s.tmp", path));
    path_parent(path, folder);
    TRY(folder_make(folder, err));
    riffle_status status = write_ranges(list, temporary, err);
    if (status == RIFFLE_OK && rename(temporary, path) != 0)
        status = FAIL_ERRNO(err, "%s: cannot rename", temporary);
    if (status == RIFFLE_OK)
        return folder_sync_entry(path, err);
    unlink(temporary);
    return status;
}
