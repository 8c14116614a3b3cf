/* Changing a running stream: weights and skips. */
#include "runtime/loader/loader.h"
#include "runtime/settings/weights.h"
#include "shuffle/keys.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A stage that does not know the position may see a change where the others see none, or the
 * reverse. So `changes` comes back as true of any rank. */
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

static riffle_status summarise(riffle_loader *self, riffle_error *err) {
    proposal summary = {0};
    stream_state *state = loader_snapshot(self);
    riffle_status status = history_propose_summary(&self->history, state, &summary, err);
    if (status == RIFFLE_OK && summary.entry) {
        status = history_adopt(&self->history, &summary, NULL, false, state, err);
        stream_set_state(self->stream, state);
        if (saver_is_idle(self->saver))
            history_collect(&self->history);
    }
    proposal_clear(&summary);
    TRY(status);
    return history_write(&self->history, self->generation, err);
}

static riffle_status take_effect(riffle_loader *self, proposal *next, riffle_error *err) {
    const stream_state *before = loader_snapshot(self);
    TRY(history_adopt(&self->history, next, before->last, true, NULL, err));
    stream_set_state(self->stream, before);
    self->snapshot_is_current = false;
    TRY(history_write(&self->history, self->generation, err));
    return summarise(self, err);
}

/* With no entry, the request changes nothing. */
static riffle_status make_change(riffle_loader *self, communicator *ranks, riffle_status status,
                                 uint64_t request, proposal *next, riffle_error *err) {
    if (status == RIFFLE_OK && next->entry && self->catalog.job.replay)
        status =
            FAIL(err, RIFFLE_ERR_USAGE,
                 "a replay makes only the journal's changes; turn `replay` off to make others");
    if (status == RIFFLE_OK)
        status = loader_begin_use(self, err);
    bool changes = next->entry != NULL;
    TRY(agree_on_request(self, ranks, status, request, &changes, err));
    if (!next->entry)
        return changes ? comm_agree(ranks, RIFFLE_OK, err) : RIFFLE_OK;
    status = read_ahead_drain_checked(self->read_ahead, err);
    if (status == RIFFLE_ERR_TIMEOUT)
        return status;
    if (status == RIFFLE_OK)
        status = take_effect(self, next, err);
    history_settle(&self->history);
    if (comm_agree(ranks, status, err) == RIFFLE_OK)
        return loader_restart_read_ahead(self, err);
    read_ahead_fail(self->read_ahead, err);
    return err->status;
}

riffle_status loader_check_weights(const riffle_loader *self, const weight_list *weights,
                                   riffle_error *err) {
    const change *last = stream_last_change(self->stream);
    if (last->settings->lacks_sources)
        return history_explain_block(&self->history, last, err);
    json_t *names = json_object();
    bool whole = true;
    for (uint32_t s = 0; whole && s < self->catalog.spec.source_count; s++)
        whole = last->settings->epochs[s] == 0 ||
                json_object_set_new(names, self->catalog.stream_sources[s].name, json_true()) == 0;
    const riffle_status status = whole ? weights_check(weights, names, err) : FAIL_MEMORY(err);
    json_decref(names);
    return status;
}

static riffle_status propose_weights(riffle_loader *self, const weight_list *weights,
                                     uint64_t *request, proposal *out, riffle_error *err) {
    TRY(loader_check_weights(self, weights, err));
    const stream_state *now = loader_snapshot(self);
    json_t *event = json_pack("{ss sI so}", "event", "weights", "position",
                              (json_int_t)now->now.position, "weights", weights_to_json(weights));
    TRY(history_propose(&self->history, now->last, event, out, err));
    const weighting *next = &out->entry->change.weights;
    for (size_t i = 0; i < next->count; i++)
        *request = key_derive(*request + next->shares[i].source, next->shares[i].weight);
    if (weighting_equals(next, now->now.weights))
        proposal_clear(out);
    return RIFFLE_OK;
}

riffle_status loader_set_weights(riffle_loader *self, communicator *ranks, riffle_status status,
                                 const weight_list *weights, bool *changed, riffle_error *err) {
    proposal next = {0};
    uint64_t request = CHANGE_WEIGHTS;
    if (status == RIFFLE_OK)
        status = propose_weights(self, weights, &request, &next, err);
    *changed = next.entry != NULL;
    status = make_change(self, ranks, status, request, &next, err);
    proposal_clear(&next);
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

/* After a seek back, the skips of later changes may yet be voided, so they count only in a replay.
 */
static bool is_skipped_already(const riffle_loader *self, span samples) {
    const change *last = stream_last_change(self->stream);
    const timeline so_far = {.skipped = {.items = last->skips, .count = last->skip_count}};
    const bool is_settled =
        self->catalog.job.replay || samples.first < stream_position(self->stream);
    return timeline_sample_after(is_settled ? &self->history.run : &so_far, samples.first, 0) >=
           span_end(samples);
}

static riffle_status propose_skip(riffle_loader *self, span samples, proposal *out,
                                  riffle_error *err) {
    const uint64_t position = stream_position(self->stream);
    if (samples.first > COUNT_MAX || samples.count > COUNT_MAX - samples.first)
        return FAIL(err, RIFFLE_ERR_USAGE, "riffle_skip: the range ends past sample 2^62");
    if (is_skipped_already(self, samples))
        return RIFFLE_OK;
    if (samples.first < position)
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "cannot skip from sample %" PRIu64 ": the stream is at %" PRIu64
                    " already; restore or seek to before it first",
                    samples.first, position);
    json_t *event =
        json_pack("{ss sI sI sI}", "event", "skip", "position", (json_int_t)position, "first",
                  (json_int_t)samples.first, "count", (json_int_t)samples.count);
    return history_propose(&self->history, stream_last_change(self->stream), event, out, err);
}

static riffle_status skip(riffle_loader *self, span samples, riffle_error *err) {
    proposal next = {0};
    const riffle_status status =
        make_change(self, self->stream_comm, propose_skip(self, samples, &next, err),
                    key_derive(samples.first, samples.count), &next, err);
    proposal_clear(&next);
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
