#include "io/pairing.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "io/names.h"

#include <dirent.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/* A file whose name says that it holds something other than tokens. */
typedef struct sibling {
    name_meaning meaning;
    char *path;
} sibling;

typedef struct folder {
    char *path;
    ARRAY_OF(sibling) siblings; /* by key */
} folder;

typedef struct pairing {
    listing *files;
    const read_options *options;
    folder_cache *folders;
    void *claims; /* a tree */
} pairing;

static void free_folder(void *node) {
    folder *self = node;
    for (size_t i = 0; i < self->siblings.count; i++)
        free(self->siblings.items[i].path);
    free(self->siblings.items);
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

static int by_key(const void *a, const void *b) {
    const sibling *x = a, *y = b;
    const int order = compare_u64(x->meaning.key, y->meaning.key);
    return order ? order : strcmp(x->path, y->path);
}

static riffle_status add_sibling(folder *self, const struct dirent *entry, riffle_error *err) {
    char path[PATH_MAX];
    const char *name = entry->d_name;
    sibling found = {.meaning = name_of_file(name)};
    if (found.meaning.part == PART_TOKENS || name[0] == '.' || entry->d_type == DT_DIR ||
        name_is_note(name) || name_find_owner(name, path))
        return RIFFLE_OK;
    TRY(ARRAY_RESERVE(&self->siblings, self->siblings.count + 1, err));
    TRY(path_format(path, err, "%s/%s", self->path, name));
    if (!(found.path = strdup(path)))
        return FAIL_MEMORY(err);
    self->siblings.items[self->siblings.count++] = found;
    return RIFFLE_OK;
}

/* A folder may let its files be read by name, and not be listed. */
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
    if (self->siblings.count > 1)
        qsort(self->siblings.items, self->siblings.count, sizeof(sibling), by_key);
    return status;
}

static riffle_status find_folder(folder_cache *cache, const char *file, const folder **out,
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

/* Claims: files that belong to a token file, and so are none themselves ------------------------ */

typedef struct claim {
    const char *path;
    const char *reason; /* for leaving it out; NULL if it is used */
} claim;

static int by_claimed_path(const void *a, const void *b) {
    return strcmp(((const claim *)a)->path, ((const claim *)b)->path);
}

static const claim *claim_of(const pairing *self, const char *path) {
    claim **found = tfind(&(claim){.path = path}, &self->claims, by_claimed_path);
    return found ? *found : NULL;
}

/* `path` must outlast the claims. */
static riffle_status add_claim(pairing *self, const char *path, const char *reason,
                               riffle_error *err) {
    if (claim_of(self, path))
        return RIFFLE_OK;
    claim *fresh = malloc(sizeof *fresh);
    if (fresh)
        *fresh = (claim){path, reason};
    if (fresh && tsearch(fresh, &self->claims, by_claimed_path))
        return RIFFLE_OK;
    free(fresh);
    return FAIL_MEMORY(err);
}

static riffle_status attach(listed_file *file, file_part part, const char *path,
                            riffle_error *err) {
    return (file->companions[part] = strdup(path)) ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status refuse_doubt(const listed_file *file, const sibling *other,
                                  riffle_error *err) {
    const char *key = part_keys[other->meaning.part];
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s looks like the %s of %s; if it is, name it in `%s_path`, and else set that to "
                "none",
                other->path, key, basename(file->path), key);
}

static riffle_status pair_with(pairing *self, listed_file *file, const sibling *other,
                               riffle_error *err) {
    const file_part part = other->meaning.part;
    if (claim_of(self, other->path) && !claim_of(self, other->path)->reason &&
        (part == PART_INDEX || self->options->parts[part].is_in_files))
        return RIFFLE_OK;
    if (part == PART_INDEX)
        return add_claim(self, other->path, "an index, or lengths", err);
    if (!options_want(self->options, part) || self->options->parts[part].is_in_files)
        return add_claim(self, other->path, "a mask or the like, which the settings pass over",
                         err);
    /* An HDF5 file has room for its own mask, so its neighbour may well have tokens. */
    const bool is_hdf5 = name_is_hdf5(file->path) || name_is_hdf5(other->path);
    if (is_hdf5 && file->group == 0 && other->meaning.key == 0)
        return RIFFLE_OK;
    if (is_hdf5 || !other->meaning.is_certain || file->companions[part])
        return refuse_doubt(file, other, err);
    TRY(attach(file, part, other->path, err));
    return add_claim(self, other->path, NULL, err);
}

static riffle_status find_companions(pairing *self, listed_file *file, riffle_error *err) {
    const name_meaning own = name_of_file(file->path);
    if (own.part != PART_TOKENS)
        return RIFFLE_OK;
    const folder *parent;
    TRY(find_folder(self->folders, file->path, &parent, err));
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
        TRY(pair_with(self, file, &all[low], err));
    return RIFFLE_OK;
}

static riffle_status drop_claimed(pairing *self, riffle_error *err) {
    listing *files = self->files;
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < files->files.count && status == RIFFLE_OK; i++) {
        const claim *found = claim_of(self, files->files.items[i].path);
        if (found)
            status = listing_drop(files, &files->files.items[i], found->reason, err);
    }
    listing_compact(files);
    return status;
}

/* One kind in each folder or glob -------------------------------------------------------------- */

/* If one is no file for Riffle at all, that helps more. */
static riffle_status refuse_kinds(const char *a, const char *b, riffle_error *err) {
    TRY(reader_refuse_foreign(a, err));
    TRY(reader_refuse_foreign(b, err));
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s and %s look like different kinds of file; move one away, or name the token "
                "files with a narrower glob or a list",
                a, b);
}

/* `model` is a token file of the same folder or glob. */
static riffle_status check_kind(listing *files, listed_file *file, const listed_file *model,
                                riffle_error *err) {
    const name_meaning meaning = name_of_file(file->path);
    const bool ends_alike = names_end_alike(file->path, model->path);
    if (meaning.part == PART_INDEX && meaning.is_certain && !ends_alike)
        return listing_drop(files, file, "an index or a cache", err);
    if (!ends_alike)
        return refuse_kinds(model->path, file->path, err);
    /* In HDF5, the datasets' names tell more than the file's. */
    if (meaning.part == PART_TOKENS || name_of_file(model->path).part != PART_TOKENS ||
        name_is_hdf5(file->path))
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "%s is named like %s, but of no token file here; move it away, or if it holds "
                "tokens, name it on its own in a list",
                file->path, meaning.part == PART_INDEX ? "an index" : part_keys[meaning.part]);
}

static riffle_status check_kinds(listing *files, riffle_error *err) {
    listed_file **models = calloc(files->groups + 1, sizeof(listed_file *));
    if (!models)
        return FAIL_MEMORY(err);
    listed_file *all = files->files.items, *end = all + files->files.count;
    for (int pass = 0; pass < 2; pass++)
        for (listed_file *file = all; file < end; file++)
            if (!models[file->group] && (pass == 1 || name_of_file(file->path).part == PART_TOKENS))
                models[file->group] = file;
    riffle_status status = RIFFLE_OK;
    for (listed_file *file = all; file < end && status == RIFFLE_OK; file++)
        if (file->group != 0 && file != models[file->group])
            status = check_kind(files, file, models[file->group], err);
    free(models);
    listing_compact(files);
    return status;
}

static int by_natural_order(const void *a, const void *b) {
    return names_compare((*(listed_file *const *)a)->path, (*(listed_file *const *)b)->path);
}

static riffle_status attach_named(listing *files, const listing *named, file_part part,
                                  riffle_error *err) {
    if (named->files.count != files->files.count)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`%s_path` gives %zu file%s for %zu of tokens; give one for each, named in the "
                    "same order",
                    part_keys[part], named->files.count, named->files.count == 1 ? "" : "s",
                    files->files.count);
    /* Both are taken in natural order, whatever order the token files were given in. */
    listed_file **sorted = calloc(files->files.count, sizeof(listed_file *));
    if (!sorted)
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < files->files.count; i++)
        sorted[i] = &files->files.items[i];
    qsort(sorted, files->files.count, sizeof(listed_file *), by_natural_order);
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < files->files.count && status == RIFFLE_OK; i++)
        status = attach(sorted[i], part, named->files.items[i].path, err);
    free(sorted);
    return status;
}

static riffle_status run(pairing *self, const listing named[PART_INDEX], riffle_error *err) {
    listing *files = self->files;
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        for (size_t i = 0; i < named[part].files.count; i++)
            TRY(add_claim(self, named[part].files.items[i].path, NULL, err));
    TRY(drop_claimed(self, err));
    if (files->files.count == 0)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "all its files are named as masks or labels too; name the tokens apart");
    for (size_t i = 0; i < files->files.count && !files->is_of_text; i++)
        TRY(find_companions(self, &files->files.items[i], err));
    TRY(drop_claimed(self, err));
    TRY(check_kinds(files, err));
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        if (named[part].files.count > 0 && options_want(self->options, part))
            TRY(attach_named(files, &named[part], part, err));
    return RIFFLE_OK;
}

riffle_status pairing_run(listing *files, const listing named[PART_INDEX],
                          const read_options *options, folder_cache *folders, riffle_error *err) {
    pairing self = {.files = files, .options = options, .folders = folders};
    const riffle_status status = run(&self, named, err);
    tdestroy(self.claims, free);
    return status;
}
