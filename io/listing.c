#include "io/listing.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "io/formats/megatron.h"
#include "io/metadata.h"
#include "io/names.h"

#include <dirent.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The work on one pattern. */
typedef struct expansion {
    listing *listing;
    string_list paths;
    bool is_group;     /* a folder or a glob, and not one file */
    bool is_prefix;    /* a folder that has the name of a Megatron pair's prefix */
    bool may_be_later; /* a glob matched several paths, so others may come before this folder */
} expansion;

static int by_name(const void *a, const void *b) {
    return names_compare(*(char *const *)a, *(char *const *)b);
}

static bool is_folder(const char *path) {
    struct stat info;
    watchdog_note(path);
    return metadata_stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Drops "//" and "/./", so that one file has one spelling. */
static void tidy(char *path) {
    char *out = path;
    for (const char *in = path; *in; in++) {
        if (strncmp(in, "/./", 3) == 0)
            in++;
        else if (strncmp(in, "//", 2) != 0)
            *out++ = *in;
    }
    *out = '\0';
}

static riffle_status add_tidy(string_list *paths, const char *path, riffle_error *err) {
    TRY(string_list_add(paths, err, "%s", path));
    tidy(paths->items[paths->count - 1]);
    return RIFFLE_OK;
}

static riffle_status leave_out(listing *self, const char *path, const char *reason,
                               riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->left_out, self->left_out.count + 1, err));
    char *copy;
    TRY(string_copy(&copy, path, err));
    tidy(copy);
    self->left_out.items[self->left_out.count++] = (left_out_file){copy, reason};
    return RIFFLE_OK;
}

riffle_status listing_note_unfinished(listing *self, const char *path, unfinished_reason reason,
                                      riffle_error *err) {
    char tidied[PATH_MAX];
    TRY(path_format(tidied, err, "%s", path));
    tidy(tidied);
    if (self->unfinished.path && names_compare(self->unfinished.path, tidied) <= 0)
        return RIFFLE_OK;
    return unfinished_set(&self->unfinished, tidied, reason, err);
}

static riffle_status note_pattern(listing *self, const char *path, const char *ending,
                                  riffle_error *err) {
    if (!self->grows)
        return RIFFLE_OK;
    TRY(string_list_add(&self->patterns, err, "%s%s", path, ending));
    tidy(self->patterns.items[self->patterns.count - 1]);
    return RIFFLE_OK;
}

static bool is_note(const listing *self, const char *path) {
    char owner[PATH_MAX];
    return !self->is_of_text && name_is_note(path) && !name_find_owner(path, owner);
}

static riffle_status add_unless_note(expansion *self, const char *path, riffle_error *err) {
    if (!is_note(self->listing, path))
        return add_tidy(&self->paths, path, err);
    const bool has_bounds = strcasestr(basename(path), ".csv.gz") != NULL;
    return leave_out(
        self->listing, path,
        has_bounds ? "a table; beside bare tokens of its name, their bounds" : "a note", err);
}

static riffle_status add_entry(expansion *self, const char *folder, const struct dirent *entry,
                               riffle_error *err) {
    char path[PATH_MAX];
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
        return RIFFLE_OK;
    TRY(path_format(path, err, "%s/%s", folder, entry->d_name));
    if (entry->d_name[0] == '.')
        return leave_out(self->listing, path, "hidden", err);
    if (entry->d_type != DT_REG && is_folder(path))
        return leave_out(self->listing, path, "a folder", err);
    return add_unless_note(self, path, err);
}

static riffle_status add_entries(expansion *self, const char *folder, riffle_error *err) {
    struct dirent **entries;
    watchdog_note(folder);
    const int count = scandir(folder, &entries, NULL, NULL);
    if (count < 0)
        return FAIL_ERRNO(err, "%s: cannot list the folder", folder);
    metadata_note_listing((uint64_t)count);
    riffle_status status = RIFFLE_OK;
    for (int i = 0; i < count; i++) {
        if (status == RIFFLE_OK)
            status = add_entry(self, folder, entries[i], err);
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* The index of the Megatron pair that has this prefix, which may end in slashes. */
static bool find_pair(const char *prefix, char index[PATH_MAX]) {
    int length = (int)strlen(prefix);
    while (length > 1 && prefix[length - 1] == '/')
        length--;
    struct stat info;
    return snprintf(index, PATH_MAX, "%.*s.idx", length, prefix) < PATH_MAX &&
           metadata_stat(index, &info) == 0;
}

/* Megatron keeps its caches below a folder that has the name of the pair's prefix. */
static riffle_status add_folder(expansion *self, const char *folder, bool may_be_empty,
                                riffle_error *err) {
    const size_t before = self->paths.count, left_before = self->listing->left_out.count;
    char index[PATH_MAX];
    TRY(add_entries(self, folder, err));
    TRY(note_pattern(self->listing, folder, "/*", err));
    if (self->paths.count > before)
        return RIFFLE_OK;
    if (may_be_empty)
        return leave_out(self->listing, folder, "a folder with no token files", err);
    if (find_pair(folder, index)) {
        self->is_prefix = true;
        return add_tidy(&self->paths, index, err);
    }
    if (self->listing->grows && (self->may_be_later || self->listing->files.count > 0))
        return listing_note_unfinished(self->listing, folder, UNFINISHED_EMPTY_FOLDER, err);
    error_set(err, RIFFLE_ERR_IO, "%s: the folder has no token files", folder);
    for (size_t i = left_before; i < self->listing->left_out.count; i++) {
        const char *path = self->listing->left_out.items[i].path;
        if (strcasestr(basename(path), ".pkl")) {
            error_append(err,
                         ", and Riffle reads no pickle such as %s; load it, and convert the "
                         "tokens with np.save() or `riffle.Writer`",
                         basename(path));
            return RIFFLE_ERR_IO;
        }
    }
    error_append(err, "; for those in its subfolders, use a glob such as */*.h5, and for text, "
                      "`python -m riffle.tokenize`");
    return RIFFLE_ERR_IO;
}

static int stop_unless_absent(const char *path, int code) {
    (void)path;
    return code != ENOENT && code != ENOTDIR;
}

static bool names_folder(const char *match) {
    return match[strlen(match) - 1] == '/';
}

/* If a glob matches only notes, as *.txt does, the user means them. A matched folder without token
 * files is skipped if files matched too, since it holds caches or logs. If only folders matched, it
 * is a shard that failed, and an error. Each match is freed once it is added, to save memory. */
static riffle_status add_each_match(expansion *self, string_list *matches, riffle_error *err) {
    size_t notes = 0, folders = 0;
    self->may_be_later = matches->count > 1;
    for (size_t i = 0; i < matches->count; i++) {
        folders += names_folder(matches->items[i]);
        notes += is_note(self->listing, matches->items[i]);
    }
    for (size_t i = 0; i < matches->count; i++) {
        const char *match = matches->items[i];
        TRY(names_folder(match) ? add_folder(self, match, folders + notes < matches->count, err)
            : notes == matches->count ? add_tidy(&self->paths, match, err)
                                      : add_unless_note(self, match, err));
        free(matches->items[i]);
        matches->items[i] = NULL;
    }
    return RIFFLE_OK;
}

static riffle_status copy_matches(const glob_t *found, string_list *matches, riffle_error *err) {
    metadata_note(found->gl_pathc, 0); /* to mark the folders among them */
    metadata_note_listing(found->gl_pathc);
    for (size_t i = 0; i < found->gl_pathc; i++)
        TRY(string_list_add(matches, err, "%s", found->gl_pathv[i]));
    return RIFFLE_OK;
}

/* glob() lists the folder each time, which is quadratic when thousands of sources each have a glob
 * in one folder. So the usual kind, with wildcards only in the file name, asks the cache first. */
static riffle_status match_in_cache(folder_cache *folders, const char *path, size_t literal_length,
                                    string_list *matches, riffle_error *err) {
    const char *name = basename(path), *typed = path + literal_length;
    char other[PATH_MAX];
    path_parent(path, other);
    if (!folders || *name == '.' || strpbrk(typed, "{\\") || typed + strcspn(typed, "*?[") < name ||
        !is_folder(other))
        return RIFFLE_OK;
    TRY(folder_cache_match(folders, path, matches, err));
    if (matches->count == 0 && snprintf(other, sizeof other, "%s.idx", path) < PATH_MAX)
        TRY(folder_cache_match(folders, other, matches, err));
    return RIFFLE_OK;
}

static riffle_status match_with_glob(const char *path, size_t literal_length, string_list *matches,
                                     riffle_error *err) {
    char pattern[(size_t)2 * PATH_MAX + sizeof ".idx"], *end = pattern;
    for (size_t i = 0; i < literal_length; i++) {
        if (strchr("*?[]{}\\", path[i]))
            *end++ = '\\';
        *end++ = path[i];
    }
    memcpy(end, path + literal_length, strlen(path + literal_length) + 1);

    glob_t found = {0};
    const int flags = GLOB_BRACE | GLOB_MARK | GLOB_NOSORT;
    int result = glob(pattern, flags, stop_unless_absent, &found);
    if (result == GLOB_NOMATCH) { /* perhaps it means Megatron's prefixes */
        memcpy(end + strlen(end), ".idx", sizeof ".idx");
        result = glob(pattern, flags, stop_unless_absent, &found);
    }
    riffle_status status;
    if (result == GLOB_NOMATCH)
        status = FAIL(err, RIFFLE_ERR_IO, "%s: no file matches; check the path", path);
    else if (result != 0)
        status = FAIL_ERRNO(err, "%s: cannot list a folder on the way", path);
    else
        status = copy_matches(&found, matches, err);
    globfree(&found);
    return status;
}

static riffle_status add_matches(expansion *self, const char *path, size_t literal_length,
                                 riffle_error *err) {
    if (strstr(path + literal_length, "**"))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s: ** is not supported; write each level as */, or list several globs", path);
    TRY(note_pattern(self->listing, path, "", err));
    string_list matches = {0};
    riffle_status status =
        match_in_cache(self->listing->folders, path, literal_length, &matches, err);
    if (status == RIFFLE_OK && matches.count == 0)
        status = match_with_glob(path, literal_length, &matches, err);
    if (status == RIFFLE_OK)
        status = add_each_match(self, &matches, err);
    string_list_clear(&matches);
    return status;
}

static riffle_status add_path(expansion *self, const char *path, const char *pattern,
                              riffle_error *err) {
    struct stat info;
    if (metadata_stat(path, &info) == 0) {
        self->is_group = S_ISDIR(info.st_mode);
        return self->is_group ? add_folder(self, path, false, err)
                              : add_tidy(&self->paths, path, err);
    }
    const int code = errno;
    char index[PATH_MAX];
    if (find_pair(path, index))
        return add_tidy(&self->paths, index, err);
    self->is_group = strpbrk(pattern, "*?[{") != NULL;
    if (self->is_group)
        return add_matches(self, path, strlen(path) - strlen(pattern), err);
    errno = code;
    return FAIL_ERRNO(err, "%s: cannot open", path);
}

/* Takes over *path, which becomes NULL. */
static riffle_status move_file(listing *self, char **path, uint32_t group, riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->files, self->files.count + 1, err));
    self->files.items[self->files.count] =
        (listed_file){.path = *path, .group = group, .number = (uint32_t)self->files.count};
    self->files.count++;
    *path = NULL;
    return RIFFLE_OK;
}

static riffle_status add_file(listing *self, const char *path, uint32_t group, riffle_error *err) {
    char *copy;
    TRY(string_copy(&copy, path, err));
    const riffle_status status = move_file(self, &copy, group, err);
    free(copy);
    return status;
}

/* datatrove's merger writes the total of 000_NAME.ds, 001_NAME.ds and so on to NAME.ds.metadata. */
static bool is_total(const char *path, const char *owner) {
    char first[PATH_MAX];
    const char *name = basename(owner);
    return name_ends_with(path, ".metadata") &&
           (!strpbrk(name, "0123456789") ||
            (snprintf(first, sizeof first, "%.*s000_%s", (int)(name - owner), owner, name) <
                 PATH_MAX &&
             path_may_exist(first)));
}

/* A side file, such as an index, stands for its token file. If that is missing, the side file is
 * kept so that probing reports it, unless it belongs to some other format. */
static riffle_status add_side_file(expansion *self, const char *path, const char *owner,
                                   uint32_t group, riffle_error *err) {
    if (bsearch(&owner, self->paths.items, self->paths.count, sizeof owner, by_name))
        return RIFFLE_OK;
    if (path_may_exist(owner))
        return add_file(self->listing, owner, group, err);
    if (is_total(path, owner))
        return leave_out(self->listing, path, "the total of datatrove's shards", err);
    const bool is_of_datatrove = name_ends_with(owner, ".ds");
    if (self->listing->grows && group != 0 && (is_of_datatrove || megatron_is_index(path)))
        return listing_note_unfinished(self->listing, owner, UNFINISHED_TOKENS, err);
    if (is_of_datatrove)
        return add_file(self->listing, owner, group, err);
    if (self->paths.count == 1 || megatron_is_index(path))
        return add_file(self->listing, path, group, err);
    return leave_out(self->listing, path, "an index of some other kind", err);
}

static int by_path(const void *a, const void *b) {
    return names_compare(((const listed_file *)a)->path, ((const listed_file *)b)->path);
}

static riffle_status add_all(expansion *self, riffle_error *err) {
    listing *all = self->listing;
    const size_t first = all->files.count;
    const uint32_t group =
        self->is_group && !(self->is_prefix && self->paths.count == 1) ? ++all->groups : 0;
    if (self->paths.count > 1)
        qsort(self->paths.items, self->paths.count, sizeof(char *), by_name);
    /* Side files come first, since they search the paths that the others then take over. */
    char owner[PATH_MAX];
    for (size_t i = 0; i < self->paths.count; i++)
        if (name_find_owner(self->paths.items[i], owner))
            TRY(add_side_file(self, self->paths.items[i], owner, group, err));
    for (size_t i = 0; i < self->paths.count; i++)
        if (!name_find_owner(self->paths.items[i], owner))
            TRY(move_file(all, &self->paths.items[i], group, err));
    if (all->files.count < first + 2)
        return RIFFLE_OK;
    /* Several side files may stand for one token file. */
    listed_file *files = all->files.items;
    qsort(files + first, all->files.count - first, sizeof *files, by_path);
    size_t kept = first + 1;
    for (size_t i = kept; i < all->files.count; i++) {
        if (strcmp(files[i].path, files[kept - 1].path) == 0)
            free(files[i].path);
        else
            files[kept++] = files[i];
    }
    all->files.count = kept;
    return RIFFLE_OK;
}

/* Whether this is a side file of the token file that was added last, as when a shell has expanded a
 * glob to both. */
static bool is_covered(const listing *self, const char *path) {
    char owner[PATH_MAX];
    if (self->files.count == 0 || !name_find_owner(path, owner))
        return false;
    tidy(owner);
    return strcmp(owner, self->files.items[self->files.count - 1].path) == 0 ||
           (is_total(path, owner) && !path_may_exist(owner));
}

/* Whether the last pattern added the same Megatron pair as the one before. A shell expands a glob
 * to both the pair's files and its cache folder. */
static bool repeats_prefix(const listing *self, size_t before, bool is_prefix) {
    const listed_file *files = self->files.items;
    return is_prefix != self->ends_in_prefix && before > 0 && self->files.count == before + 1 &&
           strcmp(files[before].path, files[before - 1].path) == 0;
}

/* Whether this is a NAME.csv.gz with headerless tokens beside it, under one of their usual
 * extensions. */
static bool is_of_bounds(const char *path) {
    static const char *const extensions[] = {"npy", "bin"};
    const int stem = (int)strlen(path) - (int)strlen("csv.gz");
    char owner[PATH_MAX];
    for (size_t i = 0; i < LENGTH_OF(extensions) && name_ends_with(path, ".csv.gz"); i++)
        if (snprintf(owner, sizeof owner, "%.*s%s", stem, path, extensions[i]) < PATH_MAX &&
            path_may_exist(owner))
            return true;
    return false;
}

riffle_status listing_resolve(const char *base, const char **pattern, char path[PATH_MAX],
                              riffle_error *err) {
    const char *home = getenv("HOME");
    if (strncmp(*pattern, "~/", 2) == 0 && home) {
        base = home;
        *pattern += 2;
    }
    return **pattern == '/' ? path_format(path, err, "%s", *pattern)
                            : path_format(path, err, "%s/%s", base, *pattern);
}

riffle_status listing_add(listing *self, const char *base, const char *pattern, riffle_error *err) {
    char path[PATH_MAX];
    TRY(listing_resolve(base, &pattern, path, err));
    watchdog_note(path);
    if (is_covered(self, path))
        return RIFFLE_OK;
    if (self->may_be_expanded && is_of_bounds(path) && path_may_exist(path))
        return RIFFLE_OK;
    const size_t before = self->files.count;
    expansion work = {.listing = self};
    riffle_status status = add_path(&work, path, pattern, err);
    if (status == RIFFLE_OK)
        status = add_all(&work, err);
    string_list_clear(&work.paths);
    if (status == RIFFLE_OK && repeats_prefix(self, before, work.is_prefix)) {
        free(self->files.items[--self->files.count].path);
        return RIFFLE_OK;
    }
    self->ends_in_prefix = work.is_prefix;
    if (status == RIFFLE_OK && self->files.count == before && !self->unfinished.path)
        return FAIL(err, RIFFLE_ERR_IO, "%s: it has indexes, but no token files", path);
    return status;
}

riffle_status listing_sort(listing *self, riffle_error *err) {
    listed_file *files = self->files.items;
    if (self->files.count > 1)
        qsort(files, self->files.count, sizeof *files, by_path);
    for (size_t i = 1; i < self->files.count; i++)
        if (strcmp(files[i - 1].path, files[i].path) == 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s is in its `path` twice, so its tokens would repeat; list it once",
                        files[i].path);
    return RIFFLE_OK;
}

static void free_file(listed_file *file) {
    free(file->path);
    for (file_part part = 0; part < PART_INDEX; part++)
        free(file->companions[part]);
    *file = (listed_file){0};
}

riffle_status listing_drop(listing *self, listed_file *file, const char *reason,
                           riffle_error *err) {
    if (reason)
        TRY(leave_out(self, file->path, reason, err));
    free_file(file);
    return RIFFLE_OK;
}

void listing_compact(listing *self) {
    size_t kept = 0;
    for (size_t i = 0; i < self->files.count; i++)
        if (self->files.items[i].path)
            self->files.items[kept++] = self->files.items[i];
    self->files.count = kept;
}

void listing_truncate(listing *self, size_t count) {
    while (self->files.count > count)
        free_file(&self->files.items[--self->files.count]);
}

void listing_clear(listing *self) {
    listing_truncate(self, 0);
    string_list_clear(&self->patterns);
    free(self->unfinished.path);
    for (size_t i = 0; i < self->left_out.count; i++)
        free(self->left_out.items[i].path);
    free(self->files.items);
    free(self->left_out.items);
    *self = (listing){0};
}
