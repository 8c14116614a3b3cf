#include "io/checks/unfinished_names.h"

#include "base/arithmetic.h"
#include "base/files.h"

#include <assert.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

/* A wider gap is taken for another way of numbering, such as by offsets or by time. */
enum { GAP_MAX = 10000 };

/* Years, dates and times are numbers from here up, unless zeros lead them. */
enum { YEAR_MIN = 1900 };

static int path_against_file(const void *path, const void *file) {
    return names_compare(path, ((const listed_file *)file)->path);
}

static bool is_listed(const listing *files, const char *path) {
    return bsearch(path, files->files.items, files->files.count, sizeof(listed_file),
                   path_against_file) != NULL;
}

static bool would_be_listed(const listing *files, const char *path) {
    for (size_t i = 0; i < files->patterns.count; i++)
        if (fnmatch(files->patterns.items[i], path, FNM_PATHNAME) == 0)
            return true;
    return false;
}

/* `finished` is a token file of the source. A temporary file beside the one that it will replace
 * holds nothing back, and neither does that of a note or a companion. */
static riffle_status note_temporary(listing *files, const char *path, const char *finished,
                                    riffle_error *err) {
    char target[PATH_MAX], owner[PATH_MAX];
    name_find_finished(path, target);
    const char *tokens = name_find_owner(target, owner) ? owner : target;
    if (!names_end_alike(tokens, finished) || name_of_file(tokens).part != PART_TOKENS ||
        is_listed(files, tokens) || !would_be_listed(files, target))
        return RIFFLE_OK;
    return listing_note_unfinished(files, tokens, UNFINISHED_TEMPORARY, err);
}

/* One of tokens, unless the listing is of companions. */
static const char *find_finished_file(const listing *files) {
    const char *found = NULL;
    for (size_t i = 0; i < files->files.count; i++) {
        const char *path = files->files.items[i].path;
        char target[PATH_MAX];
        if (name_find_finished(path, target))
            continue;
        found = path;
        if (name_of_file(path).part == PART_TOKENS)
            break;
    }
    return found;
}

static riffle_status note_folders(listing *files, const char *finished, riffle_error *err) {
    const listed_file *all = files->files.items;
    for (size_t i = 0; i < files->files.count; i++) {
        if (all[i].group == 0 || (i > 0 && names_share_folder(all[i - 1].path, all[i].path)))
            continue;
        const string_list *temporary;
        TRY(folder_cache_temporary(files->folders, all[i].path, &temporary, err));
        for (size_t t = 0; t < temporary->count; t++)
            TRY(note_temporary(files, temporary->items[t], finished, err));
    }
    return RIFFLE_OK;
}

/* Files whose names all end in hexadecimal digits are more likely named by a hash. */
static riffle_status refuse_all_temporary(const listed_file *first, riffle_error *err) {
    assert(first->path);
    const char *ending = strrchr(first->path, '.') + 1;
    if (first->group == 0 || strspn(ending, DIGITS "abcdef") == strlen(ending))
        return RIFFLE_OK;
    return unfinished_refuse(&(unfinished_file){first->path, UNFINISHED_TEMPORARY}, err);
}

riffle_status unfinished_drop_temporary(listing *files, riffle_error *err) {
    if (files->files.count == 0)
        return unfinished_refuse(&files->unfinished, err);
    const char *finished = find_finished_file(files);
    if (!finished)
        return refuse_all_temporary(files->files.items, err);
    riffle_status status = note_folders(files, finished, err);
    for (size_t i = 0; i < files->files.count && status == RIFFLE_OK; i++) {
        listed_file *file = &files->files.items[i];
        char target[PATH_MAX];
        if (file->group != 0 && name_find_finished(file->path, target))
            status = listing_drop(files, file, NULL, err);
    }
    listing_compact(files);
    return status;
}

/* The first number in which two paths differ. */
typedef struct step {
    size_t offset; /* the same in both paths */
    int digits;    /* in the earlier path */
    uint64_t from, to;
} step;

/* False if they first differ in anything but a number. */
static bool find_step(const char *a, const char *b, step *out) {
    size_t at = 0;
    while (a[at] && a[at] == b[at])
        at++;
    while (at > 0 && isdigit((unsigned char)a[at - 1]))
        at--;
    *out = (step){at, (int)strspn(a + at, DIGITS), strtoull(a + at, NULL, 10),
                  strtoull(b + at, NULL, 10)};
    return out->digits > 0 && isdigit((unsigned char)b[at]) && out->from < out->to;
}

/* Whether it is the month, the day or the hour of a date such as 2024-01-31T05. */
static bool follows_year(const char *path, const step *number) {
    for (size_t at = number->offset; number->digits <= 2 && at > 0; at--) {
        const char *start = path + at - 1;
        if (!strchr(DIGITS "-_./T", *start))
            return false;
        if ((at == 1 || !isdigit((unsigned char)start[-1])) && strspn(start, DIGITS) >= 4 &&
            (strncmp(start, "19", 2) == 0 || strncmp(start, "20", 2) == 0))
            return true;
    }
    return false;
}

static bool find_step_at(const listing *files, size_t i, step *out) {
    const listed_file *all = files->files.items;
    return i + 1 < files->files.count && all[i].group != 0 && all[i].group == all[i + 1].group &&
           find_step(all[i].path, all[i + 1].path, out) && !follows_year(all[i].path, out);
}

/* Whether a series that has just begun goes on in steps as long as its first, as 0, 100, 200. */
static bool has_long_steps(const listing *files, size_t i, const step *first) {
    const uint64_t length = first->to - first->from;
    step next;
    return length > 2 && find_step_at(files, i + 1, &next) && next.to - next.from == length;
}

/* A number counts the shards if it begins at 0 or 1, or has risen by one. `counts` says so for each
 * offset in the path at which a number begins. */
static riffle_status note_gap(listing *files, riffle_error *err) {
    bool counts[PATH_MAX] = {0};
    for (size_t i = 0; i + 1 < files->files.count; i++) {
        const char *path = files->files.items[i].path;
        step next;
        if (!find_step_at(files, i, &next)) {
            memset(counts, 0, sizeof counts);
            continue;
        }
        const uint64_t missing = next.to - next.from - 1;
        if (missing == 0) {
            counts[next.offset] |= next.from < YEAR_MIN || path[next.offset] == '0';
        } else if (missing <= GAP_MAX &&
                   (counts[next.offset] || (next.from <= 1 && !has_long_steps(files, i, &next)))) {
            char absent[PATH_MAX];
            TRY(path_format(absent, err, "%.*s%0*llu%s", (int)next.offset, path, next.digits,
                            (unsigned long long)next.from + 1, path + next.offset + next.digits));
            return listing_note_unfinished(files, absent, UNFINISHED_GAP, err);
        }
    }
    return RIFFLE_OK;
}

/* Files that differ only in one number, which rises by one. Zeroed is none. */
typedef struct series {
    const char *ending; /* of each path, after the number */
    int digits;         /* in the first path */
    uint64_t first, last;
} series;

/* Where the number begins that `ending` follows in `path`, or NULL. */
static const char *number_before(const char *path, const char *ending) {
    if (!name_ends_with(path, ending))
        return NULL;
    const char *end = path + strlen(path) - strlen(ending), *start = end;
    while (start > path && isdigit((unsigned char)start[-1]))
        start--;
    return start < end ? start : NULL;
}

/* The series of files i and i + 1, if they make one. */
static series series_at(const listing *files, size_t i) {
    step next;
    if (!find_step_at(files, i, &next) || next.to != next.from + 1)
        return (series){0};
    const char *ending = files->files.items[i].path + next.offset + next.digits;
    const char *later = files->files.items[i + 1].path;
    return number_before(later, ending) == later + next.offset
               ? (series){ending, next.digits, next.from, next.to}
               : (series){0};
}

/* Finds a numbering that starts again without its first file: b/1 after a/0 and a/1. A number
 * that the series before did not have proves nothing, as one numbering may run through all. */
static riffle_status note_late_start(listing *files, riffle_error *err) {
    const listed_file *all = files->files.items;
    series before = {0};
    for (size_t i = 0; i + 1 < files->files.count; i++) {
        const series pair = series_at(files, i);
        if (before.ending && pair.ending && strcmp(before.ending, pair.ending) == 0) {
            before.last = pair.last;
            continue;
        }
        const char *path = all[i + 1].path;
        const char *number = before.ending ? number_before(path, before.ending) : NULL;
        const uint64_t first = number ? strtoull(number, NULL, 10) : 0;
        if (all[i].group == all[i + 1].group && before.first <= 1 && first > before.first &&
            first <= before.last) {
            char absent[PATH_MAX];
            TRY(path_format(absent, err, "%.*s%0*llu%s", (int)(number - path), path, before.digits,
                            (unsigned long long)before.first, before.ending));
            return listing_note_unfinished(files, absent, UNFINISHED_GAP, err);
        }
        before = pair;
    }
    return RIFFLE_OK;
}

static riffle_status end_at_gap(listing *files, riffle_error *err) {
    TRY(note_gap(files, err));
    TRY(note_late_start(files, err));
    const char *first = files->unfinished.path;
    size_t kept = 0;
    while (kept < files->files.count &&
           (!first || names_compare(files->files.items[kept].path, first) < 0))
        kept++;
    listing_truncate(files, kept);
    return RIFFLE_OK;
}

/* The caller frees the sorted keys. */
static uint64_t *keys_of(const listing *files) {
    uint64_t *keys = calloc(files->files.count + 1, sizeof *keys);
    for (size_t i = 0; keys && i < files->files.count; i++)
        keys[i] = name_of_file(files->files.items[i].path).key;
    if (keys)
        qsort(keys, files->files.count, sizeof *keys, by_rising_u64);
    return keys;
}

static bool has_partner(const listed_file *file, const uint64_t *keys, size_t count) {
    const uint64_t key = name_of_file(file->path).key;
    return bsearch(&key, keys, count, sizeof key, by_rising_u64) != NULL;
}

/* Files are paired by name if the first has a partner of its name, and otherwise in order. */
static riffle_status end_at_missing_partner(listing *files, listing *named, riffle_error *err) {
    TRY(end_at_gap(named, err));
    uint64_t *keys = keys_of(named);
    if (!keys)
        return FAIL_MEMORY(err);
    size_t kept = 0;
    while (kept < files->files.count &&
           has_partner(&files->files.items[kept], keys, named->files.count))
        kept++;
    free(keys);
    kept = min_u64(kept > 0 ? kept : files->files.count, named->files.count);
    if (kept < files->files.count && files->files.items[kept].group != 0) {
        TRY(listing_note_unfinished(files, files->files.items[kept].path, UNFINISHED_COMPANION,
                                    err));
        listing_truncate(files, kept);
    }
    return RIFFLE_OK;
}

static riffle_status drop_spare_partners(const listing *files, listing *named, riffle_error *err) {
    uint64_t *keys = keys_of(files);
    if (!keys)
        return FAIL_MEMORY(err);
    size_t partners = 0;
    for (size_t i = 0; i < named->files.count; i++)
        partners += has_partner(&named->files.items[i], keys, files->files.count);
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < named->files.count && partners >= files->files.count; i++)
        if (status == RIFFLE_OK && !has_partner(&named->files.items[i], keys, files->files.count))
            status = listing_drop(named, &named->files.items[i], NULL, err);
    free(keys);
    listing_compact(named);
    if (named->groups > 0)
        listing_truncate(named, files->files.count);
    return status;
}

riffle_status unfinished_end_listings(listing *files, listing named[PART_INDEX],
                                      riffle_error *err) {
    TRY(end_at_gap(files, err));
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        if (named[part].files.count > 0)
            TRY(end_at_missing_partner(files, &named[part], err));
    if (files->files.count == 0)
        return unfinished_refuse(&files->unfinished, err);
    for (file_part part = PART_MASK; part < PART_INDEX; part++)
        if (named[part].files.count > 0)
            TRY(drop_spare_partners(files, &named[part], err));
    return RIFFLE_OK;
}
