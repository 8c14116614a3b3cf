#include "tests/support/random_calls.h"

#include <stdio.h>
#include <stdlib.h>

enum { REFERENCE_SAMPLES = 900, SAVES_MAX = REFERENCE_EVENTS_MAX };

typedef struct save {
    uint64_t position;
    reference_events events;
} save;

typedef struct series {
    const rank_operations *ranks;
    char folder[32], extra[64];
    reference_job first, opened; /* the settings of the start, and of the loader that is open */
    reference_events events;
    checker check;
    riffle_loader *loader;
    uint64_t same_since; /* the loader's sources have been as they are from this position on */
    int save_count;
    save saves[SAVES_MAX];
} series;

static uint64_t position_of(const series *self) {
    return riffle_position(self->loader);
}

static void recompute(series *self) {
    checker_free(&self->check);
    self->check = checker_with_events(&self->first, &self->events, REFERENCE_SAMPLES);
}

static void forget_after(reference_events *events, uint64_t position) {
    while (events->count > 0 && events->items[events->count - 1].position > position)
        events->count--;
}

static const reference_job *job_at(const series *self, uint64_t position) {
    const reference_job *job = &self->first;
    for (size_t i = 0; i < self->events.count && self->events.items[i].position <= position; i++)
        job = self->events.items[i].resumes ? &self->events.items[i].job : job;
    return job;
}

static void add_event(series *self, const reference_event *event) {
    forget_after(&self->events, event->position);
    self->events.items[self->events.count++] = *event;
    recompute(self);
}

static void set_weights(series *self) {
    reference_event event = {position_of(self)};
    const reference_job *job = job_at(self, event.position);
    riffle_weight given[REFERENCE_SOURCES_MAX];
    random_weights(job, event.weights);
    size_t count = 0;
    for (int s = 0; job->sources[s].name; s++)
        if (!job->sources[s].is_absent)
            given[count++] = (riffle_weight){job->sources[s].name, (double)event.weights[s] / 10};
    MUST(riffle_set_weights(self->loader, given, count, &problem));
    add_event(self, &event);
}

static void skip(series *self) {
    reference_event event = {position_of(self)};
    event.skip_first = event.position + (random_below(2) ? random_below(60) : 0);
    event.skip_count = 1 + random_below(40);
    /* To Riffle, a skip of samples that are skipped already is no change, so it keeps the
     * changes at later positions. The reference would drop those, so this case is left out. */
    if (checker_is_skipped(&self->check, event.skip_first + event.skip_count - 1))
        return;
    MUST(riffle_skip(self->loader, event.skip_first, event.skip_count, &problem));
    add_event(self, &event);
    cr_assert(!checker_is_skipped(&self->check, position_of(self)) ||
              position_of(self) >= self->check.count);
}

static void make_save(series *self) {
    save *made = &self->saves[self->save_count];
    *made = (save){position_of(self), self->events};
    forget_after(&made->events, made->position);
    MUST(riffle_save(self->loader, self->folder, (uint64_t)self->save_count++, &problem));
}

static bool is_only_one(const reference_job *job, int source) {
    for (int s = 0; job->sources[s].name; s++)
        if (s != source && !job->sources[s].is_absent)
            return false;
    return true;
}

/* Makes one random edit of the settings. Returns whether the sources of the segment before are
 * still all there, so that a seek may go back into it. */
static bool edit(reference_job *job) {
    static uint64_t restarts;
    int s = (int)random_below(4);
    s = job->sources[s].name ? s : 0;
    reference_source *source = &job->sources[s];
    switch (random_below(8)) {
    case 0:
        source->weight = source->weight ? 1 + random_below(6) : 0;
        return true;
    case 1:
        source->epochs = random_below(5);
        return true;
    case 2:
        random_schedule(job, REFERENCE_SAMPLES / 2);
        return true;
    case 3:
        source->is_absent = !source->is_absent && !is_only_one(job, s);
        random_schedule(job, REFERENCE_SAMPLES / 2);
        return false;
    case 4:
        source->restart = ++restarts;
        return true;
    case 5:
        job->stops_when_exhausted = random_below(4) == 0;
        return true;
    case 6:
        source->restart = ++restarts;
        random_packing(job, s);
        return false;
    default:
        return true;
    }
}

static void resume(series *self) {
    if (self->save_count == 0 || random_below(3))
        make_save(self);
    const int step =
        random_below(3) ? self->save_count - 1 : (int)random_below((uint64_t)self->save_count);
    MUST(riffle_close(self->loader));
    self->ranks->barrier();
    self->events = self->saves[step].events;
    reference_event event = {self->saves[step].position, .resumes = true};
    event.job = *job_at(self, event.position);
    const bool keeps_sources = edit(&event.job);
    if (!keeps_sources || step + 1 < self->save_count || self->same_since > event.position)
        self->same_since = event.position;
    self->opened = event.job;
    self->loader = self->ranks->open(&self->opened, self->extra);
    MUST(riffle_restore(self->loader, self->folder, (uint64_t)step, &problem));
    cr_assert_eq(position_of(self), event.position);
    add_event(self, &event);
    /* The journal must hold this resume, whatever comes next. */
    make_save(self);
    MUST(riffle_save_wait(self->loader, &problem));
    self->ranks->barrier();
}

static bool has_later_events(const series *self) {
    return self->events.count > 0 &&
           self->events.items[self->events.count - 1].position > position_of(self);
}

static void seek(series *self) {
    const uint64_t last =
        self->check.count < REFERENCE_SAMPLES - 200 ? self->check.count : REFERENCE_SAMPLES - 200;
    if (last >= self->same_since)
        MUST(riffle_seek(self->loader, self->same_since + random_below(last - self->same_since + 1),
                         &problem));
}

static void trace(series *self) {
    const uint64_t number = random_below(self->check.count + 1);
    if (number == self->check.count)
        return;
    const char *mismatch = checker_trace(&self->check, self->loader, number);
    cr_assert_null(mismatch, "%s", mismatch);
}

/* Returns false once the reference is too short to go on. */
static bool act_at_random(series *self) {
    switch (random_below(9)) {
    case 0:
    case 1:
        /* Weights that happen to equal those in force are no change, and keep later changes. The
         * reference would drop those, so weights are set only if there are none. */
        if (!has_later_events(self))
            set_weights(self);
        break;
    case 2:
        skip(self);
        break;
    case 3:
        make_save(self);
        break;
    case 4:
    case 5:
        resume(self);
        break;
    case 6:
        seek(self);
        break;
    case 7:
        if (self->same_since == 0)
            trace(self);
        break;
    default:
        break;
    }
    if (position_of(self) > REFERENCE_SAMPLES - 350)
        return false;
    const char *mismatch = checker_follow(&self->check, self->loader, random_below(5));
    cr_assert_null(mismatch, "%s", mismatch);
    return true;
}

static void replay(series *self) {
    char extra[96];
    snprintf(extra, sizeof extra, "replay=true journal=%s/journal.jsonl", self->folder);
    self->loader = self->ranks->open(random_below(2) ? &self->first : &self->opened, extra);
    MUST_FOLLOW(&self->check, self->loader, SIZE_MAX);
    trace(self);
    MUST(riffle_close(self->loader));
}

void random_calls(const rank_operations *ranks, int number, uint64_t seq_len, int actions) {
    series *self = calloc(1, sizeof *self);
    self->ranks = ranks;
    snprintf(self->folder, sizeof self->folder, "ckpt-%d", number);
    if (random_below(2))
        snprintf(self->extra, sizeof self->extra, "journal=%s/journal.jsonl", self->folder);
    self->opened = self->first = random_job_of_length(seq_len);
    storage how = {.files = 1 + (int)random_below(3)};
    how.width = 2 << random_below(2);
    ranks->write(&self->first, how);
    recompute(self);
    self->loader = ranks->open(&self->first, self->extra);
    cr_assert_lt(2 * actions + 1, SAVES_MAX);
    while (actions-- > 0 && act_at_random(self))
        continue;
    make_save(self);
    MUST(riffle_close(self->loader));
    ranks->barrier();
    replay(self);
    checker_free(&self->check);
    free(self);
}
