/* Checkpoints and journals. Each input gets a valid checksum, so that it reaches the parser. */
#include "base/arithmetic.h"
#include "ckpt/checksummed_json.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static json_t *replacement(const json_t *old, unsigned *seed) {
    static const char *const odd[] = {"null", "true", "[]", "{}", "\"\"", "\"0\"", "0.5", "-1"};
    const unsigned draw = (unsigned)rand_r(seed) / 8;
    if (!json_is_integer(old) || rand_r(seed) % 8 == 0)
        return json_loads(odd[draw % LENGTH_OF(odd)], JSON_DECODE_ANY, NULL);
    const uint64_t near[] = {0, 1, (uint64_t)json_integer_value(old), UINT64_C(1) << draw % 64,
                             UINT64_C(1) << 62};
    return json_integer((json_int_t)(near[rand_r(seed) % LENGTH_OF(near)] + rand_r(seed) % 3 - 1));
}

/* Replaces or removes the value at which *countdown reaches 0, and counts down for all. */
static void visit(json_t *parent, long *countdown, unsigned *seed) {
    const char *key;
    size_t index;
    void *next;
    json_t *child;
    json_object_foreach_safe(parent, next, key, child) {
        if (--*countdown != 0)
            visit(child, countdown, seed);
        else if (rand_r(seed) % 6 == 0)
            json_object_del(parent, key);
        else
            json_object_set_new(parent, key, replacement(child, seed));
    }
    json_array_foreach(parent, index, child) {
        if (--*countdown != 0)
            visit(child, countdown, seed);
        else
            json_array_remove(parent, index);
    }
}

size_t mutate_json(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
    json_t *all = json_loadb((const char *)data, bytes, 0, NULL);
    long countdown = 0;
    visit(all, &countdown, &seed);
    if (countdown < 0) {
        countdown = 1 + rand_r(&seed) % -countdown;
        visit(all, &countdown, &seed);
    }
    const bool fits = json_dumpb(all, NULL, 0, JSON_COMPACT) <= room;
    const size_t made = fits ? json_dumpb(all, (char *)data, room, JSON_COMPACT) : 0;
    json_decref(all);
    return made;
}

/* NULL if it is no object. */
static char *reseal(json_t *document) {
    char *text = NULL;
    json_object_del(document, "checksum");
    return json_is_object(document) &&
                   succeeds(checksummed_json_encode(document, 0, &text, &problem))
               ? text
               : NULL;
}

static void use(riffle_loader *loader) {
    void *state;
    size_t bytes;
    take_batches(loader);
    if (succeeds(riffle_state_get(loader, &state, &bytes, &problem))) {
        succeeds(riffle_state_set(loader, state, bytes, &problem));
        riffle_state_free(state);
    }
}

/* A status file holds a state too, which is followed without any settings to check it against. */
static void look_at_news(const json_t *checkpoint) {
    json_t *news = json_pack("{ss si sO*}", "format", "riffle-status", "version", 1, "checkpoint",
                             json_object_get(checkpoint, "state"));
    char *text = reseal(news), *report;
    mkdir("news", 0777);
    put_file("news/status.json", (const uint8_t *)text, strlen(text));
    if (succeeds(riffle_folder_status("news", &report, &problem)))
        riffle_state_free(report);
    free(text);
    json_decref(news);
}

void fuzz_checkpoint(const uint8_t *data, size_t bytes) {
    json_t *document = json_loadb((const char *)data, bytes, 0, NULL);
    char *text = reseal(document);
    riffle_loader *loader = open_job("job.json");
    if (succeeds(text ? riffle_state_set(loader, text, strlen(text), &problem)
                      : riffle_state_set(loader, data, bytes, &problem)))
        use(loader);
    riffle_close(loader);
    look_at_news(document);
    free(text);
    json_decref(document);
}

/* A replay opens the files that a journal names, and these must be the fuzzer's own. */
static void confine_paths(json_t *line) {
    size_t index;
    json_t *source, *sources = json_object_get(json_object_get(line, "settings"), "sources");
    json_array_foreach(sources, index, source)
        json_object_set_new(source, "path", json_sprintf("%s/a.npy", getenv("FUZZ_FOLDER")));
}

/* The input is an array of the journal's lines, or else the file itself. */
void fuzz_journal(const uint8_t *data, size_t bytes) {
    json_t *lines = json_loadb((const char *)data, bytes, 0, NULL), *line;
    put_file("journal.jsonl", data, json_is_array(lines) ? 0 : bytes);
    FILE *file = fopen("journal.jsonl", "ae");
    size_t index;
    json_array_foreach(lines, index, line) {
        confine_paths(line);
        char *text = reseal(line);
        fputs(text ? text : "\n", file);
        free(text);
    }
    fclose(file);
    json_decref(lines);
    riffle_loader *loader = open_job("replay.json");
    if (loader)
        use(loader);
    riffle_close(loader);
}
