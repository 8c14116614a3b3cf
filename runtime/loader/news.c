/* What a running job tells of itself in its checkpoint folder. Rank 0 posts a snapshot when it
 * saves, now and then in riffle_next, and when the job ends. The status writer's thread makes the
 * file from that, and runtime/trace/folder_status.c reads it. */
#include "base/clock.h"
#include "runtime/history/json_fields.h"
#include "runtime/loader/loader.h"

#include <string.h>
#include <unistd.h>

#define POST_INTERVAL (10 * SECOND)

/* Rates are of the time since the older of two marks, and so of once to twice this long. */
#define MARK_INTERVAL (300 * SECOND)

/* After the first few syncs, every so many also gather the readers' figures. */
enum { SYNCS_PER_GATHERING = 16 };

typedef struct news_snapshot {
    const char *state;
    riffle_error failure;
    uint64_t failed_batches; /* `now.batches` at that failure */
    time_t started, time, readers_time;
    uint64_t run, generation;
    uint64_t step, step_batches; /* that the trainer named last, and `now.batches` then */
    uint64_t gap;                /* since the last snapshot */
    news_mark since, now;
    slow_readers readers;
    uint64_t checkpoint[]; /* a snapshot */
} news_snapshot;

static size_t snapshot_bytes(const riffle_loader *self) {
    return sizeof(news_snapshot) + loader_snapshot_bytes(self);
}

static json_t *describe_job(const riffle_loader *self, const news_snapshot *taken) {
    const history *history = &self->history;
    return json_pack("{ss si so so ss ss so}", "host", self->news.host.text, "process", getpid(),
                     "slurm_job", json_of_nonzero(history->slurm_job), "ranks",
                     number(history->ranks), "engine",
                     self->is_collective ? "collective" : "direct", "started",
                     utc_of(taken->started).text, "batches", number(taken->now.batches));
}

static json_t *describe_recent(const riffle_loader *self, const news_snapshot *taken) {
    const news_mark *since = &taken->since, *now = &taken->now;
    if (since->time == 0 || now->batches == since->batches)
        return json_null();
    const uint64_t batches = now->batches - since->batches;
    const uint64_t call_tokens = loader_call_samples(self) * self->catalog.job.seq_len;
    return json_pack("{so so so so so ss}", "elapsed_ns", number(now->time - since->time),
                     "batches", number(batches), "tokens", number(batches * call_tokens), "wait_ns",
                     number(now->waited - since->waited), "readers",
                     slow_readers_encode(&taken->readers), "readers_time",
                     utc_of(taken->readers_time).text);
}

/* On the writer's thread. What it reads of the loader is fixed after opening. */
static json_t *render(const void *copy, const void *loader) {
    const riffle_loader *self = loader;
    const news_snapshot *taken = copy;
    const history *history = &self->history;
    return json_pack(
        "{ss ss so so so so so so so so so so}", "state", taken->state, "time",
        utc_of(taken->time).text, "interval_ns", number(taken->gap), "error",
        taken->failure.status != RIFFLE_OK ? json_of_text(taken->failure.message) : json_null(),
        "job", describe_job(self, taken), "run", json_of_id(taken->run), "generation",
        number(taken->generation), "step", number(taken->step), "batches_since_step",
        number(taken->now.batches - taken->step_batches), "journal",
        history->is_named ? json_of_text(history->journals[JOURNAL_RESTORED]) : json_null(),
        "recent", describe_recent(self, taken), "checkpoint",
        loader_render_snapshot(taken->checkpoint, self));
}

riffle_status news_start(riffle_loader *self, riffle_error *err) {
    const job_settings *job = &self->catalog.job;
    self->news.host = process_host();
    if (self->rank_place.number != 0 || job->evaluation || job->replay)
        return RIFFLE_OK;
    news_snapshot *next = self->news.snapshot = calloc(1, snapshot_bytes(self));
    if (!next)
        return FAIL_MEMORY(err);
    next->started = time(NULL);
    next->now.time = clock_now();
    const status_writer_spec spec = {snapshot_bytes(self), render, self};
    return status_writer_create(&spec, &self->news.writer, err);
}

static news_mark take_mark(riffle_loader *self) {
    news *news = &self->news;
    const read_ahead_totals totals = read_ahead_get_totals(self->read_ahead);
    const news_mark now = {clock_now(), self->batches, totals.waited, totals.own,
                           totals.reads.bytes};
    if (news->newer.time == 0 && self->batches > 0)
        news->older = news->newer = now;
    if (news->newer.time != 0 && now.time - news->newer.time >= MARK_INTERVAL &&
        now.batches > news->newer.batches) {
        news->older = news->newer;
        news->newer = now;
    }
    return now;
}

static reader_figures own_figures(const riffle_loader *self, const news_mark *now) {
    const news_mark *since = self->news.older.time ? &self->news.older : now;
    return (reader_figures){.elapsed = now->time - since->time,
                            .reading = now->reading - since->reading,
                            .waited = now->waited - since->waited,
                            .bytes = now->bytes - since->bytes,
                            .rank = self->job_comm->job_rank,
                            .reads = engine_reads(self->engine),
                            .host = self->news.host};
}

reader_figures news_own_figures(riffle_loader *self) {
    const news_mark now = take_mark(self);
    return own_figures(self, &now);
}

static void report_failed_write(riffle_loader *self) {
    riffle_error failure;
    if (status_writer_check(self->news.writer, &failure) != RIFFLE_OK)
        notify(&self->own_notices,
               "the status file was not written (%s); the job goes on, but `riffle status` may "
               "show only its saves",
               failure.message);
}

static void post(riffle_loader *self, const char *state, bool writes) {
    news *news = &self->news;
    news_snapshot *next = news->snapshot;
    const news_mark now = take_mark(self);
    next->state = next->failure.status != RIFFLE_OK ? "failed" : state;
    next->time = time(NULL);
    next->run = self->run;
    next->generation = self->generation;
    next->gap = now.time - next->now.time;
    next->since = news->older;
    next->now = now;
    reader_figures own = own_figures(self, &now);
    next->readers = news->readers.ranks > 1 ? news->readers : slow_readers_of(&own, 1);
    next->readers_time = news->readers.ranks > 1 ? news->readers_time : next->time;
    loader_take_snapshot(self, (snapshot *)next->checkpoint);
    status_writer_post(news->writer, next, writes);
    news->next_post = now.time + POST_INTERVAL;
    news->posted_position = stream_position(self->stream);
    report_failed_write(self);
}

static const char *state_of(const riffle_loader *self, const char *unless_ended) {
    return stream_stopped(self->stream) == STOP_END ? "ended" : unless_ended;
}

static void note_step(riffle_loader *self, uint64_t step) {
    self->news.snapshot->step = step;
    self->news.snapshot->step_batches = self->batches;
}

void news_note_save(riffle_loader *self, uint64_t step) {
    if (!self->news.writer)
        return;
    note_step(self, step);
    post(self, state_of(self, "running"), false);
}

void news_note_restore(riffle_loader *self, uint64_t step) {
    if (self->news.writer)
        note_step(self, step);
}

void news_note_outcome(riffle_loader *self, riffle_status status, const riffle_error *err) {
    news *news = &self->news;
    if (news->newer.time == 0)
        take_mark(self);
    if (!news->writer || status == RIFFLE_INTERRUPTED || status == RIFFLE_ERR_USAGE)
        return;
    /* A trainer can go on after some errors, as with new weights after a source has run out. */
    if (self->batches > news->snapshot->failed_batches)
        news->snapshot->failure.status = RIFFLE_OK;
    const bool is_first_failure =
        status != RIFFLE_OK && status != RIFFLE_END && news->snapshot->failure.status == RIFFLE_OK;
    if (is_first_failure) {
        news->snapshot->failure = *err;
        news->snapshot->failed_batches = self->batches;
    }
    if (news->next_post == 0)
        return;
    const bool has_just_ended = status == RIFFLE_END && strcmp(news->snapshot->state, "ended") != 0;
    if (is_first_failure || has_just_ended || clock_now() >= news->next_post)
        post(self, state_of(self, "running"), true);
}

void news_flush(riffle_loader *self) {
    news *news = &self->news;
    if (news->next_post == 0)
        return;
    if (news->posted_position != stream_position(self->stream))
        post(self, state_of(self, "running"), true);
    status_writer_await(news->writer, history_short_timeout(&self->history));
    report_failed_write(self);
}

void news_note_close(riffle_loader *self, riffle_status status, const riffle_error *err) {
    if (self->news.next_post == 0)
        return;
    if (status != RIFFLE_OK && self->news.snapshot->failure.status == RIFFLE_OK)
        self->news.snapshot->failure = *err;
    post(self, state_of(self, "closed"), true);
    news_flush(self);
}

bool news_release_timeline(riffle_loader *self) {
    if (!self->news.writer)
        return true;
    self->news.posted_position = UINT64_MAX;
    return status_writer_release(self->news.writer);
}

bool news_count_sync(riffle_loader *self) {
    const uint64_t count = ++self->news.syncs;
    return count % SYNCS_PER_GATHERING == 0 || (count & (count - 1)) == 0;
}

riffle_status news_gather(riffle_loader *self, communicator *ranks, riffle_error *err) {
    reader_figures own = news_own_figures(self);
    own.rank = ranks->job_rank;
    self->news.readers_time = time(NULL);
    return slow_readers_gather(ranks, &own, &self->news.readers, err);
}
