/* `riffle run`: streams batches as a trainer would, with checkpoints, and stops cleanly on a signal
 * or a read fault. It runs on every rank's main thread, and owns the trainer and the dump. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/command.h"
#include "runtime/cli/open_replay.h"
#include "runtime/cli/progress.h"
#include "runtime/cli/run/dump.h"
#include "runtime/cli/run/progress_log.h"
#include "runtime/cli/run/report.h"
#include "runtime/cli/run/resume.h"
#include "runtime/mpi/same_everywhere.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

/* Ranks sync about this often, to read the control file and to agree on stopping. Under `direct`,
 * nothing else keeps them near each other, or notices one that has stopped. */
#define SYNC_INTERVAL (100 * MILLISECOND)
/* How long a rank with a read fault waits for the others, to save with them. */
#define FAULT_TIMEOUT (30 * SECOND)
enum { STEPS_BETWEEN_SYNCS_MAX = 1024 };

static volatile sig_atomic_t signal_seen;

typedef struct runner {
    job *job;
    communicator *comm;
    const arguments *given;
    riffle_config *config;
    trainer trainer;
    dump dump;
    run_outcome done;
    uint64_t saved_step;
    bool must_write;          /* even if this rank is not among the `writers` */
    bool all_know_of_failure; /* set once any failure is agreed on by all ranks */
    bool has_read_fault;      /* on this rank, in a run that has a folder to save in */
    bool knows_of_fault;      /* some rank has such a read fault */
    uint64_t timed_since, waited_in_all;
    uint64_t next_sync_step, last_sync_step, last_sync_time;
} runner;

static riffle_status load_settings(const arguments *given, riffle_config **config,
                                   riffle_error *err) {
    TRY(run_resume_check_flags(given, err));
    TRY(arguments_load_config(given, config, err));
    if (given->control)
        TRY(riffle_config_set(*config, "control", given->control, err));
    return given->replay ? open_replay_set_journal(*config, given->replay, err) : RIFFLE_OK;
}

static riffle_status check_same_flags(const runner *self, riffle_error *err) {
    const arguments *given = self->given;
    json_t *facts = json_pack(
        "{so so so so ss ss ss}", "--sync-every", arguments_count_as_text(given->sync_every),
        "--samples", arguments_count_as_text(given->samples), "--step",
        arguments_count_as_text(given->step), "--save-every",
        arguments_count_as_text(given->save_every), "--ckpt", given->ckpt ? "given" : "unset",
        "--from", given->from ? "given" : "unset", "--rollback",
        given->rollback ? "given" : "unset");
    return same_everywhere(self->comm, facts, "give every rank the same flags", err);
}

/* Every agreement of the loop goes through here, so that a rank with a read fault can join
 * whichever comes next. The others then get RIFFLE_END, and leave their loops. *time becomes its
 * maximum. */
static riffle_status agree(runner *self, riffle_status status, uint64_t *time, riffle_error *err) {
    uint64_t most[] = {self->has_read_fault, time ? *time : 0};
    TRY(comm_agree_with_maxima(self->comm, status, most, LENGTH_OF(most), err));
    self->knows_of_fault = most[0] != 0;
    if (time)
        *time = most[1];
    return self->knows_of_fault ? RIFFLE_END : RIFFLE_OK;
}

static riffle_status try_save(runner *self, riffle_error *err) {
    return (self->must_write ? riffle_save_on_this_rank : riffle_save)(
        self->trainer.loader, self->given->ckpt, self->done.step, err);
}

static riffle_status queue_save(runner *self, riffle_error *err) {
    self->saved_step = self->done.step;
    const riffle_status status = try_save(self, err);
    if (status != RIFFLE_ERR_BUSY)
        return status;
    TRY(riffle_save_wait(self->trainer.loader, err));
    return try_save(self, err);
}

/* Ranks agree first, as at an optimizer step, so that no checkpoint is ahead of any rank's rows. */
static riffle_status save(runner *self, riffle_error *err) {
    TRY(agree(self, dump_flush(&self->dump, err), NULL, err));
    return queue_save(self, err);
}

/* Other ranks may have gone on past the fault. Only those that stand at the lowest step save, and
 * the first of them does so even if it is not among the `writers`. */
static riffle_status save_at_fault(runner *self, riffle_error *err) {
    riffle_loader *loader = self->trainer.loader;
    uint64_t lowest = ~self->done.step;
    TRY(comm_agree_with_maxima(self->comm, dump_flush(&self->dump, err), &lowest, 1, err));
    /* A pipeline stage that does not load knows the position only once it has taken a step. */
    const bool knows_position =
        self->trainer.info.loads || self->done.step > given_or(self->done.resumed_step, 0);
    const bool saves = self->done.step == ~lowest && knows_position;
    uint64_t first = saves ? ~(uint64_t)self->comm->rank : 0;
    TRY(comm_agree_with_maxima(self->comm, RIFFLE_OK, &first, 1, err));
    self->must_write = ~first == (uint64_t)self->comm->rank;
    riffle_status status = RIFFLE_OK;
    if (saves && self->saved_step != self->done.step)
        status = queue_save(self, err);
    return comm_agree(self->comm, status == RIFFLE_OK ? riffle_save_wait(loader, err) : status,
                      err);
}

static void note_time(runner *self, uint64_t tokens) {
    const riffle_statistics so_far = run_statistics(&self->trainer, &self->done);
    const uint64_t waited = so_far.wait_ns - self->waited_in_all;
    self->waited_in_all = so_far.wait_ns;
    if (so_far.batches <= given_or(self->given->warm_up, 0)) {
        self->timed_since = clock_now();
        return;
    }
    self->done.timed_tokens += tokens;
    self->done.waited += waited;
    histogram_add(&self->done.waits, waited);
}

/* After a failed riffle_next: the seq_len with which a replay can go on, or 0. */
static int64_t length_to_replay(const runner *self) {
    char replay[8] = "";
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_config_get(self->config, "replay", replay, sizeof replay, NULL);
    riffle_get_info(self->trainer.loader, &info, NULL);
    return strcmp(replay, "true") == 0 && info.stream_seq_len != info.seq_len ? info.stream_seq_len
                                                                              : 0;
}

/* A loader has one length, so a replay opens another wherever the journal's run took a new one. The
 * time for that counts as opening. */
static riffle_status follow_length(runner *self, int64_t seq_len, riffle_error *err) {
    const uint64_t start = clock_now();
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, seq_len);
    TRY(agree(self, riffle_config_set(self->config, "seq_len", text, err), NULL, err));
    self->done.closed = run_statistics(&self->trainer, &self->done);
    const uint64_t position = riffle_position(self->trainer.loader);
    if (trainer_reopen(&self->trainer, self->comm, self->config, err) != RIFFLE_OK) {
        self->all_know_of_failure = true;
        error_prepend(err, "cannot replay from sample %" PRIu64 " on, where `seq_len` was %s: ",
                      position, text);
        return err->status;
    }
    const uint64_t took = clock_now() - start;
    self->done.opening += took;
    self->timed_since += took;
    return RIFFLE_OK;
}

static riffle_status take_step(runner *self, uint64_t pause, riffle_error *err) {
    const arguments *given = self->given;
    trainer *trainer = &self->trainer;
    const bool counts = trainer_counts(trainer);
    const riffle_status status = trainer_next(trainer, err);
    const int64_t new_length = status == RIFFLE_ERR_SETTINGS ? length_to_replay(self) : 0;
    if (new_length > 0)
        return follow_length(self, new_length, err);
    self->has_read_fault = given->ckpt && (status == RIFFLE_ERR_IO || status == RIFFLE_ERR_DATA ||
                                           status == RIFFLE_ERR_TIMEOUT);
    TRY(status);
    self->done.step++;
    const uint64_t tokens = (uint64_t)(trainer->batch.row_count * trainer->info.seq_len);
    self->done.rows += (uint64_t)trainer->batch.row_count;
    self->done.tokens += tokens;
    if (given->dump || (given->digest && counts))
        TRY(trainer_fetch(trainer, err));
    if (counts)
        self->done.labels += (uint64_t)trainer->batch.label_count;
    if (counts && given->digest)
        self->done.digest += digest_batch(trainer);
    TRY(dump_batch(&self->dump, &self->trainer, err));
    if (pause > 0)
        clock_sleep(pause);
    note_time(self, tokens);
    return self->done.step % given->save_every == 0 ? save(self, err) : RIFFLE_OK;
}

/* Syncs, and chooses the step of the next sync. The command's own agreement comes before
 * riffle_sync, since a rank that has failed sends its fault on the command's communicator. */
static riffle_status sync_ranks(runner *self, riffle_error *err) {
    const uint64_t now = clock_now(), steps = self->done.step - self->last_sync_step;
    uint64_t took = now - self->last_sync_time;
    TRY(agree(self, RIFFLE_OK, &took, err));
    const uint64_t steps_in_interval = share_start(steps, SYNC_INTERVAL, max_u64(took, 1));
    const uint64_t ahead =
        clamp_u64(min_u64(steps_in_interval, 2 * steps), 1, STEPS_BETWEEN_SYNCS_MAX);
    self->next_sync_step = self->done.step + given_or(self->given->sync_every, ahead);
    self->last_sync_step = self->done.step;
    self->last_sync_time = now;
    riffle_decision decision = RIFFLE_DECISION_INIT;
    decision.stop = signal_seen;
    TRY(riffle_sync(self->trainer.loader, &decision, err));
    self->done.was_signalled = decision.stop;
    return RIFFLE_OK;
}

static progress_point point_reached(const runner *self) {
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_get_info(self->trainer.loader, &info, NULL);
    return (progress_point){self->done.step, riffle_position(self->trainer.loader), info.tokens,
                            self->waited_in_all};
}

static riffle_status take_steps(runner *self, riffle_error *err) {
    const trainer *trainer = &self->trainer;
    const uint64_t pause = decimal_times(self->given->step_ms.value, MILLISECOND, NULL);
    progress shown = progress_begin(self->comm->rank, "samples", self->done.start_position,
                                    self->given->samples);
    progress_log logged = progress_log_begin(self->comm->rank == 0 && !shown.is_visible,
                                             point_reached(self), self->given->samples);
    riffle_status status = RIFFLE_OK;
    self->last_sync_step = self->done.step;
    const uint64_t start = self->timed_since = clock_now();
    while (status == RIFFLE_OK && riffle_position(trainer->loader) < self->given->samples) {
        if (self->done.step >= self->next_sync_step)
            status = sync_ranks(self, err);
        if (self->done.was_signalled)
            break;
        if (status == RIFFLE_OK)
            status = take_step(self, pause, err);
        progress_update(&shown, riffle_position(trainer->loader));
        if (status == RIFFLE_OK && progress_log_is_due(&logged))
            progress_log_write(&logged, point_reached(self));
    }
    progress_end(&shown);
    self->done.ended = status == RIFFLE_END;
    if (status == RIFFLE_OK || self->done.ended)
        status = trainer_await(&self->trainer, err);
    self->done.elapsed = clock_now() - self->timed_since;
    self->done.streaming = clock_now() - start;
    return status;
}

/* Always fails, with the fault of the lowest rank that had one. `fault` is this rank's outcome. */
static riffle_status end_at_fault(runner *self, const riffle_error *fault, riffle_error *err) {
    riffle_error saving;
    /* After a timeout the others have waited just as long, so any rank that can still come is
     * there. */
    const uint64_t timeout = fault->status == RIFFLE_ERR_TIMEOUT ? SECOND : FAULT_TIMEOUT;
    const uint64_t usual = self->comm->timeout;
    self->comm->timeout = min_u64(usual, timeout);
    saving.status = self->knows_of_fault ? RIFFLE_OK : agree(self, RIFFLE_OK, NULL, &saving);
    self->comm->timeout = usual;
    if (self->knows_of_fault)
        saving.status = save_at_fault(self, &saving);
    self->all_know_of_failure = true;
    *err = *fault;
    comm_agree(self->comm, self->has_read_fault ? fault->status : RIFFLE_OK, err);
    if (saving.status != RIFFLE_OK)
        error_append(err, "; the steps since the last checkpoint are not saved: %s",
                     saving.message);
    return err->status;
}

static riffle_status stream_and_save(runner *self, riffle_error *err) {
    const arguments *given = self->given;
    riffle_error stop;
    stop.status = take_steps(self, &stop);
    /* An exhausted source stops all ranks at one position. That is saved too, since the run can go
     * on from there with other settings. */
    const bool has_stopped = stop.status == RIFFLE_OK || stop.status == RIFFLE_ERR_EXHAUSTED;
    if (!has_stopped && !self->has_read_fault) {
        *err = stop;
        return stop.status;
    }
    const uint64_t start = clock_now();
    const riffle_status status = self->has_read_fault || self->knows_of_fault
                                     ? RIFFLE_END
                                     : agree(self, dump_flush(&self->dump, err), NULL, err);
    if (status == RIFFLE_END)
        return end_at_fault(self, &stop, err);
    TRY(status);
    if (given->ckpt && self->saved_step != self->done.step)
        TRY(queue_save(self, err));
    self->all_know_of_failure = true;
    TRY(comm_agree(self->comm, riffle_save_wait(self->trainer.loader, err), err));
    self->done.saving = given->ckpt ? clock_now() - start : 0;
    *err = stop;
    return stop.status;
}

static riffle_status resume(runner *self, run_start *start, riffle_error *err) {
    const uint64_t began = clock_now();
    TRY(run_resume(&self->trainer, self->comm, self->given, start, err));
    self->done.restoring = clock_now() - began;
    if (start->step == NOT_GIVEN)
        return RIFFLE_OK;
    self->done.step = self->done.resumed_step = start->step;
    self->done.start_position = riffle_position(self->trainer.loader);
    if (start->is_in_ckpt)
        self->saved_step = start->step;
    return RIFFLE_OK;
}

static riffle_status claim_folder(runner *self, run_start start, riffle_error *err) {
    const arguments *given = self->given;
    trainer *trainer = &self->trainer;
    /* A run that will take no step leaves the folder to whoever has it. */
    if (!given->ckpt || (start.is_in_ckpt && self->done.start_position >= given->samples))
        return RIFFLE_OK;
    TRY(comm_agree(self->comm,
                   riffle_claim_folder(trainer->loader, given->ckpt, self->done.step, err), err));
    if (!start.rolls_back)
        return RIFFLE_OK;
    /* Save the rollback at once, so that a kill cannot undo it. */
    TRY(comm_agree(self->comm, queue_save(self, err), err));
    return comm_agree(self->comm, riffle_save_wait(trainer->loader, err), err);
}

static riffle_status train(runner *self, json_t **report, riffle_error *err) {
    const arguments *given = self->given;
    TRY(comm_learn_members(self->comm, err));
    TRY(check_same_flags(self, err));
    run_start start = {0};
    if (given->ckpt || given->from)
        TRY(resume(self, &start, err));
    TRY(comm_agree(
        self->comm,
        given->dump ? dump_open(&self->dump, given->dump, self->comm->rank, err) : RIFFLE_OK, err));
    /* This comes last, so that a command with a mistake in it does not end a job that is
     * running. */
    TRY(claim_folder(self, start, err));
    if (stream_and_save(self, err) != RIFFLE_OK) {
        /* Closing waits for the other ranks, which may be waiting in an agreement for this one. */
        if (!self->all_know_of_failure && (err->rank < 0 || err->rank == self->comm->rank))
            comm_send_fault(self->comm, err);
        return err->status;
    }
    self->job->wants_requeue = self->done.was_signalled;
    return run_report_make(&self->trainer, self->comm, &self->done, report, err);
}

static void note_signal(int number) {
    (void)number;
    signal_seen = 1;
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    const struct sigaction on_signal = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &on_signal, NULL);
    sigaction(SIGTERM, &on_signal, NULL);
    runner self = {.job = job,
                   .comm = job->comm,
                   .given = given,
                   .done = {.resumed_step = NOT_GIVEN, .has_digest = given->digest},
                   .saved_step = NOT_GIVEN};
    riffle_status status = comm_agree(job->comm, load_settings(given, &self.config, err), err);
    if (status == RIFFLE_OK) {
        const uint64_t start = clock_now();
        status = trainer_open(&self.trainer, job, job->comm, self.config, given->dump != NULL, err);
        self.done.opening = clock_now() - start;
        /* Twice the loader's timeout, so that its error, which knows the cause, comes first. */
        job->comm->timeout = 2 * self.trainer.timeout + SECOND;
        if (status == RIFFLE_OK)
            status = train(&self, report, err);
        status = trainer_close(&self.trainer, status, err);
    }
    dump_close(&self.dump);
    riffle_config_destroy(self.config);
    return status;
}

static const char *const flags[] = {"samples",    "step-ms",    "ckpt",    "from", "rollback",
                                    "step",       "save-every", "digest",  "dump", "control",
                                    "sync-every", "replay",     "warm-up", "set",  NULL};

const command run_command = {
    .syntax = {"run", "CONFIG", 1, 1, flags},
    .summary = "stream batches as a trainer would, and report",
    .details =
        "Streams int64 inputs and labels, until the stream ends or --samples is reached.\n"
        "CONFIG is a YAML or JSON file. Steps count batches, across resumes.\n"
        "On SIGUSR1 or SIGTERM all ranks stop at one step, save, and exit with status 75.\n\n"
        "Examples:\n"
        "  riffle run train.yaml --samples 1000 --digest\n"
        "  mpirun -n 8 riffle run train.yaml --ckpt ckpt --save-every 100 --step-ms 50\n"
        "  riffle run train.yaml --set batch=8 --set sources.web.weight=0.5 --samples 64 "
        "--dump rows\n"
        "  riffle run train.yaml --from ckpt --step 100 --samples 1e4 --dump rows\n"
        "  riffle run train.yaml --ckpt ckpt --control mix.yaml\n"
        "  riffle run train.yaml --replay ckpt/journal.jsonl --samples 1e6 --digest\n",
    .takes_settings = true,
    .run = run,
    .print = run_report_print};
