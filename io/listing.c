#include "io/listing.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "io/megatron.h"

#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"

/* Not strverscmp, which takes a leading zero for a decimal point. */
static int naturally(const void *a, const void *b) {
    const char *x = *(char *const *)a, *y = *(char *const *)b;
    for (; *x && *y; x++, y++) {
        if (!strchr(DIGITS, *x) || !strchr(DIGITS, *y)) {
            if (*x != *y)
                break;
            continue;
        }
        x += strspn(x, "0");
        y += strspn(y, "0");
        const size_t length = strspn(x, DIGITS), other = strspn(y, DIGITS);
        const int by_value = length != other ? compare_u64(length, other) : strncmp(x, y, length);
        if (by_value != 0)
            return by_value;
        x = x + length - 1;
        y = y + length - 1;
    }
    return *x != *y ? strcmp(x, y) : strcmp(*(char *const *)a, *(char *const *)b);
}

void listing_sort(char **paths, size_t count) {
    if (count > 1)
        qsort(paths, count, sizeof *paths, naturally);
}

/* Anything else in a folder counts as data, so that an odd name gets an error, not silence. */
static bool is_sidecar(const char *name) {
    static const char *const patterns[] = {
        "*.json",     "*.jsonl",  "*.yaml",  "*.yml",    "*.toml",      "*.md",
        "*.txt",      "*.csv",    "*.log",   "*.csv.gz", "*.index",     "*.metadata",
        "*.md5",      "*.sha256", "*.pkl",   "*.py",     "*.sh",        "readme",
        "licen[cs]e", "sha*sums", "md5sums", "_success", "*.locktest.*"};
    for (size_t i = 0; i < LENGTH_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* The token file that an index or the like belongs to. False for a file of another kind. */
static bool find_owner(const char *path, char out[PATH_MAX]) {
    static const char *const endings[][2] = {{".idx", ".bin"},
                                             {".IDX", ".BIN"},
                                             {".ds.index", ".ds"},
                                             {".ds.metadata", ".ds"},
                                             {".ds.loss", ".ds"}};
    for (size_t i = 0; i < LENGTH_OF(endings); i++) {
        const int stem = (int)strlen(path) - (int)strlen(endings[i][0]);
        if (stem > 0 && strcmp(path + stem, endings[i][0]) == 0)
            return snprintf(out, PATH_MAX, "%.*s%s", stem, path, endings[i][1]) < PATH_MAX;
    }
    return false;
}

static bool is_folder(const char *path) {
    struct stat info;
    watchdog_note(path);
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Drops "//" and "/./", so that one file has one spelling. */
static riffle_status add_tidy(string_list *files, const char *path, riffle_error *err) {
    TRY(string_list_add(files, err, "%s", path));
    char *out = files->items[files->count - 1];
    for (const char *in = path; *in; in++) {
        if (strncmp(in, "/./", 3) == 0)
            in++;
        else if (strncmp(in, "//", 2) != 0)
            *out++ = *in;
    }
    *out = '\0';
    return RIFFLE_OK;
}

static riffle_status add_entry(string_list *files, const char *folder, const struct dirent *entry,
                               bool text_wanted, riffle_error *err) {
    char path[PATH_MAX];
    if (entry->d_name[0] == '.' ||
        (!text_wanted && is_sidecar(entry->d_name) && !find_owner(entry->d_name, path)))
        return RIFFLE_OK;
    TRY(path_format(path, err, "%s/%s", folder, entry->d_name));
    if (entry->d_type != DT_REG && is_folder(path))
        return RIFFLE_OK;
    return add_tidy(files, path, err);
}

static riffle_status add_folder(string_list *files, const char *folder, bool text_wanted,
                                riffle_error *err) {
    struct dirent **entries;
    watchdog_note(folder);
    const int count = scandir(folder, &entries, NULL, NULL);
    if (count < 0)
        return FAIL_ERRNO(err, "%s: cannot list the folder", folder);
    const size_t before = files->count;
    riffle_status status = RIFFLE_OK;
    for (int i = 0; i < count; i++) {
        if (status == RIFFLE_OK)
            status = add_entry(files, folder, entries[i], text_wanted, err);
        free(entries[i]);
    }
    free(entries);
    if (status == RIFFLE_OK && files->count == before)
        return FAIL(err, RIFFLE_ERR_IO,
                    "%s: the folder has no token files; for those in its subfolders, use a glob "
                    "such as */*.h5",
                    folder);
    return status;
}

static int stop_unless_absent(const char *path, int code) {
    (void)path;
    return code != ENOENT && code != ENOTDIR;
}

static riffle_status add_matches(string_list *files, const char *path, size_t literal_length,
                                 bool text_wanted, riffle_error *err) {
    if (strstr(path + literal_length, "**"))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "%s: ** is not supported; write each level as */, or list several globs", path);
    char pattern[(size_t)2 * PATH_MAX + sizeof ".idx"], *end = pattern;
    for (size_t i = 0; i < literal_length; i++) {
        if (strchr("*?[]{}\\", path[i]))
            *end++ = '\\';
        *end++ = path[i];
    }
    memcpy(end, path + literal_length, strlen(path + literal_length) + 1);

    glob_t matches = {0};
    const int flags = GLOB_BRACE | GLOB_MARK | GLOB_NOSORT;
    int result = glob(pattern, flags, stop_unless_absent, &matches);
    if (result == GLOB_NOMATCH) { /* perhaps it means Megatron's prefixes */
        memcpy(end + strlen(end), ".idx", sizeof ".idx");
        result = glob(pattern, flags, stop_unless_absent, &matches);
    }
    riffle_status status = RIFFLE_OK;
    if (result == GLOB_NOMATCH)
        status = FAIL(err, RIFFLE_ERR_IO, "%s: no file matches; check the path", path);
    else if (result != 0)
        status = FAIL_ERRNO(err, "%s: cannot list a folder on the way", path);
    for (size_t i = 0; i < matches.gl_pathc && status == RIFFLE_OK; i++) {
        const char *match = matches.gl_pathv[i];
        status = match[strlen(match) - 1] == '/' ? add_folder(files, match, text_wanted, err)
                                                 : add_tidy(files, match, err);
    }
    globfree(&matches);
    return status;
}

/* From the last dot, unless a shard's number follows it. */
static const char *extension_of(const char *path) {
    const char *dot = strrchr(basename(path), '.');
    return dot && !strpbrk(dot, DIGITS) ? dot : "";
}

static riffle_status check_alike(char *const *paths, size_t count, riffle_error *err) {
    for (size_t i = 1; i < count; i++)
        if (strcasecmp(extension_of(paths[i]), extension_of(paths[0])) != 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "%s and %s look like different kinds of file, and both would pass for "
                        "tokens; name the token files with a glob such as *.bin",
                        paths[0], paths[i]);
    return RIFFLE_OK;
}

/* An index stands for its token file, which counts once. An index that has lost it stays, to get
 * an error, unless it is of some other kind. The files from `first` on are sorted. */
static riffle_status replace_indexes(string_list *files, size_t first, riffle_error *err) {
    const size_t count = files->count;
    for (size_t i = first; i < count; i++) {
        char room[PATH_MAX], *owner = room, *path = files->items[i];
        if (!find_owner(path, owner) ||
            bsearch(&owner, files->items + first, count - first, sizeof owner, naturally))
            continue;
        if (reader_finds(owner) || strcmp(strrchr(owner, '.'), ".ds") == 0)
            TRY(string_list_add(files, err, "%s", owner));
        else if (count - first == 1 || megatron_is_index(path))
            TRY(string_list_add(files, err, "%s", path));
    }
    size_t kept = first;
    for (size_t i = first; i < files->count; i++) {
        char owner[PATH_MAX];
        if (i < count && find_owner(files->items[i], owner))
            free(files->items[i]);
        else
            files->items[kept++] = files->items[i];
    }
    const bool has_added = files->count > count;
    files->count = kept;
    if (!has_added)
        return RIFFLE_OK;
    listing_sort(files->items + first, files->count - first);
    kept = first + 1;
    for (size_t i = kept; i < files->count; i++) {
        if (strcmp(files->items[i], files->items[kept - 1]) == 0)
            free(files->items[i]);
        else
            files->items[kept++] = files->items[i];
    }
    files->count = kept;
    return RIFFLE_OK;
}

static riffle_status add_path(string_list *files, const char *path, const char *pattern,
                              bool text_wanted, riffle_error *err) {
    struct stat info;
    if (stat(path, &info) == 0)
        return S_ISDIR(info.st_mode) ? add_folder(files, path, text_wanted, err)
                                     : add_tidy(files, path, err);
    const int code = errno;
    char index[PATH_MAX];
    if (snprintf(index, sizeof index, "%s.idx", path) < PATH_MAX && stat(index, &info) == 0)
        return add_tidy(files, index, err);
    if (strpbrk(pattern, "*?[{"))
        return add_matches(files, path, strlen(path) - strlen(pattern), text_wanted, err);
    errno = code;
    return FAIL_ERRNO(err, "%s: cannot open", path);
}

/* As when a shell has expanded a glob to both files of a pair. */
static bool follows_its_owner(const string_list *files, const char *path, riffle_error *err) {
    char owner[PATH_MAX];
    string_list tidy = {0};
    const bool follows = files->count > 0 && find_owner(path, owner) &&
                         add_tidy(&tidy, owner, err) == RIFFLE_OK &&
                         strcmp(tidy.items[0], files->items[files->count - 1]) == 0;
    string_list_clear(&tidy);
    return follows;
}

riffle_status listing_add(string_list *files, const char *base, const char *pattern,
                          listing_kind kind, riffle_error *err) {
    const char *home = getenv("HOME");
    if (strncmp(pattern, "~/", 2) == 0 && home) {
        base = home;
        pattern += 2;
    }
    char path[PATH_MAX];
    TRY(pattern[0] == '/' ? path_format(path, err, "%s", pattern)
                          : path_format(path, err, "%s/%s", base, pattern));
    watchdog_note(path);
    if (follows_its_owner(files, path, err))
        return RIFFLE_OK;
    const size_t before = files->count;
    TRY(add_path(files, path, pattern, kind == LISTING_TEXT, err));
    listing_sort(files->items + before, files->count - before);
    TRY(replace_indexes(files, before, err));
    if (files->count == before)
        return FAIL(err, RIFFLE_ERR_IO, "%s: it has indexes, but no token files", path);
    return kind == LISTING_HEADERLESS
               ? check_alike(files->items + before, files->count - before, err)
               : RIFFLE_OK;
}
