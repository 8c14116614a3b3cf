#include "io/names.h"

#include "base/arithmetic.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <xxhash.h>

#define DIGITS "0123456789"

/* Not strverscmp, which takes a leading zero for a decimal point. */
int names_compare(const char *a, const char *b) {
    /* Paths share a long beginning. It is skipped, up to the start of a number that it ends in. */
    size_t shared = 0;
    while (a[shared] && a[shared] == b[shared])
        shared++;
    while (shared > 0 && a[shared - 1] >= '0' && a[shared - 1] <= '9')
        shared--;
    const char *x = a + shared, *y = b + shared;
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
    return *x != *y ? strcmp(x, y) : strcmp(a, b);
}

/* A run of letters or of digits, in lower case. A capital after a small letter begins another. */
typedef struct word {
    char text[NAME_MAX + 1];
    const char *rest, *end;
} word;

static bool is_letter(char c) {
    return isalpha((unsigned char)c) || (unsigned char)c >= 0x80;
}

static bool next_word(word *self) {
    const char *c = self->rest;
    while (c < self->end && !is_letter(*c) && !isdigit((unsigned char)*c))
        c++;
    size_t length = 0;
    for (const bool of_letters = c < self->end && is_letter(*c);
         c < self->end && length < NAME_MAX &&
         (of_letters ? is_letter(*c) : isdigit((unsigned char)*c));
         c++) {
        if (length > 0 && isupper((unsigned char)*c) && islower((unsigned char)c[-1]))
            break;
        self->text[length++] = (char)tolower((unsigned char)*c);
    }
    self->text[length] = '\0';
    self->rest = c;
    return length > 0;
}

typedef enum word_kind {
    WORD_MASK,
    WORD_LABEL,
    WORD_TARGET,
    WORD_LOSS,
    WORD_ANSWER,
    WORD_ATTENTION,
    WORD_POSITION,
    WORD_INDEX,
    WORD_SIZE,    /* an index word, unless a number follows it, as in seq_len_2048 */
    WORD_OWNER,   /* an index word if "ids" follows it, as in token_type_ids */
    WORD_NEUTRAL, /* a word such as "tokens", which a companion's name replaces */
    WORD_OTHER
} word_kind;

static word_kind kind_of(const char *text) {
    static const char *const words[] = {
        [WORD_MASK] = " mask masks lossmask labelmask ",
        [WORD_LABEL] = " label labels ",
        [WORD_TARGET] = " target targets ",
        [WORD_LOSS] = " loss ",
        [WORD_ANSWER] = " completion assistant response ",
        [WORD_ATTENTION] = " attention attn ",
        [WORD_POSITION] = " position positions ",
        [WORD_INDEX] = (" idx index indices offsets lens lengths sizes seqlens starts ends bounds "
                        "boundaries "),
        [WORD_SIZE] = " len length offset ",
        [WORD_OWNER] = " type segment doc document pos ",
        [WORD_NEUTRAL] = (" token tokens tokenized id ids input inputs text data docs documents "
                          "seq sequence cu weights ")};
    char spaced[NAME_MAX + 3];
    snprintf(spaced, sizeof spaced, " %s ", text);
    word_kind kind = 0;
    while (kind < WORD_OTHER && !strstr(words[kind], spaced))
        kind++;
    return kind;
}

/* The meaning of some words depends on the next one. */
static word_kind kind_in_context(const word *self) {
    const word_kind kind = is_letter(*self->text) ? kind_of(self->text) : WORD_OTHER;
    if (kind != WORD_SIZE && kind != WORD_OWNER)
        return kind;
    word next = {.rest = self->rest, .end = self->end};
    next_word(&next);
    if (kind == WORD_SIZE)
        return isdigit((unsigned char)*next.text) ? WORD_OTHER : WORD_INDEX;
    if (strcmp(next.text, "ids") == 0)
        return strcmp(self->text, "pos") == 0 ? WORD_POSITION : WORD_INDEX;
    return strncmp(self->text, "doc", 3) == 0 ? WORD_NEUTRAL : WORD_OTHER;
}

/* A key is the sum of its words' hashes, so subtracting shows whether two differ by one word. Only
 * numbers are hashed with their position. */
static name_meaning meaning_of(const char *name, const char *end) {
    name_meaning found = {0};
    bool has[WORD_OTHER + 1] = {0}, ends_in_index = false;
    uint64_t numbers = 0, words = 0, answer_key = 0;
    for (word each = {.rest = name, .end = end}; next_word(&each);) {
        const bool is_number = !is_letter(*each.text);
        const word_kind kind = kind_in_context(&each);
        const uint64_t hash =
            XXH3_64bits_withSeed(each.text, strlen(each.text), is_number ? ++numbers : 0);
        has[kind] = true;
        ends_in_index = kind == WORD_INDEX || (ends_in_index && kind == WORD_NEUTRAL);
        found.key += kind == WORD_OTHER ? hash : 0;
        answer_key += kind == WORD_ANSWER ? hash : 0;
        found.letters_hash += is_number ? 0 : hash;
        if (kind == WORD_OTHER && !is_number && words < LENGTH_OF(found.words))
            found.words[words++] = hash;
    }
    const bool has_label = has[WORD_LABEL] || has[WORD_TARGET];
    found.part = ends_in_index        ? PART_INDEX
                 : has[WORD_MASK]     ? (has[WORD_ATTENTION] ? PART_PADDING : PART_MASK)
                 : has_label          ? PART_LABELS
                 : has[WORD_POSITION] ? PART_POSITIONS
                 : has[WORD_INDEX]    ? PART_INDEX
                 : has[WORD_LOSS]     ? PART_MASK
                                      : PART_TOKENS;
    const bool says_which_mask = has[WORD_LABEL] || has[WORD_LOSS] || has[WORD_ANSWER];
    found.is_certain = found.part == PART_MASK     ? has[WORD_MASK] && says_which_mask
                       : found.part == PART_LABELS ? has[WORD_LABEL]
                       : found.part == PART_INDEX  ? ends_in_index
                                                   : true;
    if (found.part == PART_TOKENS)
        found.key += answer_key;
    return found;
}

bool names_nearly_pair(const name_meaning *a, const name_meaning *b) {
    for (size_t i = 0; i < LENGTH_OF(a->words) && a->key != 0 && b->key != 0; i++)
        if ((a->words[i] && a->key - a->words[i] == b->key) ||
            (b->words[i] && b->key - b->words[i] == a->key))
            return true;
    return false;
}

/* The extension begins at the last dot, unless a shard's number follows that. If there is none,
 * this returns the name's end. */
static const char *extension_of(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && !isdigit((unsigned char)dot[1]) ? dot : name + strlen(name);
}

name_meaning name_of_file(const char *path) {
    return meaning_of(basename(path), extension_of(path));
}

name_meaning name_of_dataset(const char *path) {
    return name_of_whole(basename(path));
}

name_meaning name_of_whole(const char *path) {
    return meaning_of(path, path + strlen(path));
}

name_meaning name_of_folder_of(const char *path) {
    const char *end = basename(path) - (basename(path) > path), *start = end;
    while (start > path && start[-1] != '/')
        start--;
    return meaning_of(start, end);
}

bool names_share_folder(const char *a, const char *b) {
    const size_t length = (size_t)(basename(a) - a);
    return length == (size_t)(basename(b) - b) && strncmp(a, b, length) == 0;
}

bool name_has_word(const char *path, const char *wanted) {
    for (word each = {.rest = basename(path), .end = extension_of(path)}; next_word(&each);)
        if (strcmp(each.text, wanted) == 0)
            return true;
    return false;
}

bool name_ends_with(const char *name, const char *ending) {
    const size_t length = strlen(name), wanted = strlen(ending);
    return length >= wanted && strcmp(name + length - wanted, ending) == 0;
}

bool name_is_hdf5(const char *path) {
    const char *extension = extension_of(path);
    return strcasecmp(extension, ".h5") == 0 || strcasecmp(extension, ".hdf5") == 0 ||
           strcasecmp(extension, ".hdf") == 0;
}

bool names_end_alike(const char *a, const char *b) {
    if (name_is_hdf5(a) || name_is_hdf5(b))
        return name_is_hdf5(a) && name_is_hdf5(b);
    for (a = extension_of(a), b = extension_of(b);; a++, b++) {
        a += strspn(a, DIGITS);
        b += strspn(b, DIGITS);
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return *a == *b;
    }
}

/* Any other file in a folder counts as data, so that an odd name gets an error and is not silently
 * skipped. */
bool name_is_note(const char *path) {
    static const char *const patterns[] = {
        "*.json", "*.jsonl",    "*.yaml",   "*.yml",    "*.toml",   "*.md",         "*.txt",
        "*.csv",  "*.tsv",      "*.log",    "*.csv.gz", "*.dsc",    "*.index",      "*.metadata",
        "*.md5",  "*.sha256",   "*.pkl",    "*.py",     "*.sh",     "*.sbatch",     "*.lock",
        "readme", "licen[cs]e", "sha*sums", "md5sums",  "_success", "*.locktest.*", "slurm-*.out"};
    for (size_t i = 0; i < LENGTH_OF(patterns); i++)
        if (fnmatch(patterns[i], basename(path), FNM_CASEFOLD) == 0)
            return true;
    return false;
}

#define ALNUM "[[:alnum:]]"
#define ALNUM_6 ALNUM ALNUM ALNUM ALNUM ALNUM ALNUM
#define HEX_4 "[[:xdigit:]][[:xdigit:]][[:xdigit:]][[:xdigit:]]"

bool name_find_finished(const char *path, char out[PATH_MAX]) {
    static const struct {
        const char *pattern;
        int before, after;               /* the characters that the tool has added */
    } forms[] = {{".?*." ALNUM_6, 1, 7}, /* rsync */
                 {"?*." ALNUM_6 ALNUM ALNUM ".partial", 0, 17}, /* rclone */
                 {"?*." HEX_4 HEX_4, 0, 9},                     /* aws s3 */
                 {"?*_.g[sz]tmp", 0, 7},                        /* gsutil and gcloud */
                 {"?*._COPYING_", 0, 10},                       /* Hadoop */
                 {"?*.incomplete", 0, 11},
                 {"?*.filepart", 0, 9},
                 {"?*.partial", 0, 8},
                 {"?*.part", 0, 5},
                 {"?*.temp", 0, 5},
                 {"?*.tmp", 0, 4}};
    const char *name = basename(path);
    for (size_t i = 0; i < LENGTH_OF(forms); i++)
        if (fnmatch(forms[i].pattern, name, 0) == 0)
            return snprintf(out, PATH_MAX, "%.*s%.*s", (int)(name - path), path,
                            (int)strlen(name) - forms[i].before - forms[i].after,
                            name + forms[i].before) < PATH_MAX;
    return false;
}

bool name_find_owner(const char *path, char out[PATH_MAX]) {
    static const char *const endings[][2] = {{".idx", ".bin"},
                                             {".IDX", ".BIN"},
                                             {".ds.index", ".ds"},
                                             {".ds.metadata", ".ds"},
                                             {".ds.loss", ".ds"}};
    for (size_t i = 0; i < LENGTH_OF(endings); i++) {
        const int stem = (int)strlen(path) - (int)strlen(endings[i][0]);
        if (stem > 0 && name_ends_with(path, endings[i][0]))
            return snprintf(out, PATH_MAX, "%.*s%s", stem, path, endings[i][1]) < PATH_MAX;
    }
    return false;
}
