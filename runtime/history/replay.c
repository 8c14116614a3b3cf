#include "runtime/history/replay.h"

#include "base/watchdog.h"
#include "ckpt/checksummed_json.h"
#include "runtime/catalog/file_order.h"
#include "runtime/catalog/open.h"
#include "runtime/catalog/source_identity.h"
#include "runtime/history/state.h"

#include <stdlib.h>
#include <string.h>

void chain_clear(chain *self) {
    free(self->text);
    free(self->lines.items);
    *self = (chain){0};
}

riffle_status chain_read_text(chain *self, const char *path, bool needed, uint64_t timeout,
                              riffle_error *err) {
    size_t bytes;
    TRY(watchdog_read_file(path, JOURNAL_BYTES_MAX, needed ? 0 : READ_MAY_BE_ABSENT, timeout,
                           &self->text, &bytes, err));
    if (!self->text)
        return (self->text = strdup("")) ? RIFFLE_OK : FAIL_MEMORY(err);
    journal_blank_zeros(self->text, bytes);
    return RIFFLE_OK;
}

riffle_status chain_trace(chain *self, const char *path, uint64_t head, riffle_error *err) {
    const riffle_status status = journal_history(self->text, head, &self->lines, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    return status;
}

riffle_status chain_line(const chain *self, size_t number, json_t **line, riffle_error *err) {
    const span bytes = self->lines.items[number];
    return checksummed_json_decode(self->text + bytes.first, bytes.count, line, err);
}

riffle_status chain_parse_segment(const catalog *catalog, const json_t *line, entry **segment,
                                  entry **origin, riffle_error *err) {
    TRY(entry_parse(catalog, line, NULL, segment, err));
    if ((*segment)->change.at_last_change.position == (*segment)->change.position)
        return RIFFLE_OK;
    return entry_parse_origin(catalog, line, origin, err);
}

/* A replay must not read shards that have changed places, any more than a resume. */
static riffle_status check_files(const catalog *catalog, const json_t *line, riffle_error *err) {
    json_t *files = json_object_get(line, "files"), *saved;
    const char *name;
    json_object_foreach(files, name, saved) {
        uint32_t source;
        TRY(state_match_source(catalog, json_object_get(line, "state"), name, &source, err));
        if (source < catalog->spec.source_count &&
            file_order_check(catalog, source, files, err) != RIFFLE_OK) {
            error_prepend(err, "source `%s`: ", name);
            return err->status;
        }
    }
    return RIFFLE_OK;
}

static void append(history *owner, entry *next, entry **first, entry **last) {
    if (!next)
        return;
    owner->owned.items[owner->owned.count++] = next;
    if (*last)
        (*last)->change.next = &next->change;
    else
        *first = next;
    *last = next;
}

riffle_status chain_parse(const chain *self, history *owner, entry **first, entry **last,
                          riffle_error *err) {
    *first = *last = NULL;
    TRY(ARRAY_RESERVE(&owner->owned, owner->owned.count + self->lines.count + 1, err));
    riffle_status status = RIFFLE_OK;
    for (size_t i = 0; i < self->lines.count && status == RIFFLE_OK; i++) {
        json_t *line;
        entry *next = NULL, *origin = NULL;
        TRY(chain_line(self, i, &line, err));
        if (*last)
            status = entry_parse(owner->catalog, line, *last, &next, err);
        else if (json_object_get(line, "state"))
            status = chain_parse_segment(owner->catalog, line, &next, &origin, err);
        if (status == RIFFLE_OK && owner->catalog->job.replay)
            status = check_files(owner->catalog, line, err);
        json_decref(line);
        append(owner, origin, first, last);
        append(owner, next, first, last);
    }
    return status;
}

typedef struct search {
    const catalog *catalog;
    json_t *seen;   /* by name and identity */
    json_t *wanted; /* an array of {name, identity, settings} */
} search;

/* The line's settings, with only the source `name`. */
static json_t *settings_of(const json_t *line, const char *name, const char *labelling) {
    json_t *all = json_object_get(line, "settings"), *source;
    size_t index;
    json_array_foreach(json_object_get(all, "sources"), index, source) {
        const char *own_name = json_string_value(json_object_get(source, "name"));
        if (!own_name || strcmp(own_name, name) != 0)
            continue;
        json_t *one = json_copy(all);
        if (identity_upgrade_settings(source, labelling) &&
            json_object_set_new(one, "mix_tokenizers", json_true()) == 0 &&
            json_object_set_new(one, "sources", json_pack("[O]", source)) == 0)
            return one;
        json_decref(one);
        return NULL;
    }
    return json_object();
}

static riffle_status consider(search *self, const json_t *line, const char *name,
                              riffle_error *err) {
    const json_t *state = json_object_get(line, "state");
    uint32_t s;
    TRY(state_match_source(self->catalog, state, name, &s, err));
    if (s < self->catalog->spec.source_count)
        return RIFFLE_OK;
    char *identity = state_identity(state, name);
    const char *labelling = json_string_value(
        json_object_get(json_object_get(json_object_get(state, "sources"), name), "labelling"));
    json_t *key =
        identity ? json_sprintf("%s%s:%s", identity, labelling ? labelling : "", name) : NULL;
    /* The newest line comes first, and knows best where the files are. */
    const bool is_noted =
        key &&
        (json_object_get(self->seen, json_string_value(key)) ||
         (json_object_set_new(self->seen, json_string_value(key), json_true()) == 0 &&
          json_array_append_new(self->wanted,
                                json_pack("{ss ss so}", "name", name, "identity", identity,
                                          "settings", settings_of(line, name, labelling))) == 0));
    json_decref(key);
    free(identity);
    return is_noted ? RIFFLE_OK : FAIL_MEMORY(err);
}

static riffle_status list_wanted(search *self, const chain *lines, riffle_error *err) {
    riffle_status status = RIFFLE_OK;
    for (size_t i = lines->lines.count; i > 0 && status == RIFFLE_OK; i--) {
        json_t *line, *saved;
        const char *name;
        TRY(chain_line(lines, i - 1, &line, err));
        json_object_foreach(json_object_get(json_object_get(line, "state"), "sources"), name,
                            saved) {
            if (status == RIFFLE_OK && !state_is_absent(saved))
                status = consider(self, line, name, err);
        }
        json_decref(line);
    }
    return status;
}

static riffle_status try_to_open(const json_t *wanted, communicator *comm, riffle_config **config,
                                 riffle_error *err) {
    TRY(comm_agree(comm, config_from_json(json_object_get(wanted, "settings"), config, err), err));
    catalog trial;
    riffle_status status = catalog_open(&trial, *config, NULL, comm, err);
    if (status == RIFFLE_OK && strcmp(trial.sources->identity,
                                      json_string_value(json_object_get(wanted, "identity"))) != 0)
        status = FAIL(err, RIFFLE_ERR_DATA, "its files hold other tokens now");
    catalog_clear(&trial);
    return status;
}

static riffle_status open_wanted(const json_t *all, communicator *comm, const notifier *notices,
                                 retired_sources *found, riffle_error *err) {
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *wanted = json_array_get(all, i);
        riffle_config *config = NULL;
        const riffle_status status = try_to_open(wanted, comm, &config, err);
        if (status == RIFFLE_OK) {
            found->items[found->count++] = config;
            continue;
        }
        riffle_config_destroy(config);
        if (comm->broken || status == RIFFLE_ERR_MEMORY || status == RIFFLE_ERR_TIMEOUT)
            return status;
        notify(notices, "the journal's source `%s` cannot be opened as it was: %s",
               json_string_value(json_object_get(wanted, "name")), err->message);
    }
    return RIFFLE_OK;
}

riffle_status chain_find_retired(const chain *self, const catalog *catalog, communicator *comm,
                                 const notifier *notices, retired_sources *found,
                                 riffle_error *err) {
    search looking = {catalog, json_object(), json_array()};
    riffle_status status = list_wanted(&looking, self, err);
    if (status == RIFFLE_OK)
        status = ARRAY_RESERVE(found, json_array_size(looking.wanted), err);
    status = comm_agree(comm, status, err);
    if (status == RIFFLE_OK)
        status = open_wanted(looking.wanted, comm, notices, found, err);
    json_decref(looking.seen);
    json_decref(looking.wanted);
    return status;
}
