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
    storage how;
    reference_events events;
    checker check;
    riffle_loader *loader;
    uint64_t
        same_since; /* the loader's sources and length have been the same from this position on */
    bool lacks_a_source; /* that an earlier segment may have had, or has another packing or
                            `exclude` list */
    int save_count;
    save saves[SAVES_MAX];
} series;

static uint64_t position_of(const series *self) {
    return riffle_position(self->loader);
}

static void recompute(series *self) {
    checker_free(&self->check);
    self->check = checker_with_events(&self->first, &self->events, REFERENCE_SAMPLES);
    self->check.job = &self->opened; /* which knows all the shards */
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

static void edit(series *self, reference_job *job) {
    static uint64_t restarts;
    int s = (int)random_below(4);
    s = job->sources[s].name ? s : 0;
    reference_source *source = &job->sources[s];
    switch (random_below(20)) {
    case 0:
        source->weight = source->weight ? 1 + random_below(6) : 0;
        break;
    case 1:
    case 2:
        random_passes(job, s);
        break;
    case 3:
        random_schedule(job, REFERENCE_SAMPLES / 2);
        break;
    case 4:
        source->is_absent = !source->is_absent && !is_only_one(job, s);
        random_schedule(job, REFERENCE_SAMPLES / 2);
        self->lacks_a_source = true;
        break;
    case 5:
        source->restart = ++restarts;
        if (random_below(2))
            break;
        random_packing(job, s);
        self->lacks_a_source = true;
        break;
    case 6:
        job->stops_when_exhausted = random_below(4) == 0;
        break;
    case 7:
        random_group_documents(job, s);
        break;
    case 8:
    case 9:
        random_exclusions(job, s);
        self->lacks_a_source = true;
        break;
    case 10:
    case 11:
    case 12:
        random_growth(job, s);
        break;
    case 13:
    case 14:
        random_padding(job);
        break;
    default:
        random_length(job, self->ranks->draw_length());
    }
}

/* Edits the settings of a checkpoint for a resume, and adds to the files. */
static void prepare_resume(series *self, reference_job *job) {
    /* A rollback finds the files as they are, and not as they were. */
    for (int s = 0; job->sources[s].name; s++) {
        memcpy(job->sources[s].shards, self->opened.sources[s].shards, sizeof job->sources->shards);
        job->sources[s].grows = self->opened.sources[s].grows;
    }
    for (uint64_t edits = random_below(4); edits > 0; edits--)
        edit(self, job);
    for (int s = 0; job->sources[s].name; s++)
        if (reference_stored_tokens(&job->sources[s]) !=
            reference_stored_tokens(&self->opened.sources[s])) {
            self->how.files = 1 + (int)random_below(3);
            self->ranks->write(job, self->how);
            break;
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
    prepare_resume(self, &event.job);
    if (self->lacks_a_source || event.job.seq_len != self->opened.seq_len ||
        step + 1 < self->save_count || self->same_since > event.position)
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

static void check_counts(series *self) {
    const char *mismatch = checker_counts(&self->check, self->loader);
    cr_assert_null(mismatch, "%s", mismatch);
}

/* Returns false once the reference is too short to go on. */
static bool act_at_random(series *self) {
    switch (random_below(10)) {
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
    case 8:
        resume(self);
        break;
    case 6:
        seek(self);
        break;
    case 7:
        if (!self->lacks_a_source)
            trace(self);
        break;
    default:
        break;
    }
    if (position_of(self) > REFERENCE_SAMPLES - 350)
        return false;
    MUST_FOLLOW(&self->check, self->loader, random_below(5));
    check_counts(self);
    return true;
}

/* A loader has one `seq_len`, so this replays the samples from `first` on that have the same.
 * Returns where they end. */
static uint64_t replay(series *self, uint64_t first) {
    char extra[128];
    const uint64_t seq_len = job_at(self, first)->seq_len;
    uint64_t end = first;
    while (end < self->check.count && self->check.samples[end].seq_len == seq_len)
        end++;
    snprintf(extra, sizeof extra, "replay=true journal=%s/journal.jsonl seq_len=%lu", self->folder,
             seq_len);
    self->loader = self->ranks->open(random_below(2) ? &self->first : &self->opened, extra);
    MUST(riffle_seek(self->loader, first, &problem));
    MUST_FOLLOW(&self->check, self->loader, SIZE_MAX);
    check_counts(self);
    trace(self);
    MUST(riffle_close(self->loader));
    self->ranks->barrier();
    return end;
}

void random_calls(const rank_operations *ranks, int number, int actions) {
    series *self = calloc(1, sizeof *self);
    self->ranks = ranks;
    snprintf(self->folder, sizeof self->folder, "ckpt-%d", number);
    if (random_below(2))
        snprintf(self->extra, sizeof self->extra, "journal=%s/journal.jsonl", self->folder);
    self->opened = self->first = random_job_of_length(ranks->draw_length());
    self->how.files = 1 + (int)random_below(3);
    self->how.width = 2 << random_below(2);
    ranks->write(&self->first, self->how);
    recompute(self);
    self->loader = ranks->open(&self->first, self->extra);
    cr_assert_lt(2 * actions + 1, SAVES_MAX);
    while (actions-- > 0 && act_at_random(self))
        continue;
    make_save(self);
    MUST(riffle_close(self->loader));
    ranks->barrier();
    for (uint64_t first = 0; (first = replay(self, first)) < self->check.count;)
        continue;
    checker_free(&self->check);
    free(self);
}
