#include "shuffle/stream.h"

#include "base/prefetch.h"
#include "shuffle/keys.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* So many documents in a row without a sample are taken to mean that a filter lets none pass.
 * Without a limit, the search for a sample might never end. */
enum { EMPTY_DOCUMENTS_MAX = 1 << 22 };

struct stream {
    const stream_spec *spec;
    uint64_t seq_len;
    group_counter counter;
    turn_observer observer;
    const change *last;
    size_t next_scheduled;
    stream_point at_last_change;

    /* From `base` to the position `horizon`, the mixture takes turns and nothing else happens: no
     * change, no end of a group, and no source that runs out. Moving within that stretch is
     * free. */
    stream_point base;
    uint64_t position, horizon;
    stream_stop stop;
    weighting in_force, candidate;
    mixture mixture;
    uint64_t periods;
    /* The base before the last stream_prepare, and whether that ended in a stop. */
    stream_point unprepared;
    bool stopped_in_prepare;

    /* Both are by share of `in_force`. With thousands of sources that run out, a stream passes as
     * many horizons, so the work at each keeps to such compact arrays. */
    uint64_t *remaining; /* see source_plan_remaining */
    uint64_t *quotas;    /* scratch */
};

size_t stream_state_bytes(const stream_spec *spec) {
    return sizeof(stream_state) + 2 * sizeof(cursor) * spec->source_count;
}

stream_point stream_state_now(const stream_state *self) {
    stream_point now = self->now;
    now.cursors = (cursor *)self->cursors;
    return now;
}

stream_point stream_state_at_last_change(const stream_state *self, const stream_spec *spec) {
    stream_point at_last_change = self->at_last_change;
    at_last_change.cursors = (cursor *)self->cursors + spec->source_count;
    return at_last_change;
}

void stream_state_fill(stream_state *self, const stream_spec *spec, const change *last,
                       const stream_point *now, const stream_point *at_last_change) {
    *self = (stream_state){last, *now, *at_last_change};
    memcpy(self->cursors, now->cursors, spec->source_count * sizeof(cursor));
    memcpy(self->cursors + spec->source_count, at_last_change->cursors,
           spec->source_count * sizeof(cursor));
}

/* Always entering at turn 0 would starve light sources, whose first turn comes late. */
uint64_t stream_entry_phase(uint64_t seed, uint64_t position) {
    return position == 0 ? 0 : key_derive(key_derive(seed, KEY_MIXTURE), position) % COUNT_MAX;
}

void weights_in_force(const segment_settings *settings, const stream_point *at, weighting *out) {
    out->count = 0;
    for (size_t i = 0; i < at->weights->count; i++) {
        const uint32_t s = at->weights->shares[i].source;
        if (!source_plan_is_exhausted(&settings->plans[s], &at->cursors[s]))
            out->shares[out->count++] = at->weights->shares[i];
    }
    weighting_reduce(out);
}

riffle_status stream_create(const stream_spec *spec, uint64_t seq_len, group_counter counter,
                            stream **out, riffle_error *err) {
    const uint32_t sources = spec->source_count;
    stream *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    *self = (stream){.spec = spec,
                     .seq_len = seq_len,
                     .counter = counter,
                     .at_last_change.cursors = calloc(sources, sizeof(cursor)),
                     .base.cursors = calloc(sources, sizeof(cursor)),
                     .unprepared.cursors = calloc(sources, sizeof(cursor)),
                     .remaining = calloc(sources, sizeof(uint64_t)),
                     .in_force.shares = calloc(sources, sizeof(share)),
                     .candidate.shares = calloc(sources, sizeof(share)),
                     .quotas = calloc(sources, sizeof(uint64_t))};
    if (!self->at_last_change.cursors || !self->base.cursors || !self->unprepared.cursors ||
        !self->remaining || !self->in_force.shares || !self->candidate.shares || !self->quotas ||
        mixture_init(&self->mixture, sources, err) != RIFFLE_OK) {
        stream_destroy(self);
        return FAIL_MEMORY(err);
    }
    *out = self;
    return RIFFLE_OK;
}

void stream_destroy(stream *self) {
    if (!self)
        return;
    mixture_free(&self->mixture);
    free(self->at_last_change.cursors);
    free(self->base.cursors);
    free(self->unprepared.cursors);
    free(self->remaining);
    free(self->in_force.shares);
    free(self->candidate.shares);
    free(self->quotas);
    free(self);
}

uint64_t stream_position(const stream *self) {
    return self->position;
}

stream_stop stream_stopped(const stream *self) {
    return self->stop;
}

const change *stream_last_change(const stream *self) {
    return self->last;
}

const source_plan *stream_plan(const stream *self, uint32_t source) {
    return &self->last->settings->plans[source];
}

void stream_observe(stream *self, turn_observer observer) {
    self->observer = observer;
}

uint64_t stream_period_count(const stream *self) {
    return self->periods;
}

static void copy_point(const stream *self, stream_point *to, const stream_point *from) {
    memcpy(to->cursors, from->cursors, self->spec->source_count * sizeof(cursor));
    *to = (stream_point){from->position, from->phase, from->weights, to->cursors};
}

/* Takes a point from the base to the stream's position. It may be the base itself. Returns how many
 * turns each share of `in_force` has had on the way. */
static const uint64_t *catch_up(stream *self, stream_point *point) {
    const uint64_t turns = self->position - point->position, period = self->mixture.period;
    const uint64_t *counts = mixture_counts(&self->mixture, turns);
    for (size_t i = 0, count = self->in_force.count; i < count; i++) {
        if (counts[i] == 0)
            continue;
        cursor *at = &point->cursors[self->in_force.shares[i].source];
        at->given += counts[i];
        if (at->next.group_samples > 0)
            at->next.index += counts[i];
    }
    point->position = self->position;
    point->phase = period ? (point->phase + turns) % period : 0;
    return counts;
}

static void move_base(stream *self) {
    const span positions = {self->base.position, self->position - self->base.position};
    const uint64_t *counts = catch_up(self, &self->base);
    for (size_t i = 0, count = self->in_force.count; i < count; i++)
        self->remaining[i] -= counts[i];
    if (self->observer.note)
        self->observer.note(self->observer.context, positions, &self->in_force, counts);
}

static uint64_t remaining_samples(const stream *self, uint32_t s) {
    return source_plan_remaining(stream_plan(self, s), &self->base.cursors[s]);
}

static bool is_exhausted(const stream *self, uint32_t s) {
    return source_plan_is_exhausted(stream_plan(self, s), &self->base.cursors[s]);
}

bool stream_is_exhausted_at_stop(const stream *self, uint32_t source) {
    return self->stop != STOP_NONE && is_exhausted(self, source);
}

static void find_remaining(stream *self) {
    for (size_t i = 0; i < self->in_force.count; i++)
        self->remaining[i] = remaining_samples(self, self->in_force.shares[i].source);
}

static void begin_period(stream *self, uint64_t phase) {
    mixture_set(&self->mixture, &self->in_force);
    self->base.phase = self->mixture.period ? phase % self->mixture.period : 0;
    self->periods++;
}

/* After the base has got other weights: begins a new period, unless those in force are the same. */
static void apply_weights(stream *self) {
    weights_in_force(self->last->settings, &self->base, &self->candidate);
    if (weighting_equals(&self->candidate, &self->in_force))
        return;
    const weighting old = self->in_force;
    self->in_force = self->candidate;
    self->candidate = old;
    find_remaining(self);
    begin_period(self, stream_entry_phase(self->last->settings->seed, self->position));
}

/* Begins a new period without the sources that have just run out, if there are any. */
static void drop_exhausted(stream *self) {
    const segment_settings *settings = self->last->settings;
    const size_t count = self->in_force.count;
    share *shares = self->in_force.shares;
    uint64_t *remaining = self->remaining;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t s = shares[i].source;
        if (remaining[i] == 0 && is_exhausted(self, s))
            continue;
        remaining[kept] = remaining[i];
        shares[kept++] = shares[i];
    }
    if (kept == count)
        return;
    self->in_force.count = kept;
    weighting_reduce(&self->in_force);
    begin_period(self, stream_entry_phase(settings->seed, self->position));
}

/* Passes the entries of the schedule that are due. Returns the last one's weights, or NULL. */
static const weighting *take_due_weights(stream *self) {
    const segment_settings *settings = self->last->settings;
    const uint64_t tokens = segment_tokens_at(settings, self->position);
    const weighting *weights = NULL;
    while (self->next_scheduled < settings->schedule_count &&
           settings->schedule[self->next_scheduled].at_tokens <= tokens)
        weights = &settings->schedule[self->next_scheduled++].weights;
    return weights;
}

static void load(stream *self, const change *last, const stream_point *now,
                 const stream_point *at_last_change) {
    self->last = last;
    self->position = now->position;
    self->stopped_in_prepare = false;
    copy_point(self, &self->base, now);
    copy_point(self, &self->at_last_change, at_last_change);
    self->next_scheduled = 0;
    take_due_weights(self);
    weights_in_force(last->settings, &self->base, &self->in_force);
    find_remaining(self);
    begin_period(self, now->phase);
}

static void take_changes(stream *self) {
    for (const change *next; (next = self->last->next) && next->position <= self->position;) {
        if (next->kind == CHANGE_SEGMENT) {
            load(self, next, &next->start, &next->at_last_change);
            continue;
        }
        self->last = next;
        if (next->kind == CHANGE_WEIGHTS)
            self->base.weights = &next->weights;
        apply_weights(self);
        copy_point(self, &self->at_last_change, &self->base);
    }
}

static stream_stop find_stop(const stream *self) {
    const segment_settings *settings = self->last->settings;
    if (settings->lacks_sources || (self->seq_len != 0 && settings->seq_len != self->seq_len))
        return STOP_BLOCKED;
    if (settings->stops_when_exhausted && self->in_force.count < self->base.weights->count)
        return STOP_EXHAUSTED;
    /* Even an endless stream ends, so that a position in tokens fits 63 bits. */
    const bool is_full = segment_tokens_at(settings, self->position + 1) > COUNT_MAX;
    return self->in_force.count == 0 || is_full ? STOP_END : STOP_NONE;
}

/* A source's first group is counted only just before its first turn, so that a start with many
 * sources is quick. Returns how many turns come before the first that needs such a count. */
static uint64_t turns_before_uncounted(stream *self) {
    uint64_t uncounted = 0;
    for (size_t i = 0, count = self->in_force.count; i < count; i++)
        uncounted += self->quotas[i] = self->remaining[i] == 0;
    return uncounted ? mixture_turns_until(&self->mixture, self->quotas) - 1 : UINT64_MAX;
}

/* If the very next turn needs a group counted, the horizon is the base itself. */
static void find_horizon(stream *self) {
    const segment_settings *settings = self->last->settings;
    mixture_enter(&self->mixture, self->base.phase);
    self->stop = find_stop(self);
    self->horizon = self->position;
    if (self->stop != STOP_NONE)
        return;
    uint64_t end = settings->position + (COUNT_MAX - settings->tokens) / settings->seq_len;
    if (self->last->next)
        end = min_u64(end, self->last->next->position);
    if (self->next_scheduled < settings->schedule_count)
        end = min_u64(
            end, segment_position_at(settings, settings->schedule[self->next_scheduled].at_tokens));
    const uint64_t turns =
        min_u64(mixture_turns_until(&self->mixture, self->remaining), turns_before_uncounted(self));
    self->horizon += min_u64(turns, end - self->position);
}

/* Takes the source of a share of `in_force` on to a group that has samples, unless it runs out
 * first. */
static riffle_status enter_group(stream *self, size_t share, riffle_error *err) {
    const uint32_t s = self->in_force.shares[share].source;
    const source_plan *plan = stream_plan(self, s);
    sample_index *at = &self->base.cursors[s].next;
    uint64_t empty = 0, in_epoch = 0; /* documents in a row that give no sample */
    for (; !is_exhausted(self, s); *at = source_plan_next_group(plan, at)) {
        TRY(self->counter.count(self->counter.context, s, at, err));
        if (at->group_samples > 0)
            break;
        const epoch_plan *epoch = source_plan_epoch(plan, at->epoch);
        const span places = epoch_plan_group_places(epoch, at->group);
        empty += places.count;
        in_epoch = (places.first > 0 ? in_epoch : 0) +
                   (epoch_plan_repacks(epoch, at->group) ? 0 : places.count);
        if (empty >= EMPTY_DOCUMENTS_MAX || in_epoch == epoch->places)
            return FAIL(err, RIFFLE_ERR_SETTINGS,
                        "source `%s`: %" PRIu64 " documents in a row give no sample; check "
                        "`min_length`, `max_length`, `overlong` and `tail` against their lengths",
                        plan->source.name, min_u64(empty, epoch->places));
    }
    self->remaining[share] = remaining_samples(self, s);
    return RIFFLE_OK;
}

static riffle_status arrive_at_horizon(stream *self, riffle_error *err) {
    self->position = self->horizon;
    move_base(self);
    for (size_t i = 0; i < self->in_force.count; i++) {
        if (self->remaining[i] > 0)
            continue;
        const uint32_t s = self->in_force.shares[i].source;
        sample_index *at = &self->base.cursors[s].next;
        if (at->group_samples > 0 && at->index == at->group_samples) {
            *at = source_plan_next_group(stream_plan(self, s), at);
            TRY(enter_group(self, i, err));
        }
    }
    const weighting *due = take_due_weights(self);
    if (due) {
        self->base.weights = due;
        apply_weights(self);
    } else {
        drop_exhausted(self);
    }
    take_changes(self);
    find_horizon(self);
    return RIFFLE_OK;
}

riffle_status stream_prepare(stream *self, riffle_error *err) {
    if (self->horizon > self->position || self->stop != STOP_NONE)
        return RIFFLE_OK;
    copy_point(self, &self->unprepared, &self->base);
    do {
        TRY(enter_group(self, mixture_at(&self->mixture, 0).leaf, err));
        drop_exhausted(self);
        find_horizon(self);
    } while (self->horizon == self->position && self->stop == STOP_NONE);
    self->stopped_in_prepare = self->stop != STOP_NONE;
    return RIFFLE_OK;
}

riffle_status stream_advance(stream *self, uint64_t position, riffle_error *err) {
    while (self->position < position && self->stop == STOP_NONE) {
        if (position < self->horizon)
            self->position = position;
        else if (self->horizon > self->position)
            TRY(arrive_at_horizon(self, err));
        else
            TRY(stream_prepare(self, err));
    }
    return RIFFLE_OK;
}

/* How many turns lie between the base and the source's first sample after it has `given` so many,
 * if the weights stay as they are. */
static uint64_t turns_before(stream *self, uint32_t source, uint64_t given) {
    const uint64_t quota = given - self->base.cursors[source].given + 1;
    for (size_t i = 0; i < self->in_force.count; i++)
        self->quotas[i] = self->in_force.shares[i].source == source ? quota : 0;
    return mixture_turns_until(&self->mixture, self->quotas) - 1;
}

static void rebase(stream *self) {
    move_base(self);
    find_horizon(self);
}

static bool has_share(const weighting *weights, uint32_t source) {
    for (size_t i = 0; i < weights->count; i++)
        if (weights->shares[i].source == source)
            return true;
    return false;
}

/* Whether the source has weight, or will get some before `end`. Without this check, a search for
 * its turn would count the other sources' groups up to `end`, or for ever. */
static bool may_get_turns(const stream *self, uint32_t source, uint64_t end) {
    const segment_settings *settings = self->last->settings;
    if (is_exhausted(self, source))
        return false;
    bool found = has_share(self->base.weights, source);
    for (size_t i = self->next_scheduled; !found && i < settings->schedule_count; i++)
        found = has_share(&settings->schedule[i].weights, source);
    for (const change *at = self->last->next; !found && at && at->position < end; at = at->next)
        found = at->kind == CHANGE_WEIGHTS && has_share(&at->weights, source);
    return found;
}

riffle_status stream_advance_to_turn(stream *self, uint32_t source, uint64_t passed, uint64_t end,
                                     bool *is_there, riffle_error *err) {
    rebase(self);
    const uint64_t given = self->base.cursors[source].given + passed;
    *is_there = false;
    while (self->position < end && self->stop == STOP_NONE && may_get_turns(self, source, end)) {
        TRY(stream_prepare(self, err));
        const uint64_t turns = turns_before(self, source, given);
        if (turns == 0) {
            *is_there = self->stop == STOP_NONE;
            break;
        }
        const uint64_t reach = min_u64(end, self->horizon) - self->position;
        TRY(stream_advance(self, self->position + min_u64(turns, reach), err));
        rebase(self);
    }
    return RIFFLE_OK;
}

void stream_peek(stream *self, uint32_t *source, sample_index *sample) {
    assert(self->horizon > self->position);
    const mixture_pick turn = mixture_at(&self->mixture, self->position - self->base.position);
    *source = self->in_force.shares[turn.leaf].source;
    cursor at = self->base.cursors[*source];
    at.given += turn.earlier;
    at.next.index += turn.earlier;
    *sample = source_plan_next(stream_plan(self, *source), &at);
}

bool stream_guess_source(stream *self, uint64_t position, uint32_t *source) {
    if (self->stop != STOP_NONE || position - self->base.position > COUNT_MAX)
        return false;
    const mixture_pick turn = mixture_at(&self->mixture, position - self->base.position);
    *source = self->in_force.shares[turn.leaf].source;
    return true;
}

void stream_prefetch(const stream *self, uint32_t source) {
    prefetch_bytes(&self->base.cursors[source], sizeof(cursor));
    prefetch_bytes(stream_plan(self, source), sizeof(source_plan));
}

void stream_get_state(stream *self, stream_state *state) {
    stream_point now = stream_state_now(state),
                 at_last_change = stream_state_at_last_change(state, self->spec);
    copy_point(self, &now, self->stopped_in_prepare ? &self->unprepared : &self->base);
    catch_up(self, &now);
    copy_point(self, &at_last_change, &self->at_last_change);
    state->last = self->last;
    state->now = now;
    state->at_last_change = at_last_change;
}

static void resume_from(stream *self, const change *last, const stream_point *now,
                        const stream_point *at_last_change) {
    load(self, last, now, at_last_change);
    take_changes(self);
    find_horizon(self);
}

void stream_set_state(stream *self, const stream_state *state) {
    const stream_point now = stream_state_now(state),
                       at_last_change = stream_state_at_last_change(state, self->spec);
    resume_from(self, state->last, &now, &at_last_change);
}

void stream_go_to_segment(stream *self, const timeline *run, uint64_t position, bool always) {
    const change *segment = run->first;
    for (const change *at = segment->next; at && at->position <= position; at = at->next)
        if (at->kind == CHANGE_SEGMENT)
            segment = at;
    if (always || position < self->position || segment->position > self->position)
        resume_from(self, segment, &segment->start, &segment->at_last_change);
}
