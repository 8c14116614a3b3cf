#include "ckpt/journal.h"

#include "base/arithmetic.h"
#include "base/files.h"
#include "ckpt/checksummed_json.h"
#include "ckpt/json_parts.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

journal_links journal_links_of(const json_t *line) {
    return (journal_links){json_id_at(line, "id"), json_id_at(line, "parent"),
                           json_id_at(line, "last_change")};
}

uint64_t journal_id_of(const json_t *event, uint64_t parent) {
    char *canonical = json_dumps(event, JSON_COMPACT | JSON_SORT_KEYS);
    const uint64_t id =
        canonical ? XXH3_64bits_withSeed(canonical, strlen(canonical), parent) | 1 : 0;
    free(canonical);
    return id;
}

bool journal_put_header(json_t *event, const journal_links *links, uint64_t generation) {
    return json_object_update_new(event, json_pack("{si so so so sI}", "version", JOURNAL_VERSION,
                                                   "id", json_of_id(links->id), "parent",
                                                   json_of_id(links->parent), "last_change",
                                                   json_of_id(links->last_change), "generation",
                                                   (json_int_t)generation)) == 0;
}

bool journal_put_stamp(json_t *line, const journal_stamp *stamp) {
    return !*stamp->time.text ||
           json_object_update_new(line, json_pack("{ss so sI}", "time", stamp->time.text,
                                                  "slurm_job", json_of_nonzero(stamp->slurm_job),
                                                  "ranks", (json_int_t)stamp->ranks)) == 0;
}

journal_stamp journal_stamp_of(const json_t *line) {
    journal_stamp stamp = {.slurm_job =
                               (uint64_t)json_integer_value(json_object_get(line, "slurm_job")),
                           .ranks = (uint64_t)json_integer_value(json_object_get(line, "ranks"))};
    const char *time = json_string_value(json_object_get(line, "time"));
    if (utc_seconds_since(time) >= 0)
        snprintf(stamp.time.text, sizeof stamp.time.text, "%s", time);
    return stamp;
}

/* A power cut can leave zeros in place of an append, and an editor can add a BOM. Both become
 * blanks, so that the rest reads as text and keeps its offsets. */
static void blank_out_noise(char *text, size_t bytes) {
    for (char *zero = text; (zero = memchr(zero, '\0', bytes - (size_t)(zero - text)));)
        *zero = ' ';
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        memset(text, ' ', 3);
}

riffle_status journal_read(const char *path, bool needed, uint64_t timeout, char **text,
                           riffle_error *err) {
    size_t bytes;
    TRY(file_read_with_timeout(path, JOURNAL_BYTES_MAX, needed ? 0 : READ_MAY_BE_ABSENT, timeout,
                               text, &bytes, err));
    if (!*text)
        return (*text = strdup("")) ? RIFFLE_OK : FAIL_MEMORY(err);
    blank_out_noise(*text, bytes);
    return RIFFLE_OK;
}

riffle_status journal_read_start(const char *path, size_t limit, uint64_t timeout, char **text,
                                 size_t *file_bytes, riffle_error *err) {
    free(*text);
    *text = NULL;
    TRY(file_read_with_timeout(path, limit, READ_START | READ_MAY_BE_ABSENT, timeout, text,
                               file_bytes, err));
    if (*text)
        blank_out_noise(*text, min_u64(limit, *file_bytes));
    return RIFFLE_OK;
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
    riffle_error damage = {0};
    for (size_t at = 0, number = 1, length; text[at];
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

static int by_id_and_offset(const void *a, const void *b) {
    const int order = by_id(a, b);
    return order ? order
                 : compare_u64(((const known_line *)a)->bytes.first,
                               ((const known_line *)b)->bytes.first);
}

/* Lines of one id mean the same. The last is taken, since it may be a summary, from which a stream
 * can start. */
static const known_line *find(const known_lines *known, uint64_t id) {
    const known_line key = {.links.id = id};
    const known_line *found = bsearch(&key, known->items, known->count, sizeof key, by_id);
    while (found && found + 1 < known->items + known->count && found[1].links.id == id)
        found++;
    return found;
}

static riffle_status follow_links(known_lines *known, uint64_t head, line_list *lines,
                                  riffle_error *err) {
    if (known->count == 0)
        return RIFFLE_OK;
    head = head ? head : known->items[known->count - 1].links.id;
    qsort(known->items, known->count, sizeof *known->items, by_id_and_offset);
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

riffle_status journal_find_later_start(const char *path, uint64_t generation, uint64_t *position,
                                       riffle_error *err) {
    char *text;
    size_t bytes;
    TRY(file_read_whole(path, JOURNAL_BYTES_MAX, &text, &bytes, err));
    blank_out_noise(text, bytes);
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
    free(text);
    return status;
}
