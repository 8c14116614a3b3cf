/* How a loader's timeline begins: afresh, or as its journal's. */
#include "runtime/catalog/open.h"
#include "runtime/history/replay.h"
#include "runtime/history/state.h"

#include <stdio.h>
#include <stdlib.h>

static char *dump_and_drop(json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    return text;
}

static riffle_status prepare(history *self, const riffle_config *config, uint64_t writer,
                             json_t **start, riffle_error *err) {
    json_t *fresh = state_of_settings(self->catalog, config);
    json_t *event = json_pack("{ss si sb sO}", "event", "start", "position", 0, "changes", true,
                              "state", fresh);
    *start = journal_line(event, 0, 0);
    json_decref(event);
    if (!(self->fresh = dump_and_drop(fresh)) || !*start)
        return FAIL_MEMORY(err);
    self->start_id = journal_links_of(*start).id;
    self->is_named = config->journal != NULL;
    if (self->is_named)
        snprintf(self->journals[JOURNAL_RESTORED], PATH_MAX, "%s", config->journal);
    if (!writer || config->job.replay)
        return RIFFLE_OK;
    if (!(self->sources = dump_and_drop(config_export_sources(config))))
        return FAIL_MEMORY(err);
    return journal_writer_create(config->journal, writer, &self->journal_writer, err);
}

static riffle_status check_same_start(const chain *lines, const json_t *start, const char *path,
                                      riffle_error *err) {
    json_t *first;
    TRY(chain_line(lines, 0, &first, err));
    const bool is_same = journal_links_of(first).id == journal_links_of(start).id;
    json_decref(first);
    if (is_same)
        return RIFFLE_OK;
    return FAIL(
        err, RIFFLE_ERR_SETTINGS,
        "%s is the journal of a run that began with other settings or data; restore a "
        "checkpoint of that run, set `replay: true` to follow it, or name another `journal`",
        path);
}

/* Leaves no lines unless they are to be followed. A resume needs no journal, so whatever keeps a
 * fresh start from using it counts only if no restore follows. */
static riffle_status judge(history *self, const riffle_config *config, const json_t *start,
                           chain *lines, riffle_error *err) {
    riffle_status status = chain_trace(lines, config->journal, 0, err);
    if (config->job.replay || status == RIFFLE_ERR_MEMORY)
        return status;
    if (status == RIFFLE_OK && lines->lines.count > 0)
        status = check_same_start(lines, start, config->journal, err);
    if (status != RIFFLE_OK) {
        self->refusal = *err;
        lines->lines.count = 0;
    }
    return status == RIFFLE_ERR_MEMORY ? status : RIFFLE_OK;
}

static riffle_status add_formers(catalog *catalog, const riffle_config *config, const chain *lines,
                                 communicator *comm, riffle_error *err) {
    const bool tells = config->job.replay && comm->job_rank == 0;
    retired_sources retired = {0};
    riffle_status status = chain_find_retired(
        lines, catalog, comm, tells ? &config->notices : &(notifier){0}, &retired, err);
    if (status == RIFFLE_OK && retired.count > 0) {
        catalog_clear(catalog);
        status = catalog_open(catalog, config, &retired, comm, err);
    }
    for (size_t i = 0; i < retired.count; i++)
        riffle_config_destroy(retired.items[i]);
    free(retired.items);
    return status;
}

static riffle_status follow(history *self, const chain *lines, const char *path,
                            riffle_error *err) {
    entry *first, *last;
    if (chain_parse(lines, self, &first, &last, err) != RIFFLE_OK) {
        error_prepend(err, "%s: ", path);
        return err->status;
    }
    if (!first)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                    "%s holds no start or resume to follow; name the journal of the run", path);
    self->run.first = &first->change;
    return timeline_gather_skips(&self->run, err);
}

static riffle_status start_afresh(history *self, json_t *start, riffle_error *err) {
    proposal first = {.line = json_incref(start)};
    riffle_status status = entry_parse(self->catalog, start, NULL, &first.entry, err);
    if (status == RIFFLE_OK)
        status = history_adopt(self, &first, NULL, false, NULL, err);
    proposal_clear(&first);
    return status;
}

static riffle_status begin(history *self, catalog *catalog, const riffle_config *config,
                           communicator *comm, json_t *start, chain *lines, riffle_error *err) {
    const char *path = config->journal;
    if (path) {
        const bool reads = comm->rank == 0;
        TRY(comm_agree(comm,
                       reads ? chain_read_text(lines, path, config->job.replay,
                                               settings_timeout(&config->job), err)
                             : RIFFLE_OK,
                       err));
        TRY(comm_broadcast_text(comm, &lines->text, err));
        TRY(comm_agree(comm, judge(self, config, start, lines, err), err));
    }
    if (lines->lines.count == 0 && !config->job.replay)
        return comm_agree(comm, start_afresh(self, start, err), err);
    TRY(add_formers(catalog, config, lines, comm, err));
    return comm_agree(comm, follow(self, lines, path, err), err);
}

riffle_status history_open(history *self, catalog *catalog, const riffle_config *config,
                           communicator *comm, uint64_t writer, riffle_error *err) {
    self->catalog = catalog;
    TRY(catalog_open(catalog, config, NULL, comm, err));
    json_t *start = NULL;
    chain lines = {0};
    riffle_status status = comm_agree(comm, prepare(self, config, writer, &start, err), err);
    if (status == RIFFLE_OK)
        status = begin(self, catalog, config, comm, start, &lines, err);
    json_decref(start);
    chain_clear(&lines);
    return status;
}
