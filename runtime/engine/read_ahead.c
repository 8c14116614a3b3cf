#include "runtime/engine/read_ahead.h"

#include "base/clock.h"
#include "base/watchdog.h"
#include "base/worker.h"

#include <stdlib.h>

#define POLL_INTERVAL (50 * MILLISECOND)

/* A rank that has stalled names the cause to its group at its own timeout. So a rank that waits for
 * others allows this much longer for that message. */
#define FAULT_GRACE SECOND

/* A rank that gets its rows from a sibling also allows for that one's roll call. Otherwise it would
 * blame the sibling, which may itself be waiting. */
#define SIBLING_GRACE (3 * SECOND)

/* How long the trainer looks for more reads to share before it sleeps. Planning a round, which
 * comes between two runs of reads, takes about this long. */
#define HELP_POLL_TIME (300 * MICROSECOND)

/* Only time in which the trainer waits counts towards a timeout. */
typedef struct stall_timer {
    uint64_t progress;  /* the engine's, when it was last seen to change */
    uint64_t idle;      /* how long the trainer has waited since then */
    uint64_t extension; /* to the wait for other ranks, from their heartbeats */
} stall_timer;

struct read_ahead {
    read_ahead_spec spec;
    round_shape shape;
    worker *worker; /* NULL without MPI_THREAD_MULTIPLE: a round is then filled as it is issued */
    read_round *rounds;
    bool has_cores; /* enough to run the trainer and the thread at once */

    /* Only the trainer's thread uses these. Round number n is in slot n % depth. */
    uint64_t issued, current;
    uint32_t taken; /* how many calls of the current round have been handed out */
    uint64_t next_position;
    uint32_t next_calls;
    uint64_t calls_issued, calls_taken; /* since the last restart */
    uint64_t calls_expected;            /* before the next restart; see call_limit */
    read_ahead_totals totals;
    stall_timer timer; /* of the job that is awaited; it runs on after an interrupt */
    riffle_error failure;
    bool gave_up; /* on a round that never finished */

    /* The read-ahead thread uses these. Once a round has failed, all later ones fail the same way.
     */
    _Atomic uint64_t ending_job;
    riffle_error first_fault, ending_outcome, files_outcome;
};

static read_round *round_at(const read_ahead *self, uint64_t number) {
    return &self->rounds[number % self->shape.depth];
}

/* The round that was issued last has the buffer that the trainer read last, and that one is likely
 * still in the CPU's cache. So while the trainer keeps up, only a few buffers are in use. */
static void take_warmest_buffer(read_ahead *self, read_round *round) {
    const uint64_t last = worker_issued(self->worker) - 1;
    if (last == self->ending_job)
        return;
    char *own = round->tokens;
    round->tokens = round_at(self, last)->tokens;
    round_at(self, last)->tokens = own;
}

static void run_job(void *context, uint64_t number) {
    read_ahead *self = context;
    if (number == self->ending_job) {
        self->files_outcome.status = engine_check_files(self->spec.engine, &self->files_outcome);
        self->ending_outcome.status = engine_end(self->spec.engine, &self->ending_outcome);
        /* The cause may be in a round that the trainer never took. */
        if (self->ending_outcome.status != RIFFLE_OK && self->first_fault.status != RIFFLE_OK)
            self->ending_outcome = self->first_fault;
        return;
    }
    read_round *round = round_at(self, number);
    if (self->worker)
        take_warmest_buffer(self, round);
    const uint64_t start = clock_now();
    if (self->first_fault.status == RIFFLE_OK)
        self->first_fault.status = engine_fill(self->spec.engine, round, &self->first_fault);
    round->filling_time = clock_now() - start;
    if (self->first_fault.status != RIFFLE_OK)
        round->outcome = self->first_fault;
}

static void issue_job(read_ahead *self) {
    if (self->worker)
        worker_issue(self->worker, ++self->issued);
    else
        run_job(self, self->issued++);
}

riffle_status read_ahead_create(const read_ahead_spec *spec, read_ahead **out, riffle_error *err) {
    const engine *engine = spec->engine;
    read_ahead *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    self->spec = *spec;
    self->shape = *engine_shape(engine);
    cpu_set_t cores;
    self->has_cores = sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
    self->next_calls = 1;
    self->calls_expected = UINT64_MAX;
    self->ending_job = UINT64_MAX;
    if (!engine_allows_thread(engine))
        self->shape.depth = 1;
    if (!(self->rounds = calloc(self->shape.depth, sizeof *self->rounds)))
        return FAIL_MEMORY(err);
    for (uint32_t i = 0; i < self->shape.depth; i++)
        TRY(round_allocate(&self->rounds[i], &self->shape, err));
    if (!engine_allows_thread(engine))
        return RIFFLE_OK;
    return worker_start("riffle-read", run_job, self, &self->worker, err);
}

void read_ahead_destroy(read_ahead *self) {
    if (!self)
        return;
    worker_stop(self->worker);
    for (uint32_t i = 0; self->rounds && i < self->shape.depth; i++)
        round_free(&self->rounds[i]);
    free(self->rounds);
    free(self);
}

/* Adds `waited` to the timer, and fails once there has been no progress for the whole timeout. */
static riffle_status check_timeout(read_ahead *self, uint64_t waited, riffle_error *err) {
    engine *engine = self->spec.engine;
    stall_timer *timer = &self->timer;
    /* In this order, so that a wait which ends in between is seen as progress. */
    const bool waits_for_ranks = engine_waits_for_ranks(engine);
    const uint64_t progress = engine_progress(engine);
    timer->idle += waited;
    if (progress != timer->progress)
        *timer = (stall_timer){.progress = progress};
    const uint64_t until_next = engine_receive_heartbeats(engine);
    if (until_next > 0)
        timer->extension = timer->idle + until_next;
    const uint64_t timeout = self->spec.timeout;
    const uint64_t grace = engine_reads(engine) ? FAULT_GRACE : SIBLING_GRACE;
    if (timer->idle < (waits_for_ranks ? timer->extension + timeout + grace : timeout))
        return RIFFLE_OK;
    const riffle_status status = waits_for_ranks
                                     ? engine_name_absent(engine, clock_seconds(timeout), err)
                                     : engine_explain_stall(engine, clock_seconds(timeout), err);
    engine_send_fault(engine, err);
    return status;
}

static riffle_status await_job(read_ahead *self, uint64_t number, bool may_interrupt,
                               riffle_error *err) {
    const read_ahead_spec *spec = &self->spec;
    for (uint64_t before = clock_now();
         !worker_await(self->worker, number + 1, clock_now() + POLL_INTERVAL);) {
        const uint64_t now = clock_now();
        TRY(engine_check_fault(spec->engine, err));
        TRY(check_timeout(self, now - before, err));
        before = now;
        if (may_interrupt && spec->is_interrupted && spec->is_interrupted(spec->interrupt_context))
            return FAIL(err, RIFFLE_INTERRUPTED, "interrupted while waiting for data");
    }
    self->timer = (stall_timer){0};
    return RIFFLE_OK;
}

/* Waits until `count` jobs are done. The timeout starts anew with each. */
static riffle_status await_jobs(read_ahead *self, uint64_t count, bool may_interrupt,
                                riffle_error *err) {
    while (self->worker && !self->gave_up && worker_done(self->worker) < count) {
        const riffle_status status =
            await_job(self, min_u64(worker_done(self->worker), count - 1), may_interrupt, err);
        if (status == RIFFLE_INTERRUPTED)
            return status;
        if (status == RIFFLE_OK)
            continue;
        self->failure = *err;
        self->gave_up = true;
        engine_abandon(self->spec.engine);
    }
    self->timer = (stall_timer){0};
    if (!self->gave_up)
        return RIFFLE_OK;
    *err = self->failure;
    return err->status;
}

static void issue_round(read_ahead *self, uint32_t calls, uint64_t end) {
    read_round *round = round_at(self, self->issued);
    round->number = self->issued;
    round->position = self->next_position;
    round->end = self->next_position = end;
    round->calls = calls;
    issue_job(self);
}

/* How many calls' batches may have been issued since the last restart. A restart throws away what
 * was read ahead, and a trainer that changes its weights every few steps will probably do so again.
 *
 * So the limit begins as the number of calls that came before the last change. Past that, it is
 * twice the calls taken. Changes that are further apart than the ring is long need no limit. */
static uint64_t call_limit(const read_ahead *self) {
    if (self->calls_expected >= (uint64_t)self->shape.depth * self->shape.calls)
        return UINT64_MAX;
    return self->calls_taken < self->calls_expected ? self->calls_expected : 2 * self->calls_taken;
}

/* Rounds begin at one call and double, so that the first batch after a start or a seek comes at
 * once. */
static void issue_calls(read_ahead *self) {
    const uint32_t calls =
        (uint32_t)min_u64(self->next_calls, call_limit(self) - self->calls_issued);
    self->next_calls = (uint32_t)min_u64(2 * (uint64_t)self->next_calls, self->shape.calls);
    self->calls_issued += calls;
    issue_round(self, calls,
                timeline_sample_after(self->spec.run, self->next_position,
                                      calls * self->spec.call_samples));
}

static void receive_round(read_ahead *self) {
    const read_round *round = round_at(self, self->current);
    if (round->outcome.status != RIFFLE_OK)
        self->failure = round->outcome;
    self->totals.filling += round->filling_time;
    self->totals.own += round->own_time;
    self->totals.reads.bytes += round->totals.bytes;
    self->totals.reads.ranges += round->totals.ranges;
    self->totals.reads.retries += round->totals.retries;
}

/* A trainer that outruns the thread would idle its core, so it shares the reads from the page
 * cache.
 */
static void share_reads_until_done(const read_ahead *self, uint64_t count) {
    if (!self->worker || !self->has_cores)
        return;
    uint64_t last_help = clock_now();
    while (worker_done(self->worker) < count) {
        const help_result result = engine_help(self->spec.engine);
        if (result == HELP_GIVEN)
            last_help = clock_now();
        else if (result == HELP_LATER && clock_now() - last_help < HELP_POLL_TIME)
            sched_yield();
        else
            return;
    }
}

static riffle_status begin_round(read_ahead *self, riffle_error *err) {
    const uint64_t start = clock_now();
    /* The first round is awaited before more are issued. Otherwise a thread that shares the
     * trainer's core would go on to the next rounds, and delay the first batch. */
    riffle_status status = RIFFLE_OK;
    if (self->issued == self->current) {
        issue_calls(self);
        status = await_jobs(self, self->issued, true, err);
    }
    while (!self->gave_up && self->issued < self->current + self->shape.depth &&
           self->calls_issued < call_limit(self))
        issue_calls(self);
    if (status == RIFFLE_OK) {
        share_reads_until_done(self, self->current + 1);
        status = await_jobs(self, self->current + 1, true, err);
    }
    self->totals.waited += clock_now() - start;
    TRY(status);
    receive_round(self);
    return RIFFLE_OK;
}

static riffle_status check_failure(const read_ahead *self, riffle_error *err) {
    if (self->failure.status != RIFFLE_OK)
        *err = self->failure;
    return self->failure.status;
}

riffle_status read_ahead_take(read_ahead *self, const read_round **round, uint32_t *call,
                              riffle_error *err) {
    if (self->taken == 0 && self->failure.status == RIFFLE_OK)
        TRY(begin_round(self, err));
    TRY(check_failure(self, err));
    *round = round_at(self, self->current);
    *call = self->taken;
    /* The round stays valid even after its last call, since only a later take reuses its slot. */
    self->calls_taken++;
    if (++self->taken == (*round)->calls) {
        self->taken = 0;
        self->current++;
    }
    return RIFFLE_OK;
}

riffle_status read_ahead_fast_forward(read_ahead *self, uint64_t position, const read_round **round,
                                      riffle_error *err) {
    assert(self->issued == self->current);
    issue_round(self, 0, position);
    TRY(read_ahead_drain(self, err));
    receive_round(self);
    *round = round_at(self, self->current++);
    return check_failure(self, err);
}

void read_ahead_fail(read_ahead *self, const riffle_error *fault) {
    self->failure = *fault;
    engine_send_fault(self->spec.engine, fault);
}

riffle_status read_ahead_drain(read_ahead *self, riffle_error *err) {
    return await_jobs(self, self->issued, false, err);
}

riffle_status read_ahead_drain_checked(read_ahead *self, riffle_error *err) {
    TRY(read_ahead_drain(self, err));
    if (self->first_fault.status != RIFFLE_OK)
        self->failure = self->first_fault;
    return check_failure(self, err);
}

static riffle_status check_files(void *engine, riffle_error *err) {
    return engine_check_files(engine, err);
}

riffle_status read_ahead_quiesce(read_ahead *self, riffle_error *err) {
    TRY(read_ahead_drain(self, err));
    if (self->failure.status != RIFFLE_OK)
        return RIFFLE_OK;
    const riffle_status status =
        watchdog_run(check_files, self->spec.engine, self->spec.timeout, err);
    if (status != RIFFLE_OK)
        self->failure = *err;
    self->gave_up = status == RIFFLE_ERR_TIMEOUT;
    return status;
}

void read_ahead_note_change(read_ahead *self) {
    if (self->calls_taken > 0)
        self->calls_expected = self->calls_taken;
}

riffle_status read_ahead_restart(read_ahead *self, const stream_state *state, riffle_error *err) {
    TRY(read_ahead_drain_checked(self, err));
    engine_set_state(self->spec.engine, state);
    self->current = self->issued;
    self->taken = 0;
    self->next_position = state->now.position;
    self->next_calls = 1;
    self->calls_issued = self->calls_taken = 0;
    return RIFFLE_OK;
}

riffle_status read_ahead_end(read_ahead *self, riffle_error *err) {
    if (!self->gave_up) {
        self->ending_job = self->issued;
        issue_job(self);
    }
    riffle_status status = read_ahead_drain(self, err);
    if (status == RIFFLE_OK && self->ending_outcome.status != RIFFLE_OK) {
        *err = self->ending_outcome;
        status = err->status;
    }
    if (status != RIFFLE_OK)
        worker_stop(self->worker);
    return status;
}

riffle_status read_ahead_report_changes(const read_ahead *self, riffle_error *err) {
    if (self->files_outcome.status == RIFFLE_OK || self->failure.status != RIFFLE_OK)
        return RIFFLE_OK;
    *err = self->files_outcome;
    return err->status;
}

read_ahead_totals read_ahead_get_totals(const read_ahead *self) {
    return self->totals;
}
