#include "io/siblings.h"

#include "base/arithmetic.h"
#include "base/array.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "io/metadata.h"

#include <dirent.h>
#include <fnmatch.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/* Every token file is compared with each sibling that matches none, so only this many are kept. One
 * is enough to reveal a way of naming that Riffle does not know. */
enum { UNPAIRED_MAX = 64 };

typedef struct folder {
    char *path;
    string_list names; /* in byte order, without hidden ones; see add_name */
    string_list hidden;
    string_list temporary; /* paths; filled in when first asked for */
    bool knows_temporary;
    ARRAY_OF(sibling) siblings; /* by key */
    ARRAY_OF(uint64_t) token_keys;
    const sibling *unpaired[UNPAIRED_MAX];
    size_t unpaired_count;
} folder;

static void free_folder(void *node) {
    folder *self = node;
    for (size_t i = 0; i < self->siblings.count; i++)
        free(self->siblings.items[i].path);
    string_list_clear(&self->names);
    string_list_clear(&self->hidden);
    string_list_clear(&self->temporary);
    free(self->siblings.items);
    free(self->token_keys.items);
    free(self->path);
    free(self);
}

void folder_cache_clear(folder_cache *self) {
    tdestroy(self->tree, free_folder);
    self->tree = NULL;
}

static int by_folder(const void *a, const void *b) {
    return strcmp(((const folder *)a)->path, ((const folder *)b)->path);
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int by_key(const void *a, const void *b) {
    const sibling *x = a, *y = b;
    const int order = compare_u64(x->meaning.key, y->meaning.key);
    return order ? order : strcmp(x->path, y->path);
}

/* The entry's type is kept after the name's NUL, which spares most matches of a glob a stat. */
static riffle_status add_name(folder *self, const struct dirent *entry, riffle_error *err) {
    return string_list_add(&self->names, err, "%s%c%c", entry->d_name, '\0', entry->d_type);
}

static bool is_folder(const char *kept_name, const char *path) {
    const unsigned char type = (unsigned char)kept_name[strlen(kept_name) + 1];
    struct stat info;
    if (type != DT_LNK && type != DT_UNKNOWN)
        return type == DT_DIR;
    watchdog_note(path);
    return metadata_stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static riffle_status add_sibling(folder *self, const struct dirent *entry, riffle_error *err) {
    char path[PATH_MAX];
    const char *name = entry->d_name;
    sibling found = {.meaning = name_of_file(name)};
    if (name[0] == '.')
        return string_list_add(&self->hidden, err, "%s", name);
    watchdog_note(self->path);
    TRY(add_name(self, entry, err));
    if (entry->d_type == DT_DIR || name_is_note(name) || name_find_owner(name, path))
        return RIFFLE_OK;
    if (found.meaning.part == PART_TOKENS)
        return ARRAY_PUSH(&self->token_keys, found.meaning.key, err);
    TRY(ARRAY_RESERVE(&self->siblings, self->siblings.count + 1, err));
    TRY(path_format(path, err, "%s/%s", self->path, name));
    TRY(string_copy(&found.path, path, err));
    self->siblings.items[self->siblings.count++] = found;
    return RIFFLE_OK;
}

static void sort_and_find_unpaired(folder *self) {
    if (self->siblings.count == 0)
        return;
    qsort(self->siblings.items, self->siblings.count, sizeof(sibling), by_key);
    if (self->token_keys.count == 0)
        return;
    qsort(self->token_keys.items, self->token_keys.count, sizeof(uint64_t), by_rising_u64);
    for (size_t i = 0; i < self->siblings.count && self->unpaired_count < UNPAIRED_MAX; i++) {
        const sibling *each = &self->siblings.items[i];
        if (each->meaning.part <= PART_LABELS &&
            !bsearch(&each->meaning.key, self->token_keys.items, self->token_keys.count,
                     sizeof(uint64_t), by_rising_u64))
            self->unpaired[self->unpaired_count++] = each;
    }
}

/* A folder may allow its files to be read but not to be listed. It then counts as having no
 * siblings. */
static riffle_status read_folder(folder *self, riffle_error *err) {
    watchdog_note(self->path);
    DIR *stream = opendir(*self->path ? self->path : "/");
    if (!stream)
        return errno == EACCES ? RIFFLE_OK
                               : FAIL_ERRNO(err, "%s: cannot list the folder", self->path);
    riffle_status status = RIFFLE_OK;
    for (const struct dirent *entry; status == RIFFLE_OK && (errno = 0, entry = readdir(stream));)
        status = add_sibling(self, entry, err);
    if (status == RIFFLE_OK && errno != 0)
        status = FAIL_ERRNO(err, "%s: cannot list the folder", self->path);
    closedir(stream);
    metadata_note_listing(self->names.count + self->hidden.count);
    if (self->names.count > 1)
        qsort(self->names.items, self->names.count, sizeof(char *), by_bytes);
    sort_and_find_unpaired(self);
    return status;
}

static riffle_status find_folder(folder_cache *cache, const char *file, folder **out,
                                 riffle_error *err) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(basename(file) - file - 1), file);
    folder **known = tfind(&(folder){.path = path}, &cache->tree, by_folder);
    if (known) {
        *out = *known;
        return RIFFLE_OK;
    }
    folder *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_MEMORY(err);
    if (!(fresh->path = strdup(path)) || !tsearch(fresh, &cache->tree, by_folder)) {
        free_folder(fresh);
        return FAIL_MEMORY(err);
    }
    *out = fresh;
    return read_folder(fresh, err);
}

riffle_status siblings_visit(folder_cache *self, const char *file, sibling_visitor visit,
                             void *context, riffle_error *err) {
    const name_meaning own = name_of_file(file);
    if (own.part != PART_TOKENS)
        return RIFFLE_OK;
    folder *parent;
    TRY(find_folder(self, file, &parent, err));
    const sibling *all = parent->siblings.items;
    size_t low = 0;
    for (size_t high = parent->siblings.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (all[middle].meaning.key < own.key)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < parent->siblings.count && all[low].meaning.key == own.key; low++)
        TRY(visit(context, &all[low], true, err));
    for (size_t i = 0; i < parent->unpaired_count; i++)
        if (names_nearly_pair(&own, &parent->unpaired[i]->meaning))
            TRY(visit(context, parent->unpaired[i], false, err));
    return RIFFLE_OK;
}

riffle_status folder_cache_match(folder_cache *self, const char *path, string_list *matches,
                                 riffle_error *err) {
    folder *parent;
    TRY(find_folder(self, path, &parent, err));
    const char *pattern = basename(path);
    const size_t literal = strcspn(pattern, "*?["), count = parent->names.count;
    char *const *names = parent->names.items;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (strncmp(names[middle], pattern, literal) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && strncmp(names[low], pattern, literal) == 0; low++) {
        char match[PATH_MAX];
        if (fnmatch(pattern, names[low], 0) != 0)
            continue;
        TRY(path_format(match, err, "%s/%s", parent->path, names[low]));
        TRY(string_list_add(matches, err, "%s%s", match, is_folder(names[low], match) ? "/" : ""));
    }
    return RIFFLE_OK;
}

static riffle_status add_temporary(folder *self, const string_list *names, riffle_error *err) {
    char finished[PATH_MAX];
    for (size_t i = 0; i < names->count; i++)
        if (name_find_finished(names->items[i], finished))
            TRY(string_list_add(&self->temporary, err, "%s/%s", self->path, names->items[i]));
    return RIFFLE_OK;
}

riffle_status folder_cache_temporary(folder_cache *self, const char *file, const string_list **out,
                                     riffle_error *err) {
    folder *parent;
    TRY(find_folder(self, file, &parent, err));
    *out = &parent->temporary;
    if (parent->knows_temporary)
        return RIFFLE_OK;
    parent->knows_temporary = true;
    TRY(add_temporary(parent, &parent->names, err));
    return add_temporary(parent, &parent->hidden, err);
}
