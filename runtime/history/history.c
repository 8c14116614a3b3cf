#include "runtime/history/history.h"

#include "base/clock.h"
#include "base/files.h"
#include "runtime/history/resume.h"
#include "runtime/history/state_json.h"
#include "runtime/settings/weights.h"

#include <inttypes.h>
#include <xxhash.h>

/* After so many changes, a summary takes their place in memory. */
enum { CHANGES_HELD_MAX = 1024 };

void history_clear(history *self) {
    for (size_t i = 0; i < self->owned.count; i++)
        entry_destroy(self->owned.items[i]);
    entry_destroy(self->replayed_state);
    free(self->owned.items);
    free(self->run.skipped.items);
    state_clear(&self->settings);
    json_decref(self->exported_settings);
}

riffle_status history_check_weights(const history *self, const change *last,
                                    const weight_list *weights, riffle_error *err) {
    if (last->settings->lacks_sources)
        return history_explain_block(self, last, err);
    const run_state *state = &entry_of(last)->segment->event.state;
    const char **names = calloc(state->listed, sizeof *names);
    for (size_t i = 0; names && i < state->listed; i++)
        names[i] = state->sources[i].name;
    const riffle_status status =
        names ? weights_check(weights, names, state->listed, err) : FAIL_MEMORY(err);
    free(names);
    return status;
}

riffle_status history_propose_change(const history *self, const change *last, event *request,
                                     entry **out, riffle_error *err) {
    const entry *previous = entry_of(last);
    request->changes = true;
    request->links = (journal_links){.parent = previous->event.links.id,
                                     .last_change = event_change_id(&previous->event)};
    TRY(entry_create(self->catalog, request, previous, out, err));
    return event_assign_id(&(*out)->event, err);
}

static change *find_change(const history *self, uint64_t id) {
    change *found = NULL;
    for (change *at = self->run.first; at && id != 0; at = at->next)
        if (entry_of(at)->event.links.id == id)
            found = at;
    return found;
}

static riffle_status check_in_replay(const history *self, const entry *restored,
                                     riffle_error *err) {
    const change *last = find_change(self, restored->event.links.parent);
    const uint64_t position = restored->change.position;
    if (!last || last->position > position || (last->next && last->next->position < position))
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "it is not a state of the run in %s; turn `replay` off to go on from it",
                    self->journals[JOURNAL_RESTORED]);
    return restored->missing_source ? history_explain_block(self, &restored->change, err)
                                    : RIFFLE_OK;
}

riffle_status history_read_prefixes(history *self, riffle_status status, const run_state *saved,
                                    communicator *ranks, riffle_error *err) {
    prefix_list wanted = {0};
    if (status == RIFFLE_OK)
        status = state_want_prefixes(self->catalog, saved, self->catalog->job.replay, &wanted, err);
    if (status == RIFFLE_OK && !self->catalog->job.replay)
        status = resume_want_prefixes(self->catalog, saved, &wanted, err);
    /* Ranks that were given different states, or know more from a seek, read for themselves. */
    const uint64_t hash = XXH3_64bits(wanted.items, wanted.count * sizeof *wanted.items);
    uint64_t most[] = {hash, ~hash};
    status = comm_agree_with_maxima(ranks, status, most, LENGTH_OF(most), err);
    if (status == RIFFLE_OK)
        status = prefixes_read(self->catalog, &wanted, most[0] == ~most[1] ? ranks : NULL, err);
    free(wanted.items);
    return status;
}

riffle_status history_propose_resume(const history *self, const run_state *saved,
                                     const notifier *notices, entry **out, riffle_error *err) {
    /* A replay takes nothing from a checkpoint but where it stood, and nothing from the settings.
     */
    const bool is_replay = self->catalog->job.replay;
    resume_result merged = {0};
    const riffle_status status =
        is_replay ? state_copy(saved, 0, &merged.state, err)
                  : resume_merge(self->catalog, &self->settings, saved, &merged, err);
    for (size_t i = 0; status == RIFFLE_OK && i < merged.notices.count; i++)
        notify(notices, "%s", merged.notices.items[i]);
    event resume = {.kind = EVENT_RESUME,
                    .position = saved->at[AT_NOW].position,
                    .links = {.parent = saved->line_id, .last_change = saved->change_id},
                    .changes = merged.changes,
                    .state = merged.state};
    merged.state = (run_state){0};
    resume_result_clear(&merged);
    if (status != RIFFLE_OK) {
        event_clear(&resume);
        return status;
    }
    TRY(entry_create(self->catalog, &resume, NULL, out, err));
    return is_replay ? check_in_replay(self, *out, err) : event_assign_id(&(*out)->event, err);
}

/* `owned` must have room. */
static change *take_over(history *self, entry **next) {
    entry *taken = self->owned.items[self->owned.count++] = *next;
    *next = NULL;
    self->unwritten = self->journal_writer ? taken : NULL;
    self->edition++;
    return &taken->change;
}

riffle_status history_add_change(history *self, const change *last, entry **next,
                                 riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->owned, self->owned.count + 1, err));
    const bool moves_skips = (*next)->change.kind == CHANGE_SKIP || last->next;
    entry_of(last)->change.next = take_over(self, next);
    return moves_skips ? timeline_gather_skips(&self->run, err) : RIFFLE_OK;
}

/* With no `parent`, the timeline begins anew. */
static riffle_status link_segment(history *self, change *parent, entry **next, stream_state *start,
                                  riffle_error *err) {
    TRY(ARRAY_RESERVE(&self->owned, self->owned.count + 2, err));
    entry *earlier = NULL;
    if (!parent)
        TRY(entry_create_at_last_change(*next, &earlier, err));
    if (earlier)
        parent = self->run.first = take_over(self, &earlier);
    change *added = take_over(self, next);
    *(parent ? &parent->next : &self->run.first) = added;
    if (start)
        stream_state_fill(start, &self->catalog->spec, added, &added->start,
                          &added->at_last_change);
    return timeline_gather_skips(&self->run, err);
}

riffle_status history_add_segment(history *self, entry **next, stream_state *start,
                                  riffle_error *err) {
    entry *added = *next;
    change *parent = find_change(self, added->event.links.parent);
    if (!self->catalog->job.replay)
        return link_segment(self,
                            parent && parent->position <= added->change.position ? parent : NULL,
                            next, start, err);
    *next = self->replayed_state; /* the caller frees it, once no stream points at it */
    self->replayed_state = added;
    self->edition++;
    stream_state_fill(start, &self->catalog->spec, parent, &added->change.start,
                      &added->change.at_last_change);
    return RIFFLE_OK;
}

bool history_needs_summary(const history *self, const change *last) {
    return entry_of(last)->since_segment >= CHANGES_HELD_MAX &&
           (self->is_named || self->journals[JOURNAL_SAVED][0]);
}

/* A summary says the last change again, with the whole state, and takes its id. So later ids are
 * the same on a rank that has made a summary as on one that has not. */
riffle_status history_summarise(history *self, stream_state *at, riffle_error *err) {
    const entry *last = entry_of(at->last);
    event summary = {.kind = EVENT_SUMMARY,
                     .position = last->change.position,
                     .links = last->event.links,
                     .changes = true};
    entry *made = NULL;
    riffle_status status = entry_state_at(self->catalog, at, &summary.state, err);
    if (status == RIFFLE_OK)
        status = entry_create(self->catalog, &summary, NULL, &made, err);
    if (status == RIFFLE_OK)
        status = link_segment(self, NULL, &made, at, err);
    event_clear(&summary);
    entry_destroy(made);
    return status;
}

void history_collect(history *self) {
    for (change *at = self->run.first; at; at = at->next)
        entry_of(at)->is_reachable = entry_of(at)->segment->is_reachable = true;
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

riffle_status history_write(history *self, uint64_t generation, riffle_error *err) {
    /* The named journal may be another run's. */
    if (!self->unwritten || self->unread_bytes > 0 || self->refusal.status != RIFFLE_OK)
        return RIFFLE_OK;
    event next = self->unwritten->event;
    next.stamp = (journal_stamp){utc_now(), self->slurm_job, self->ranks};
    char *line;
    TRY(event_encode(&next, generation, self->exported_settings, &line, err));
    TRY(journal_writer_add(self->journal_writer, line, event_has_state(&next), err));
    self->unwritten = NULL;
    return RIFFLE_OK;
}

uint64_t history_short_timeout(const history *self) {
    return min_u64(settings_timeout(&self->catalog->job) / 4, 5 * SECOND);
}

void history_await_writes(history *self) {
    if (self->journal_writer)
        journal_writer_await(self->journal_writer, history_short_timeout(self));
}

void history_note_folder(history *self, journal_folder which, const char *dir) {
    char absolute[PATH_MAX];
    riffle_error unusable; /* the save or the restore reports that */
    if (!self->is_named && path_absolute(dir, absolute, &unusable) == RIFFLE_OK)
        path_format(self->journals[which], &unusable, "%s/" JOURNAL_NAME, absolute);
}

static riffle_status prepend_from(history *self, const char *path, replay *journal,
                                  riffle_error *err) {
    const uint64_t head = entry_of(self->run.first)->event.links.last_change;
    if (!*path || head == 0)
        return RIFFLE_OK;
    TRY(journal_read(path, false, settings_timeout(&self->catalog->job), &journal->text, err));
    entry *first, *last;
    if (replay_decode(journal, head, err) != RIFFLE_OK ||
        replay_read_prefixes(journal, self->catalog, NULL, err) != RIFFLE_OK ||
        replay_link(journal, self->catalog, &self->owned, &first, &last, err) != RIFFLE_OK) {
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

riffle_status history_extend_back(history *self, uint64_t position, riffle_error *err) {
    for (int i = JOURNAL_FOLDERS - 1; i >= 0 && position < self->run.first->position; i--) {
        replay journal = {0};
        const riffle_status status = prepend_from(self, self->journals[i], &journal, err);
        replay_clear(&journal);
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
    const char *missing = entry_of(last)->segment->missing_source;
    if (!missing)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "from sample %" PRIu64 " on, the journal's run had a `seq_len` of %" PRIu64
                    "; replay that part with this length, from a seek to that sample",
                    last->position, last->settings->seq_len);
    return FAIL(err, RIFFLE_ERR_SETTINGS,
                "from sample %" PRIu64
                " on, the journal's run needs source `%s` as it was then; %s",
                last->position, missing,
                self->catalog->job.replay
                    ? "put its files back, or list it in the settings with their new path"
                    : "open a loader with `journal` and `replay: true`");
}
