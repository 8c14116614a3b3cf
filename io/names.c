#include "io/names.h"

#include "base/arithmetic.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <xxhash.h>

#define DIGITS "0123456789"

/* Not strverscmp, which takes a leading zero for a decimal point. */
int names_compare(const char *a, const char *b) {
    const char *x = a, *y = b;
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
    WORD_LOSS,
    WORD_ATTENTION,
    WORD_POSITION,
    WORD_INDEX,
    WORD_TYPE,
    WORD_NEUTRAL, /* that a token file has where its companions have the others */
    WORD_OTHER
} word_kind;

static word_kind kind_of(const char *text) {
    static const char *const words[] = {
        [WORD_MASK] = " mask masks lossmask labelmask ",
        [WORD_LABEL] = " label labels target targets ",
        [WORD_LOSS] = " loss completion assistant ",
        [WORD_ATTENTION] = " attention attn ",
        [WORD_POSITION] = " position positions ",
        [WORD_INDEX] = " idx index indices offset offsets len lens length lengths sizes seqlens "
                       "bounds boundaries ",
        [WORD_TYPE] = " segment type ",
        [WORD_NEUTRAL] = " token tokens id ids input inputs text data doc docs document documents "
                         "seq sequence cu "};
    char spaced[NAME_MAX + 3];
    snprintf(spaced, sizeof spaced, " %s ", text);
    word_kind kind = 0;
    while (kind < WORD_OTHER && !strstr(words[kind], spaced))
        kind++;
    return kind;
}

static name_meaning meaning_of(const char *name, const char *end) {
    name_meaning found = {0};
    bool has[WORD_OTHER + 1] = {0};
    word_kind last = WORD_OTHER;
    for (word each = {.rest = name, .end = end}; next_word(&each);) {
        const size_t length = strlen(each.text);
        const bool is_number = !is_letter(*each.text);
        last = is_number ? WORD_OTHER : kind_of(each.text);
        has[last] = true;
        if (last == WORD_OTHER || last == WORD_TYPE)
            found.key = XXH3_64bits_withSeed(each.text, length, found.key);
        if (!is_number)
            found.family = XXH3_64bits_withSeed(each.text, length, found.family);
    }
    found.part = last == WORD_INDEX   ? PART_INDEX
                 : has[WORD_MASK]     ? (has[WORD_ATTENTION] ? PART_PADDING : PART_MASK)
                 : has[WORD_LABEL]    ? PART_LABELS
                 : has[WORD_POSITION] ? PART_POSITIONS
                 : has[WORD_INDEX]    ? PART_INDEX
                                      : PART_TOKENS;
    found.is_certain = found.part == PART_MASK    ? has[WORD_LABEL] || has[WORD_LOSS]
                       : found.part == PART_INDEX ? last == WORD_INDEX
                                                  : true;
    found.is_of_types = has[WORD_TYPE];
    return found;
}

/* From the last dot, unless a shard's number follows it; or else the name's end. */
static const char *extension_of(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && !isdigit((unsigned char)dot[1]) ? dot : name + strlen(name);
}

name_meaning name_of_file(const char *path) {
    return meaning_of(basename(path), extension_of(path));
}

name_meaning name_of_dataset(const char *path) {
    return meaning_of(basename(path), path + strlen(path));
}

bool name_has_word(const char *path, const char *wanted) {
    for (word each = {.rest = basename(path), .end = extension_of(path)}; next_word(&each);)
        if (strcmp(each.text, wanted) == 0)
            return true;
    return false;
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

/* Anything else in a folder counts as data, so that an odd name gets an error, not silence. */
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

bool name_find_owner(const char *path, char out[PATH_MAX]) {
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
