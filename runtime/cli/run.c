/* `riffle run`: streams batches as a trainer would. */
#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/cli/command.h"
#include "runtime/cli/dump.h"
#include "runtime/cli/progress.h"
#include "runtime/cli/report.h"
#include "runtime/consensus.h"

#include <inttypes.h>

/* Under `direct` nothing else keeps the ranks near each other, or notices one that has stopped. */
enum { STEPS_BETWEEN_MEETINGS = 1024 };

typedef struct runner {
    team *world;
    const arguments *given;
    trainer trainer;
    dump dump;
    uint64_t resumed_step; /* or NOT_GIVEN */
    uint64_t step, saved_step, start_position;
    uint64_t digest, labels, elapsed;
    bool ended;
} runner;

static riffle_status load_settings(const arguments *given, riffle_config **config,
                                   riffle_error *err) {
    if (!given->ckpt && (given->step != NOT_GIVEN || given->save_every != NOT_GIVEN))
        return FAIL(err, RIFFLE_ERR_USAGE, "--step and --save-every need --ckpt DIR");
    TRY(riffle_config_load(given->operands[0], config, err));
    return arguments_apply_sets(given, *config, err);
}

static json_t *count_as_text(uint64_t count) {
    return count == NOT_GIVEN ? json_string("unset") : json_sprintf("%" PRIu64, count);
}

static riffle_status check_same_flags(const runner *self, riffle_error *err) {
    const arguments *given = self->given;
    json_t *facts =
        json_pack("{so so so ss}", "--samples", count_as_text(given->samples), "--step",
                  count_as_text(given->step), "--save-every", count_as_text(given->save_every),
                  "--ckpt", given->ckpt ? "given" : "unset");
    return consensus_check(self->world, facts, "give every rank the same flags", err);
}

static riffle_status restore(runner *self, riffle_error *err) {
    trainer *trainer = &self->trainer;
    const riffle_status status = riffle_restore(trainer->loader, self->given->ckpt,
                                                given_or(self->given->step, RIFFLE_NEWEST), err);
    if (status == RIFFLE_ERR_NO_CHECKPOINT)
        return RIFFLE_OK;
    TRY(status);
    TRY(riffle_get_info(trainer->loader, &trainer->info, err));
    self->step = self->saved_step = self->resumed_step = trainer->info.restored_step;
    self->start_position = riffle_position(trainer->loader);
    return RIFFLE_OK;
}

/* Under `direct` each rank looks for itself, and they may see different folders. */
static riffle_status resume(runner *self, riffle_error *err) {
    TRY(team_agree(self->world, restore(self, err), err));
    json_t *facts = json_pack("{so so}", "resumed step", count_as_text(self->resumed_step),
                              "resumed position", count_as_text(self->start_position));
    return consensus_check(self->world, facts, "put --ckpt on a file system that all ranks share",
                           err);
}

/* Ranks meet first, as at an optimizer step, so that no checkpoint is ahead of any rank's rows. */
static riffle_status save(runner *self, riffle_error *err) {
    riffle_loader *loader = self->trainer.loader;
    TRY(team_agree(self->world, dump_flush(&self->dump, err), err));
    self->saved_step = self->step;
    const riffle_status status = riffle_save(loader, self->given->ckpt, self->step, err);
    if (status != RIFFLE_ERR_BUSY)
        return status;
    TRY(riffle_save_wait(loader, err));
    return riffle_save(loader, self->given->ckpt, self->step, err);
}

static riffle_status take_step(runner *self, uint64_t pause, riffle_error *err) {
    const arguments *given = self->given;
    trainer *trainer = &self->trainer;
    /* Tensor-parallel ranks and later stages hold copies, which do not count again. */
    const bool counts = trainer->info.tp_rank == 0 && trainer->info.stage == 0;
    TRY(trainer_next(trainer, err));
    self->step++;
    if (given->dump || (given->digest && counts))
        TRY(trainer_fetch(trainer, err));
    if (counts)
        self->labels += (uint64_t)trainer->batch.label_count;
    if (counts && given->digest)
        self->digest += digest_batch(trainer);
    TRY(dump_batch(&self->dump, &self->trainer, err));
    if (pause > 0)
        clock_sleep(pause);
    if (self->step % given->save_every == 0)
        return save(self, err);
    return self->step % STEPS_BETWEEN_MEETINGS == 0 ? team_agree(self->world, RIFFLE_OK, err)
                                                    : RIFFLE_OK;
}

static riffle_status take_steps(runner *self, riffle_error *err) {
    const riffle_loader *loader = self->trainer.loader;
    const uint64_t pause = decimal_times(self->given->step_ms.value, MILLISECOND, NULL);
    progress shown =
        progress_begin(self->world->rank, "samples", self->start_position, self->given->samples);
    riffle_status status = RIFFLE_OK;
    while (status == RIFFLE_OK && riffle_position(loader) < self->given->samples) {
        status = take_step(self, pause, err);
        progress_update(&shown, riffle_position(loader));
    }
    progress_end(&shown);
    self->ended = status == RIFFLE_END;
    if (status == RIFFLE_OK || self->ended)
        status = trainer_await(&self->trainer, err);
    self->elapsed = clock_now() - shown.began;
    return status;
}

static json_t *describe_sources(const trainer *trainer) {
    json_t *all = json_array();
    for (int32_t s = 0; s < trainer->info.source_count; s++) {
        riffle_source_info source = RIFFLE_SOURCE_INFO_INIT;
        riffle_get_source(trainer->loader, s, &source, NULL);
        json_array_append_new(all, json_pack("{ss ss sI sI sI sI}", "name", source.name, "read_by",
                                             source.read_by, "files", (json_int_t)source.files,
                                             "tokens", (json_int_t)source.tokens, "samples",
                                             (json_int_t)source.samples, "samples_given",
                                             (json_int_t)source.samples_given));
    }
    return all;
}

static riffle_status make_report(const runner *self, json_t **report, riffle_error *err) {
    const trainer *trainer = &self->trainer;
    riffle_statistics own = RIFFLE_STATISTICS_INIT;
    TRY(riffle_stats(trainer->loader, &own, err));
    struct {
        uint64_t digest, labels, bytes;
    } sum = {self->digest, self->labels, own.bytes_read};
    struct {
        uint64_t elapsed, waited, memory;
    } most = {self->elapsed, own.wait_ns, report_peak_memory()};
    TRY(team_reduce(self->world, &sum, sizeof sum / sizeof(uint64_t), MPI_SUM, err));
    TRY(team_reduce(self->world, &most, sizeof most / sizeof(uint64_t), MPI_MAX, err));
    const uint64_t position = riffle_position(trainer->loader);
    const uint64_t samples = position - self->start_position;
    const uint64_t tokens = samples * (uint64_t)trainer->info.seq_len;
    const double seconds = clock_seconds(max_u64(most.elapsed, 1));
    *report = json_pack(
        "{ss ss si si so sI sI sI sb sI sI sI sI sf sf sf sI sI so so}", "engine",
        trainer->info.engine, "device", trainer->info.gpu >= 0 ? "cuda" : "cpu", "ranks",
        self->world->size, "replicas", trainer->info.replicas, "resumed_step",
        report_count((int64_t)self->resumed_step), "step", (json_int_t)self->step, "start_position",
        (json_int_t)self->start_position, "position", (json_int_t)position, "ended", self->ended,
        "batches", (json_int_t)own.batches, "samples", (json_int_t)samples, "tokens",
        (json_int_t)tokens, "labels", (json_int_t)sum.labels, "seconds", seconds,
        "tokens_per_second", (double)tokens / seconds, "wait_seconds", clock_seconds(most.waited),
        "bytes_read", (json_int_t)sum.bytes, "peak_memory_bytes", (json_int_t)most.memory, "digest",
        self->given->digest ? json_sprintf("%016" PRIx64, sum.digest) : json_null(), "sources",
        describe_sources(trainer));
    return RIFFLE_OK;
}

static riffle_status stream_and_save(runner *self, riffle_error *err) {
    const arguments *given = self->given;
    TRY(take_steps(self, err));
    /* A rollback must be saved even if no step followed, or the next run would undo it. */
    if (given->ckpt && (self->saved_step != self->step || self->step == given->step))
        TRY(save(self, err));
    return dump_flush(&self->dump, err);
}

static riffle_status train(runner *self, json_t **report, riffle_error *err) {
    const arguments *given = self->given;
    TRY(check_same_flags(self, err));
    if (given->ckpt)
        TRY(resume(self, err));
    TRY(team_agree(self->world,
                   given->dump ? dump_open(&self->dump, given->dump, self->world->rank, err)
                               : RIFFLE_OK,
                   err));
    if (stream_and_save(self, err) != RIFFLE_OK) {
        /* Closing waits for the other ranks, which may be waiting in a meeting for this one. */
        if (err->rank < 0 || err->rank == self->world->rank)
            team_raise_alarm(self->world, err);
        return err->status;
    }
    TRY(team_agree(self->world, riffle_save_wait(self->trainer.loader, err), err));
    return make_report(self, report, err);
}

static riffle_status run(job *job, const arguments *given, json_t **report, riffle_error *err) {
    runner self = {
        .world = job->world, .given = given, .resumed_step = NOT_GIVEN, .saved_step = NOT_GIVEN};
    riffle_config *config = NULL;
    riffle_status status = team_agree(job->world, load_settings(given, &config, err), err);
    if (status == RIFFLE_OK) {
        status = trainer_open(&self.trainer, job, job->world, config, given->dump != NULL, err);
        /* Twice, so that the loader's own timeout, which knows the cause, comes first. */
        job->world->timeout = 2 * settings_timeout(&config->job) + SECOND;
        if (status == RIFFLE_OK)
            status = train(&self, report, err);
        status = trainer_close(&self.trainer, status, err);
    }
    dump_close(&self.dump);
    riffle_config_destroy(config);
    return status;
}

static void print(const json_t *report) {
    report_print_members(report);
    size_t index;
    const json_t *source;
    json_array_foreach(json_object_get(report, "sources"), index, source) {
        printf("source %s: %lld samples given, %.3g epochs; %s reads\n",
               report_string(source, "name"), report_integer(source, "samples_given"),
               report_number(source, "samples_given") / report_number(source, "samples"),
               report_string(source, "read_by"));
    }
    if (json_is_true(json_object_get(report, "ended")))
        puts("The stream has ended.");
}

static const char *const flags[] = {"samples", "step-ms", "ckpt", "step", "save-every",
                                    "digest",  "dump",    "set",  NULL};

const command run_command = {
    .syntax = {"run", "CONFIG", 1, 1, flags},
    .summary = "stream batches as a trainer would, and report",
    .details = "Streams int64 inputs and labels, until the stream ends or --samples is reached.\n"
               "CONFIG is a YAML or JSON file. Steps count batches, across resumes.\n\n"
               "Examples:\n"
               "  riffle run train.yaml --samples 1000 --digest\n"
               "  mpirun -n 8 riffle run train.yaml --ckpt ckpt --save-every 100 --step-ms 50\n"
               "  riffle run train.yaml --set batch=8 --set sources.web.weight=0.5 --samples 64 "
               "--dump rows\n",
    .takes_settings = true,
    .run = run,
    .print = print};
