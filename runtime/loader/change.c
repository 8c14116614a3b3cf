/* riffle_set_weights and riffle_skip. Each makes an entry for the timeline, has the ranks agree on
 * it, drains the read-ahead, adds the entry, and reads on. A refused request changes nothing. */
#include "runtime/loader/loader.h"
#include "shuffle/keys.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Checks that all ranks ask for the same at one position. A pipeline stage that does not load may
 * stand elsewhere, and so judge otherwise whether the request changes anything. `changes` comes
 * back true if it is true on any rank. */
static riffle_status agree_on_request(riffle_loader *self, communicator *ranks,
                                      riffle_status status, uint64_t request, bool *changes,
                                      riffle_error *err) {
    const uint64_t position = stream_position(self->stream);
    const bool knows = loader_knows_position(self);
    uint64_t most[] = {request, ~request, knows ? position : 0, knows ? ~position : 0, *changes};
    TRY(comm_agree_with_maxima(ranks, status, most, LENGTH_OF(most), err));
    *changes = most[4];
    if (most[2] > ~most[3])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the ranks stand at different samples, %" PRIu64 " and %" PRIu64
                    "; change the stream between optimizer steps, on every rank",
                    ~most[3], most[2]);
    if (most[0] != ~most[1])
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "the ranks ask for different changes; give every rank the same arguments");
    return RIFFLE_OK;
}

static riffle_status take_effect(riffle_loader *self, entry **next, riffle_error *err) {
    history *history = &self->history;
    const stream_state *before = stream_cursor_snapshot(self->cursor);
    TRY(history_add_change(history, before->last, next, err));
    stream_cursor_set_state(self->cursor, before);
    TRY(history_write(history, self->generation, err));
    if (!history_needs_summary(history, stream_last_change(self->stream)))
        return RIFFLE_OK;
    stream_state *state = loader_copy_state(self);
    const riffle_status status = history_summarise(history, state, err);
    stream_cursor_set_state(self->cursor, state);
    TRY(status);
    /* A save that waits still points into the old timeline. */
    if (saver_is_idle(self->saver) && news_release_timeline(self))
        history_collect(history);
    return history_write(history, self->generation, err);
}

/* Collective. *next is NULL if the request changes nothing on this rank. */
static riffle_status make_change(riffle_loader *self, communicator *ranks, riffle_status status,
                                 uint64_t request, entry **next, riffle_error *err) {
    if (self->catalog.job.evaluation)
        status = FAIL(err, RIFFLE_ERR_USAGE,
                      "an evaluation gives every label once, so it takes no weights and skips "
                      "nothing; change the training's loader instead");
    if (status == RIFFLE_OK && *next && self->catalog.job.replay)
        status =
            FAIL(err, RIFFLE_ERR_USAGE,
                 "a replay makes only the journal's changes; turn `replay` off to make others");
    if (status == RIFFLE_OK)
        status = loader_begin_use(self, err);
    bool changes = *next != NULL;
    TRY(agree_on_request(self, ranks, status, request, &changes, err));
    if (!*next)
        return changes ? comm_agree(ranks, RIFFLE_OK, err) : RIFFLE_OK;
    status = read_ahead_drain_checked(self->read_ahead, err);
    if (status == RIFFLE_ERR_TIMEOUT)
        return status;
    if (status == RIFFLE_OK)
        status = take_effect(self, next, err);
    history_await_writes(&self->history);
    read_ahead_note_change(self->read_ahead);
    if (comm_agree(ranks, status, err) == RIFFLE_OK)
        return loader_restart_read_ahead(self, err);
    read_ahead_fail(self->read_ahead, err);
    return err->status;
}

/* Leaves *out NULL if these weights are in force already. `request` gets a hash of them. */
static riffle_status propose_weights(riffle_loader *self, const weight_list *weights,
                                     uint64_t *request, entry **out, riffle_error *err) {
    TRY(loader_follow_journal(self, err));
    const stream_state *now = stream_cursor_snapshot(self->cursor);
    TRY(history_check_weights(&self->history, now->last, weights, err));
    event asked = {.kind = EVENT_WEIGHTS, .position = now->now.position};
    if (weight_table_of_list(weights, &asked.memory, &asked.weights, err) != RIFFLE_OK) {
        event_clear(&asked);
        return err->status;
    }
    TRY(history_propose_change(&self->history, now->last, &asked, out, err));
    const weighting *next = &(*out)->change.weights;
    for (size_t i = 0; i < next->count; i++)
        *request = key_derive(*request + next->shares[i].source, next->shares[i].weight);
    if (weighting_equals(next, now->now.weights)) {
        entry_destroy(*out);
        *out = NULL;
    }
    return RIFFLE_OK;
}

riffle_status loader_set_weights(riffle_loader *self, communicator *ranks, riffle_status status,
                                 const weight_list *weights, bool *changed, riffle_error *err) {
    entry *next = NULL;
    uint64_t request = CHANGE_WEIGHTS;
    if (status == RIFFLE_OK)
        status = propose_weights(self, weights, &request, &next, err);
    *changed = next != NULL;
    status = make_change(self, ranks, status, request, &next, err);
    entry_destroy(next);
    return status;
}

/* `list` borrows the names. */
static riffle_status list_weights(const riffle_weight *weights, size_t count, weight_list *list,
                                  riffle_error *err) {
    if (!weights || count == 0 || count > SOURCES_MAX)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_set_weights: give from 1 to %d weights",
                    SOURCES_MAX);
    for (const riffle_weight *given = weights; given < weights + count; given++) {
        if (!given->source)
            return FAIL(err, RIFFLE_ERR_USAGE, "riffle_set_weights: a `source` is NULL");
        if (!isfinite(given->weight) || given->weight < 0)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "source `%.200s`: its weight is %g; give a number of 0 or more",
                        given->source, given->weight);
        const named_weight named = {(char *)given->source, decimal_of_double(given->weight)};
        TRY(ARRAY_PUSH(list, named, err));
    }
    return RIFFLE_OK;
}

riffle_status riffle_set_weights(riffle_loader *loader, const riffle_weight *weights, size_t count,
                                 riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    weight_list list = {0};
    bool changed;
    const riffle_status status =
        loader_set_weights(loader, loader->stream_comm, list_weights(weights, count, &list, err),
                           &list, &changed, err);
    free(list.items);
    return loader_tag_rank(loader, status, err);
}

/* Whether the request would skip nothing new. After a seek back, the timeline also holds skips that
 * were asked for later. A new change would drop those, so for samples ahead they count only in a
 * replay. */
static bool is_skipped_already(const riffle_loader *self, span samples) {
    const change *last = stream_last_change(self->stream);
    const timeline so_far = {.skipped = {.items = last->skips, .count = last->skip_count}};
    const bool is_settled =
        self->catalog.job.replay || samples.first < stream_position(self->stream);
    return timeline_sample_after(is_settled ? &self->history.run : &so_far, samples.first, 0) >=
           span_end(samples);
}

static riffle_status propose_skip(riffle_loader *self, span samples, entry **out,
                                  riffle_error *err) {
    const uint64_t position = stream_position(self->stream);
    if (samples.first > COUNT_MAX || samples.count > COUNT_MAX - samples.first)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_skip: the range ends past sample 2^62");
    TRY(loader_follow_journal(self, err));
    if (is_skipped_already(self, samples))
        return RIFFLE_OK;
    if (samples.first < position)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "cannot skip from sample %" PRIu64 ": the stream is at %" PRIu64
                    " already; restore or seek to before it first",
                    samples.first, position);
    event asked = {.kind = EVENT_SKIP, .position = position, .skip = samples};
    return history_propose_change(&self->history, stream_last_change(self->stream), &asked, out,
                                  err);
}

static riffle_status skip(riffle_loader *self, span samples, riffle_error *err) {
    entry *next = NULL;
    const riffle_status status =
        make_change(self, self->stream_comm, propose_skip(self, samples, &next, err),
                    key_derive(samples.first, samples.count), &next, err);
    entry_destroy(next);
    TRY(status);
    const uint64_t position = stream_position(self->stream);
    const uint64_t beyond = timeline_sample_after(&self->history.run, position, 0);
    return beyond > position ? loader_fast_forward(self, beyond, err) : RIFFLE_OK;
}

riffle_status riffle_skip(riffle_loader *loader, uint64_t first, uint64_t count,
                          riffle_error *err) {
    err = ERROR_OR_SCRATCH(err);
    TRY(REQUIRE(loader, err));
    return loader_tag_rank(loader, skip(loader, (span){first, count}, err), err);
}
