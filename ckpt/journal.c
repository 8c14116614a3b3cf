#include "ckpt/journal.h"

#include "base/arithmetic.h"
#include "ckpt/checksummed_json.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

json_t *journal_id_to_json(uint64_t id) {
    return id ? json_sprintf("%016" PRIx64, id) : json_null();
}

uint64_t journal_id_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

journal_links journal_links_of(const json_t *line) {
    return (journal_links){journal_id_at(line, "id"), journal_id_at(line, "parent"),
                           journal_id_at(line, "last_change")};
}

json_t *journal_line(const json_t *event, uint64_t parent, uint64_t last_change) {
    char *canonical = json_dumps(event, JSON_COMPACT | JSON_SORT_KEYS);
    if (!canonical)
        return NULL;
    const uint64_t id = XXH3_64bits_withSeed(canonical, strlen(canonical), parent) | 1;
    free(canonical);
    json_t *line = json_copy((json_t *)event);
    if (json_object_update_new(line, json_pack("{si so so so}", "version", JOURNAL_VERSION, "id",
                                               journal_id_to_json(id), "parent",
                                               journal_id_to_json(parent), "last_change",
                                               journal_id_to_json(last_change))) == 0)
        return line;
    json_decref(line);
    return NULL;
}

typedef struct known_line {
    journal_links links;
    span bytes;
} known_line;

typedef ARRAY_OF(known_line) known_lines;

static riffle_status add_line(const char *text, span bytes, known_lines *known, riffle_error *err) {
    json_t *line;
    TRY(checksummed_json_decode(text + bytes.first, bytes.count, &line, err));
    const json_int_t version = json_integer_value(json_object_get(line, "version"));
    const known_line found = {journal_links_of(line), bytes};
    json_decref(line);
    if (version > JOURNAL_VERSION)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it has format version %lld, and this Riffle reads up to %d; upgrade", version,
                    JOURNAL_VERSION);
    if (found.links.id == 0)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT, "it is not a line of a Riffle journal");
    return ARRAY_PUSH(known, found, err);
}

/* A kill can leave part of a last line, with no line break. Damage further up shows as a missing
 * parent. But damage to a whole last line would silently hide a change. */
static riffle_status read_lines(const char *text, bool needs_last, known_lines *known,
                                riffle_error *err) {
    static const char mark[] = "\xef\xbb\xbf"; /* an editor's BOM */
    size_t at = strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
    riffle_error damage = {0};
    for (size_t number = 1, length; text[at];
         at += length + (text[at + length] != '\0'), number++) {
        length = strcspn(text + at, "\n");
        if (strspn(text + at, " \t\r") >= length)
            continue;
        const riffle_status status = add_line(text, (span){at, length}, known, err);
        if (status == RIFFLE_OK) {
            damage.status = RIFFLE_OK;
            continue;
        }
        error_prepend(err, "line %zu: ", number);
        if (status != RIFFLE_ERR_CHECKPOINT)
            return status;
        if (text[at + length] == '\n')
            damage = *err;
    }
    if (!needs_last || damage.status == RIFFLE_OK)
        return RIFFLE_OK;
    return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                "%s; put back an intact copy, or remove that line to do without its change",
                damage.message);
}

static int by_id(const void *a, const void *b) {
    return compare_u64(((const known_line *)a)->links.id, ((const known_line *)b)->links.id);
}

static const known_line *find(const known_lines *known, uint64_t id) {
    const known_line key = {.links.id = id};
    return bsearch(&key, known->items, known->count, sizeof key, by_id);
}

static riffle_status follow_links(known_lines *known, uint64_t head, line_list *lines,
                                  riffle_error *err) {
    if (known->count == 0)
        return RIFFLE_OK;
    head = head ? head : known->items[known->count - 1].links.id;
    qsort(known->items, known->count, sizeof *known->items, by_id);
    for (const known_line *at = find(known, head); at && lines->count < known->count;) {
        TRY(ARRAY_PUSH(lines, at->bytes, err));
        /* What lies between a line and its last change are resumes that changed nothing. */
        const known_line *parent = find(known, at->links.parent);
        at = parent ? parent : find(known, at->links.last_change);
    }
    for (size_t i = 0; i < lines->count / 2; i++) {
        const span newer = lines->items[i];
        lines->items[i] = lines->items[lines->count - 1 - i];
        lines->items[lines->count - 1 - i] = newer;
    }
    return RIFFLE_OK;
}

riffle_status journal_history(const char *text, uint64_t head, line_list *lines,
                              riffle_error *err) {
    known_lines known = {0};
    riffle_status status = read_lines(text, head == 0, &known, err);
    if (status == RIFFLE_OK)
        status = follow_links(&known, head, lines, err);
    free(known.items);
    return status;
}

riffle_status journal_find_later_start(const char *text, uint64_t generation, uint64_t *position,
                                       riffle_error *err) {
    line_list lines = {0};
    riffle_status status = journal_history(text, 0, &lines, err);
    for (size_t i = 0; i < lines.count && status == RIFFLE_OK; i++) {
        json_t *line;
        status =
            checksummed_json_decode(text + lines.items[i].first, lines.items[i].count, &line, err);
        if ((uint64_t)json_integer_value(json_object_get(line, "generation")) > generation)
            *position =
                min_u64(*position, (uint64_t)json_integer_value(json_object_get(line, "position")));
        json_decref(line);
    }
    free(lines.items);
    return status;
}

void journal_blank_zeros(char *text, size_t bytes) {
    for (char *zero = text; (zero = memchr(zero, '\0', bytes - (size_t)(zero - text)));)
        *zero = ' ';
}
