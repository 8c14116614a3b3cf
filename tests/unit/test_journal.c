/* Which lines of a journal count, and that stored states and lines survive decoding and encoding.
 */
#include "base/files.h"
#include "ckpt/checksummed_json.h"
#include "ckpt/record.h"
#include "runtime/history/state_json.h"
#include "tests/support/workspace.h"

#include <glob.h>
#include <stdio.h>

/* Writes a line for each word of `script`. Three hexadecimal digits are the id, parent and last
 * change of an intact line; `damaged` is a whole line that is not, and `torn` half a line. */
static char *journal_of(const char *script) {
    char *text, word[16];
    size_t bytes;
    FILE *to = open_memstream(&text, &bytes);
    for (int used, number = 0; sscanf(script, "%15s%n", word, &used) == 1; script += used) {
        const uint64_t digits = strtoul(word, NULL, 16);
        json_t *event = json_pack("{si}", "number", number++);
        char *line;
        cr_assert(journal_put_header(
            event, &(journal_links){digits >> 8, digits >> 4 & 15, digits & 15}, 1));
        MUST(checksummed_json_encode(event, 0, &line, &problem));
        fputs(strcmp(word, "damaged") == 0 ? "{\"id\": 1\n"
              : strcmp(word, "torn") == 0  ? "{\"id"
                                           : line,
              to);
        free(line);
        json_decref(event);
    }
    fclose(to);
    return text;
}

Test(journal, the_history_is_the_path_to_the_last_line) {
    static const struct {
        const char *script;
        uint64_t head;
        const char *expected; /* the lines' numbers, from 0; NULL for an error */
    } cases[] = {{"", 0, ""},
                 {"100 211 322", 0, "012"},
                 {"100 211 322", 2, "01"},
                 {"100 211 322", 9, ""},
                 {"100 211 322 411 544", 0, "034"}, /* a rollback to the first line */
                 {"100 211 100 211 322", 0, "234"}, /* lines that were written twice */
                 {"100 211 211 322", 0, "023"},     /* a summary, with the id of its change */
                 {"211 322", 0, "01"},              /* a journal that begins at a summary */
                 {"100 damaged 322 433", 0, "23"},  /* a lost change */
                 {"100 211 damaged 432", 0, "013"}, /* a lost resume that changed nothing */
                 {"100 211 torn", 0, "01"},
                 {"100 211 damaged", 0, NULL},
                 {"100 211 damaged", 2, "01"},
                 {"122 211", 0, "01"}}; /* a circle ends too */
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        char *text = journal_of(cases[i].script), found[16] = "";
        line_list lines = {0};
        const riffle_status status = journal_history(text, cases[i].head, &lines, &problem);
        cr_assert_eq(status, cases[i].expected ? RIFFLE_OK : RIFFLE_ERR_CHECKPOINT, "case %zu", i);
        for (size_t j = 0; j < lines.count; j++)
            found[j] = text[lines.items[j].first + strlen("{\"number\": ")];
        cr_assert_str_eq(found, cases[i].expected ? cases[i].expected : "", "case %zu: %s", i,
                         found);
        free(lines.items);
        free(text);
    }
}

/* The first release wrote no `files`. */
static void assert_same_but_for_files(json_t *stored, json_t *again, const char *path) {
    if (!json_object_get(stored, "files"))
        json_object_del(again, "files");
    cr_assert(json_equal(stored, again), "%s becomes %s", path, json_dumps(again, 0));
    json_decref(stored);
    json_decref(again);
}

static void check_checkpoint(const char *path, const char *text) {
    record saved;
    run_state state = {0};
    MUST(record_decode(text, strlen(text), &saved, &problem));
    MUST(state_decode(saved.state, &state, &problem));
    assert_same_but_for_files(saved.state, state_encode(&state), path);
    state_clear(&state);
}

static void check_line(const char *path, const char *line) {
    event decoded = {0};
    json_t *stored, *again;
    char *encoded;
    MUST(checksummed_json_decode(line, strlen(line), &stored, &problem));
    MUST(event_decode(line, strlen(line), &decoded, &problem));
    decoded.links.id = 0;
    MUST(event_assign_id(&decoded, &problem));
    MUST(event_encode(&decoded, (uint64_t)json_integer_value(json_object_get(stored, "generation")),
                      json_object_get(stored, "settings"), &encoded, &problem));
    MUST(checksummed_json_decode(encoded, strlen(encoded), &again, &problem));
    assert_same_but_for_files(stored, again, path);
    free(encoded);
    event_clear(&decoded);
}

Test(journal, every_stored_state_and_line_encodes_to_what_it_was) {
    glob_t found;
    cr_assert_eq(
        glob(FIXTURES "/*/{,*/}{journal.jsonl,step-*/rank-0.json}", GLOB_BRACE, NULL, &found), 0);
    cr_assert_geq(found.gl_pathc, 14);
    for (char **path = found.gl_pathv; *path; path++) {
        char *text, *rest;
        size_t bytes;
        MUST(file_read_whole(*path, MIB, &text, &bytes, &problem));
        if (!strstr(*path, ".jsonl"))
            check_checkpoint(*path, text);
        else
            for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
                check_line(*path, line);
        free(text);
    }
    globfree(&found);
}
