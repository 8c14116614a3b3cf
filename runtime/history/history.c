#include "runtime/history/history.h"

#include "base/clock.h"
#include "base/files.h"
#include "ckpt/checksummed_json.h"
#include "runtime/catalog/file_order.h"
#include "runtime/history/replay.h"
#include "runtime/history/resume.h"
#include "runtime/history/state.h"

#include <inttypes.h>
#include <stdlib.h>

/* After so many changes, a summary takes their place in memory. */
enum { CHANGES_HELD_MAX = 1024 };

void history_clear(history *self) {
    for (size_t i = 0; i < self->owned.count; i++)
        entry_destroy(self->owned.items[i]);
    entry_destroy(self->borrowed);
    free(self->owned.items);
    free(self->run.skipped.items);
    free(self->fresh);
    free(self->sources);
    json_decref(self->unwritten);
}

void proposal_clear(proposal *self) {
    json_decref(self->line);
    entry_destroy(self->entry);
    entry_destroy(self->origin);
    *self = (proposal){0};
}

json_t *history_cite(const change *last) {
    return json_pack("{so so}", "entry", journal_id_to_json(entry_of(last)->links.id),
                     "last_change", journal_id_to_json(entry_of(last)->change_id));
}

riffle_status history_propose(const history *self, const change *last, json_t *event, proposal *out,
                              riffle_error *err) {
    const entry *previous = entry_of(last);
    out->line = journal_line(event, previous->links.id, previous->change_id);
    json_decref(event);
    if (!out->line)
        return FAIL_MEMORY(err);
    return entry_parse(self->catalog, out->line, previous, &out->entry, err);
}

/* Consumes `state`. */
static riffle_status propose_segment(const history *self, const char *name, json_t *state,
                                     bool changes, const json_t *citation, proposal *out,
                                     riffle_error *err) {
    json_t *event = json_pack("{ss sI sb sO}", "event", name, "position",
                              json_integer_value(json_object_get(state, "position")), "changes",
                              changes, "state", state);
    out->line = journal_line(event, journal_id_at(citation, "entry"),
                             journal_id_at(citation, "last_change"));
    json_decref(event);
    json_decref(state);
    if (!out->line)
        return FAIL_MEMORY(err);
    return chain_parse_segment(self->catalog, out->line, &out->entry, &out->origin, err);
}

static change *find_change(const history *self, uint64_t id) {
    change *found = NULL;
    for (change *at = self->run.first; at && id != 0; at = at->next)
        if (entry_of(at)->links.id == id)
            found = at;
    return found;
}

/* A replay takes nothing from a checkpoint but where it stood. */
static riffle_status propose_in_replay(const history *self, const json_t *saved, proposal *out,
                                       riffle_error *err) {
    const json_t *citation = json_object_get(saved, "journal");
    TRY(propose_segment(self, "resume", json_incref((json_t *)saved), false, citation, out, err));
    const change *last = find_change(self, out->entry->links.parent);
    const uint64_t position = out->entry->change.position;
    if (!last || last->position > position || (last->next && last->next->position < position))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it is not a state of the run in %s; turn `replay` off to go on from it",
                    self->journals[JOURNAL_RESTORED]);
    if (out->entry->settings.lacks_sources)
        return history_explain_block(self, &out->entry->change, err);
    return RIFFLE_OK;
}

riffle_status history_propose_resume(const history *self, const json_t *saved,
                                     const notifier *notices, proposal *out, riffle_error *err) {
    if (self->catalog->job.replay)
        return propose_in_replay(self, saved, out, err);
    json_t *state = json_loads(self->fresh, 0, NULL);
    bool changes;
    const riffle_status status =
        state ? resume_merge(self->catalog, state, saved, notices, &changes, err)
              : FAIL_MEMORY(err);
    if (status == RIFFLE_OK)
        return propose_segment(self, "resume", state, changes, json_object_get(saved, "journal"),
                               out, err);
    json_decref(state);
    return status;
}

riffle_status history_propose_summary(const history *self, const stream_state *at, proposal *out,
                                      riffle_error *err) {
    const bool has_journal = self->is_named || self->journals[JOURNAL_SAVED][0];
    if (entry_of(at->last)->since_segment < CHANGES_HELD_MAX || !has_journal)
        return RIFFLE_OK;
    json_t *citation = history_cite(at->last);
    const riffle_status status =
        citation ? propose_segment(self, "summary", state_render(self->catalog, at), false,
                                   citation, out, err)
                 : FAIL_MEMORY(err);
    json_decref(citation);
    return status;
}

static change *own(history *self, entry **taken) {
    self->owned.items[self->owned.count++] = *taken;
    *taken = NULL;
    return &self->owned.items[self->owned.count - 1]->change;
}

static void link_segment(history *self, proposal *next, bool keeps_past) {
    change *parent = keeps_past ? find_change(self, next->entry->links.parent) : NULL;
    if (parent && parent->position > next->entry->change.position)
        parent = NULL;
    if (!parent && next->origin)
        parent = self->run.first = own(self, &next->origin);
    *(parent ? &parent->next : &self->run.first) = own(self, &next->entry);
}

static void borrow(history *self, proposal *next, stream_state *state) {
    entry *restored = next->entry;
    next->entry = self->borrowed;
    self->borrowed = restored;
    stream_state_fill(state, &self->catalog->spec, find_change(self, restored->links.parent),
                      &restored->change.start, &restored->change.at_last_change);
}

riffle_status history_adopt(history *self, proposal *next, const change *last, bool keeps_past,
                            stream_state *state, riffle_error *err) {
    self->edition++;
    if (self->catalog->job.replay) {
        borrow(self, next, state);
        return RIFFLE_OK;
    }
    TRY(ARRAY_RESERVE(&self->owned, self->owned.count + 2, err));
    const change *added = &next->entry->change;
    const bool moves_skips = added->kind != CHANGE_WEIGHTS || last->next;
    if (last)
        ((change *)last)->next = own(self, &next->entry);
    else
        link_segment(self, next, keeps_past);
    if (!last && state)
        stream_state_fill(state, &self->catalog->spec, added, &added->start,
                          &added->at_last_change);
    json_decref(self->unwritten);
    self->unwritten = self->journal_writer ? json_incref(next->line) : NULL;
    return moves_skips ? timeline_gather_skips(&self->run, err) : RIFFLE_OK;
}

riffle_status history_write(history *self, uint64_t generation, riffle_error *err) {
    if (!self->unwritten)
        return RIFFLE_OK;
    json_t *line = json_copy(self->unwritten);
    const bool is_segment = json_object_get(line, "state") != NULL;
    const bool is_whole =
        json_object_set_new(line, "generation", json_integer((json_int_t)generation)) == 0 &&
        (!is_segment ||
         json_object_update_new(line,
                                json_pack("{so so}", "settings", json_loads(self->sources, 0, NULL),
                                          "files", file_order_to_json(self->catalog, NULL))) == 0);
    char *text;
    const riffle_status status =
        is_whole ? checksummed_json_encode(line, 0, &text, err) : FAIL_MEMORY(err);
    json_decref(line);
    TRY(status);
    TRY(journal_writer_add(self->journal_writer, text, is_segment, err));
    json_decref(self->unwritten);
    self->unwritten = NULL;
    return RIFFLE_OK;
}

uint64_t history_patience(const history *self) {
    return min_u64(settings_timeout(&self->catalog->job) / 4, 5 * SECOND);
}

void history_settle(history *self) {
    if (self->journal_writer)
        journal_writer_settle(self->journal_writer, history_patience(self));
}

void history_collect(history *self) {
    for (change *at = self->run.first; at; at = at->next)
        entry_of(at)->is_reachable = true;
    size_t kept = 0;
    for (size_t i = 0; i < self->owned.count; i++) {
        entry *candidate = self->owned.items[i];
        if (candidate->is_reachable) {
            candidate->is_reachable = false;
            self->owned.items[kept++] = candidate;
        } else {
            entry_destroy(candidate);
        }
    }
    self->owned.count = kept;
}

void history_note_folder(history *self, int place, const char *dir) {
    char absolute[PATH_MAX];
    riffle_error unusable; /* the save or the restore reports that */
    if (!self->is_named && path_absolute(dir, absolute, &unusable) == RIFFLE_OK)
        path_format(self->journals[place], &unusable, "%s/" JOURNAL_NAME, absolute);
}

static riffle_status prepend_from(history *self, const char *path, chain *lines,
                                  riffle_error *err) {
    const uint64_t head = entry_of(self->run.first)->links.last_change;
    if (!*path || head == 0)
        return RIFFLE_OK;
    TRY(chain_read_text(lines, path, false, settings_timeout(&self->catalog->job), err));
    TRY(chain_trace(lines, path, head, err));
    entry *first, *last;
    if (chain_parse(lines, self, &first, &last, err) != RIFFLE_OK) {
        error_prepend(err, "%s: ", path);
        return err->status;
    }
    if (!first || last->change.position > self->run.first->position)
        return RIFFLE_OK;
    last->change.next = self->run.first;
    self->run.first = &first->change;
    self->edition++;
    if (timeline_gather_skips(&self->run, err) == RIFFLE_OK)
        return RIFFLE_OK;
    self->run.first = last->change.next;
    return err->status;
}

riffle_status history_reach_back(history *self, uint64_t position, riffle_error *err) {
    if (position < self->run.first->position && self->journal_writer)
        TRY(journal_writer_wait(self->journal_writer, settings_timeout(&self->catalog->job), err));
    for (int place = JOURNAL_PLACES - 1; place >= 0 && position < self->run.first->position;
         place--) {
        chain lines = {0};
        const riffle_status status = prepend_from(self, self->journals[place], &lines, err);
        chain_clear(&lines);
        TRY(status);
    }
    if (position >= self->run.first->position)
        return RIFFLE_OK;
    const char *path =
        self->journals[self->journals[JOURNAL_RESTORED][0] ? JOURNAL_RESTORED : JOURNAL_SAVED];
    return FAIL(err, RIFFLE_ERR_USAGE,
                "the mixture changed at sample %" PRIu64 ", and %s%s what came before; put the "
                "run's whole journal there and name it in `journal`, or restore an earlier "
                "checkpoint with its settings",
                self->run.first->position, path, *path ? " does not hold" : "no journal holds");
}

riffle_status history_explain_block(const history *self, const change *last, riffle_error *err) {
    const entry *segment = entry_of(last)->segment;
    if (!segment->settings.lacks_sources)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "from sample %" PRIu64 " on, the journal's run had a `seq_len` of %" PRIu64
                    "; replay that part with this length, from a seek to that sample",
                    segment->change.position, segment->settings.seq_len);
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "from sample %" PRIu64
                " on, the journal's run needs source `%s` as it was then; %s",
                segment->change.position, segment->missing_source,
                self->catalog->job.replay
                    ? "put its files back, or list it in the settings with their new path"
                    : "open a loader with `journal` and `replay: true`");
}
