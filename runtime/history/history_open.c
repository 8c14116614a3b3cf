#include "runtime/history/history_open.h"

#include "io/exclusion_file.h"
#include "runtime/catalog/open.h"
#include "runtime/history/retired.h"
#include "runtime/history/state_json.h"
#include "runtime/settings/config_json.h"

#include <stdio.h>

/* A journal of up to this size is read at opening, which takes a few milliseconds. */
#define SHORT_JOURNAL_BYTES (32 * KIB)

/* Sources can be added only at opening, and a resume that changed the stream may have brought in
 * others. So a journal with one is read at opening up to this size, if a fresh start would follow
 * it. Past that, such a start stops where it needs another source, and says to use `replay`. */
#define OTHER_SOURCES_BYTES_MAX (4 * MIB)

/* Of a journal that is left unread, opening still reads the changes at sample 0, which show in the
 * state and the shares before the loader's first use. This limit is for a file that is no journal.
 */
#define FIRST_LINES_BYTES_MAX (32 * MIB)

/* Builds the timeline that the settings alone give. */
static riffle_status start_from_settings(history *self, riffle_error *err) {
    event start = {.kind = EVENT_START, .links.id = self->start_id, .changes = true};
    entry *first = NULL;
    riffle_status status = state_copy(&self->settings, 0, &start.state, err);
    if (status == RIFFLE_OK)
        status = entry_create(self->catalog, &start, NULL, &first, err);
    if (status == RIFFLE_OK)
        status = history_add_segment(self, &first, NULL, err);
    event_clear(&start);
    entry_destroy(first);
    return status;
}

static riffle_status copy_exclusions(const void *context, const char *journal, riffle_error *err) {
    const catalog *catalog = context;
    for (uint32_t s = 0; s < catalog->spec.source_count; s++)
        TRY(exclusion_file_copy(&catalog->sources[s].exclusions, journal, err));
    return RIFFLE_OK;
}

static riffle_status take_settings(history *self, const riffle_config *config, uint64_t writer,
                                   riffle_error *err) {
    TRY(state_of_settings(self->catalog, &config->schedule, &self->settings, err));
    event start = {.kind = EVENT_START, .changes = true, .state = self->settings};
    TRY(event_assign_id(&start, err));
    self->start_id = start.links.id;
    self->is_named = config->journal != NULL;
    if (self->is_named)
        snprintf(self->journals[JOURNAL_RESTORED], PATH_MAX, "%s", config->journal);
    if (!writer || config->job.replay)
        return RIFFLE_OK;
    if (!(self->exported_settings = config_export_sources(config)))
        return FAIL_MEMORY(err);
    return journal_writer_create(config->journal, writer,
                                 (journal_attachments){copy_exclusions, self->catalog},
                                 &self->journal_writer, err);
}

/* The start of a journal's text, up to and with the first resume or line past sample 0. */
typedef struct first_lines {
    size_t bytes;
    uint64_t first_id;
    bool is_complete;
} first_lines;

static first_lines find_first_lines(const char *text) {
    first_lines found = {0};
    for (const char *end; !found.is_complete && (end = strchr(text + found.bytes, '\n'));) {
        const char *line = text + found.bytes;
        event next = {0};
        if (event_decode(line, (size_t)(end - line), &next, &(riffle_error){0}) == RIFFLE_OK) {
            found.first_id = found.first_id ? found.first_id : next.links.id;
            found.is_complete = next.position > 0 || next.kind == EVENT_RESUME;
        }
        event_clear(&next);
        found.bytes = (size_t)(end + 1 - text);
    }
    return found;
}

/* Reads the named journal, or only its first lines if the rest can be left in `unread_bytes`. */
static riffle_status read_or_defer(history *self, char **text, riffle_error *err) {
    const uint64_t timeout = settings_timeout(&self->catalog->job);
    const char *path = self->journals[JOURNAL_RESTORED];
    if (self->catalog->job.replay)
        return journal_read(path, true, timeout, text, err);
    for (size_t limit = SHORT_JOURNAL_BYTES, bytes;;) {
        TRY(journal_read_start(path, limit, timeout, text, &bytes, err));
        if (!*text)
            return journal_read(path, false, timeout, text, err);
        if (bytes <= SHORT_JOURNAL_BYTES)
            return RIFFLE_OK;
        const first_lines first = find_first_lines(*text);
        const bool may_add_sources =
            bytes <= OTHER_SOURCES_BYTES_MAX && first.first_id == self->start_id;
        const bool needs_more = may_add_sources || !first.is_complete;
        if (needs_more && limit < min_u64(bytes, FIRST_LINES_BYTES_MAX)) {
            limit = may_add_sources ? OTHER_SOURCES_BYTES_MAX : 4 * limit;
            continue;
        }
        if (may_add_sources && events_have_changing_resume(*text))
            return RIFFLE_OK;
        self->unread_bytes = bytes;
        (*text)[first.bytes] = '\0';
        return RIFFLE_OK;
    }
}

/* Of a journal's first lines, keeps the start and the changes at sample 0. The rest of the journal
 * may undo what comes after those. */
static void keep_changes_at_start(replay *journal) {
    size_t kept = min_u64(journal->lines.count, 1);
    while (kept < journal->lines.count && journal->events[kept].position == 0 &&
           journal->events[kept].kind != EVENT_RESUME)
        kept++;
    while (journal->lines.count > kept)
        event_clear(&journal->events[--journal->lines.count]);
}

/* Leaves no lines unless they are to be followed. A resume needs no journal, so a fault in it is
 * only kept as the `refusal` of a fresh start. */
static riffle_status decode_journal(history *self, replay *journal, riffle_error *err) {
    const char *path = self->journals[JOURNAL_RESTORED];
    riffle_status status = replay_decode(journal, 0, err);
    if (status != RIFFLE_OK)
        error_prepend(err, "%s: ", path);
    if (self->catalog->job.replay || status == RIFFLE_ERR_MEMORY)
        return status;
    if (status == RIFFLE_OK && journal->lines.count > 0 &&
        journal->events->links.id != self->start_id)
        status = FAIL(
            err, RIFFLE_ERR_SETTINGS,
            "%s is the journal of a run that began with other settings or data; restore a "
            "checkpoint of that run, set `replay: true` to follow it, or name another `journal`",
            path);
    if (status != RIFFLE_OK) {
        self->refusal = *err;
        replay_clear(journal);
    }
    return RIFFLE_OK;
}

static riffle_status follow(history *self, replay *journal, riffle_error *err) {
    const char *path = self->journals[JOURNAL_RESTORED];
    entry *first, *last;
    if (replay_link(journal, self->catalog, &self->owned, &first, &last, err) != RIFFLE_OK) {
        error_prepend(err, "%s: ", path);
        return err->status;
    }
    if (!first)
        return FAIL(err, RIFFLE_ERR_CHECKPOINT,
                    "%s holds no start or resume to follow; name the journal of the run", path);
    timeline followed = {&first->change, self->run.skipped};
    TRY(timeline_gather_skips(&followed, err));
    self->run = followed;
    self->unwritten = NULL;
    self->edition++;
    return RIFFLE_OK;
}

static riffle_status begin(history *self, catalog *catalog, const riffle_config *config,
                           communicator *comm, replay *journal, riffle_error *err) {
    if (self->is_named) {
        TRY(comm_agree(comm, comm->rank == 0 ? read_or_defer(self, &journal->text, err) : RIFFLE_OK,
                       err));
        TRY(comm_broadcast(comm, &self->unread_bytes, sizeof self->unread_bytes, 0, err));
        TRY(comm_broadcast_text(comm, &journal->text, err));
        TRY(comm_agree(comm, decode_journal(self, journal, err), err));
    }
    if (self->unread_bytes > 0)
        keep_changes_at_start(journal);
    if (journal->lines.count == 0 && !config->job.replay)
        return comm_agree(comm, start_from_settings(self, err), err);
    TRY(replay_read_prefixes(journal, catalog, comm, err));
    TRY(retired_sources_add(catalog, config, journal, comm, err));
    return comm_agree(comm, follow(self, journal, err), err);
}

riffle_status history_open(history *self, catalog *catalog, const riffle_config *config,
                           communicator *comm, uint64_t writer, riffle_error *err) {
    self->catalog = catalog;
    self->slurm_job = process_slurm_job();
    self->ranks = (uint64_t)comm->job_size;
    TRY(catalog_open(catalog, config, NULL, comm, err));
    TRY(comm_agree(comm, take_settings(self, config, writer, err), err));
    replay journal = {0};
    const riffle_status status = begin(self, catalog, config, comm, &journal, err);
    replay_clear(&journal);
    return status;
}

static riffle_status follow_unread(history *self, replay *journal, riffle_error *err) {
    const char *path = self->journals[JOURNAL_RESTORED];
    TRY(journal_read(path, false, settings_timeout(&self->catalog->job), &journal->text, err));
    if (strlen(journal->text) < self->unread_bytes)
        return FAIL(err, RIFFLE_ERR_IO,
                    "%s is missing here, or shorter than it was on rank 0 at opening; keep the "
                    "journal on a "
                    "file system that all ranks share",
                    path);
    /* Rank 0 may have appended since, and every rank must follow the same lines. */
    journal->text[self->unread_bytes] = '\0';
    self->refusal.status = RIFFLE_OK; /* that was of the first lines alone */
    TRY(decode_journal(self, journal, err));
    TRY(replay_read_prefixes(journal, self->catalog, NULL, err));
    return journal->lines.count > 0 ? follow(self, journal, err) : RIFFLE_OK;
}

riffle_status history_follow_unread(history *self, riffle_error *err) {
    replay journal = {0};
    const riffle_status status = follow_unread(self, &journal, err);
    replay_clear(&journal);
    if (status == RIFFLE_OK)
        self->unread_bytes = 0;
    return status;
}
