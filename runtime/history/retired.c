#include "runtime/history/retired.h"

#include "io/exclusion_file.h"
#include "runtime/catalog/open.h"
#include "runtime/history/state_json.h"

typedef struct wanted_source {
    const source_state *source;
    span line; /* of the journal, which has its settings */
    bool is_open;
} wanted_source;

typedef ARRAY_OF(wanted_source) wanted_list;

static bool is_listed(const wanted_list *wanted, const source_state *source) {
    for (size_t i = 0; i < wanted->count; i++) {
        const source_state *other = wanted->items[i].source;
        if (identity_compare(&other->identity, &source->identity) == 0 &&
            strcmp(other->name, source->name) == 0 &&
            strcmp(other->labelling, source->labelling) == 0)
            return true;
    }
    return false;
}

/* The newest line is looked at first, since it knows best where the files are. */
static riffle_status list_wanted(const catalog *catalog, const replay *journal, wanted_list *wanted,
                                 riffle_error *err) {
    for (size_t i = journal->lines.count; i-- > 0;) {
        const run_state *state = &journal->events[i].state;
        for (size_t s = 0; s < state->listed; s++) {
            const wanted_source next = {&state->sources[s], journal->lines.items[i], false};
            if (state_match_source(catalog, next.source) == catalog->spec.source_count &&
                !is_listed(wanted, next.source))
                TRY(ARRAY_PUSH(wanted, next, err));
        }
    }
    return RIFFLE_OK;
}

/* The user's `exclude` list may have changed, so this names the copy beside the journal. */
static riffle_status decode_wanted(const char *path, const char *text, const wanted_source *wanted,
                                   riffle_config **config, riffle_error *err) {
    TRY(event_decode_settings(text + wanted->line.first, wanted->line.count, wanted->source, config,
                              err));
    const uint64_t hash = identity_exclusions_hash(wanted->source->labelling);
    char copy[PATH_MAX];
    if (hash == 0)
        return RIFFLE_OK;
    TRY(exclusion_file_copy_path(path, hash, copy, err));
    return string_copy(&(*config)->sources.items->exclude, copy, err);
}

static riffle_status check_trial(const catalog *trial, const source_state *source,
                                 riffle_error *err) {
    if (trial->sources->exclusions.hash != identity_exclusions_hash(source->labelling))
        return FAIL(err, RIFFLE_ERR_DATA,
                    "%s is not the `exclude` list that the run wrote; put that back",
                    trial->sources->settings.exclude);
    if (!state_find_content(trial, 0, source))
        return FAIL(err, RIFFLE_ERR_DATA, "its files hold other tokens now");
    if (state_match_source(trial, source) != 0 && !trial->sources->settings.grows)
        return FAIL(err, RIFFLE_ERR_DATA, "its files or their labels have changed");
    return RIFFLE_OK;
}

static riffle_status try_to_open(const replay *journal, wanted_list *wanted,
                                 const wanted_source *next, communicator *comm,
                                 const riffle_config *config, riffle_error *err) {
    catalog trial;
    riffle_status status = catalog_open(&trial, config, NULL, comm, err);
    if (status == RIFFLE_OK)
        status = replay_read_prefixes(journal, &trial, comm, err);
    if (status == RIFFLE_OK)
        status = check_trial(&trial, next->source, err);
    /* It also serves for the versions of itself that had fewer files. */
    for (size_t i = 0; status == RIFFLE_OK && i < wanted->count; i++)
        wanted->items[i].is_open |= state_match_source(&trial, wanted->items[i].source) == 0;
    catalog_clear(&trial);
    return status;
}

static bool ends_the_search(riffle_status status, const communicator *comm) {
    return comm->broken || status == RIFFLE_ERR_MEMORY || status == RIFFLE_ERR_TIMEOUT;
}

/* The folder may have got more files since, which can need `grows`. That is tried second, since it
 * leaves out files that the run may have read, such as those after a gap in the numbering. */
static riffle_status open_one(const char *path, const replay *journal, wanted_list *wanted,
                              const wanted_source *next, communicator *comm, riffle_config **config,
                              riffle_error *err) {
    TRY(comm_agree(comm, decode_wanted(path, journal->text, next, config, err), err));
    const riffle_status status = try_to_open(journal, wanted, next, comm, *config, err);
    source_settings *source = (*config)->sources.items;
    if (status == RIFFLE_OK || source->grows || ends_the_search(status, comm))
        return status;
    source->grows = true;
    return try_to_open(journal, wanted, next, comm, *config, err);
}

static riffle_status open_wanted(const char *path, const replay *journal, wanted_list *wanted,
                                 communicator *comm, const notifier *notices,
                                 retired_sources *found, riffle_error *err) {
    for (size_t i = 0; i < wanted->count; i++) {
        if (wanted->items[i].is_open)
            continue;
        riffle_config *config = NULL;
        const riffle_status status =
            open_one(path, journal, wanted, &wanted->items[i], comm, &config, err);
        if (status == RIFFLE_OK) {
            assert(found->items); /* the caller made room, so that no rank can fail here alone */
            found->items[found->count++] = config;
            continue;
        }
        riffle_config_destroy(config);
        if (ends_the_search(status, comm))
            return status;
        notify(notices, "the journal's source `%s` cannot be opened as it was: %s",
               wanted->items[i].source->name, err->message);
    }
    return RIFFLE_OK;
}

riffle_status retired_sources_add(catalog *catalog, const riffle_config *config,
                                  const replay *journal, communicator *comm, riffle_error *err) {
    const notifier notices =
        config->job.replay && comm->job_rank == 0 ? config->notices : (notifier){0};
    wanted_list wanted = {0};
    retired_sources found = {0};
    riffle_status status = list_wanted(catalog, journal, &wanted, err);
    if (status == RIFFLE_OK)
        status = ARRAY_RESERVE(&found, wanted.count, err);
    status = comm_agree(comm, status, err);
    if (status == RIFFLE_OK)
        status = open_wanted(config->journal, journal, &wanted, comm, &notices, &found, err);
    if (status == RIFFLE_OK && found.count > 0) {
        catalog_clear(catalog);
        status = catalog_open(catalog, config, &found, comm, err);
        if (status == RIFFLE_OK)
            status = replay_read_prefixes(journal, catalog, comm, err);
    }
    for (size_t i = 0; i < found.count; i++)
        riffle_config_destroy(found.items[i]);
    free(found.items);
    free(wanted.items);
    return status;
}
