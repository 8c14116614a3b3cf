#include "runtime/trace/folder_status.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/watchdog.h"
#include "ckpt/select.h"
#include "ckpt/status_file.h"
#include "ckpt/step.h"
#include "runtime/history/json_fields.h"
#include "runtime/history/state_json.h"
#include "runtime/mpi/slow_readers.h"
#include "runtime/trace/outlook.h"
#include "runtime/trace/past_changes.h"

#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define TIMEOUT (60 * SECOND)

/* A running job is called silent once its news is this many seconds old, and also this many times
 * as old as it last became. */
enum { SILENT_SECONDS = 120, SILENT_INTERVALS = 3 };

/* A job may remove the newest step, after saving the next, while it is read. */
enum { TRIES_BESIDE_A_JOB = 8 };

/* All that the reading touches. After a stall it is left to the stalled thread. */
typedef struct findings {
    char dir[PATH_MAX];
    json_t *news;    /* or NULL */
    selection saved; /* its `chosen.state` is NULL if there is no checkpoint */
    time_t saved_at;
    reader_figures writers[STEP_FILES_READ]; /* of that checkpoint */
    int writer_count;
    riffle_error of_news, of_save; /* why there is none */
    run_state state;
} findings;

static void read_newest(findings *self) {
    riffle_status status = RIFFLE_ERR_CHECKPOINT;
    for (int tries = TRIES_BESIDE_A_JOB;
         tries > 0 && (status == RIFFLE_ERR_CHECKPOINT || status == RIFFLE_ERR_IO); tries--) {
        selection_clear(&self->saved);
        status = select_checkpoint(self->dir, STEP_NEWEST, get_text(self->news, "journal"),
                                   &self->saved, &self->of_save);
    }
    self->of_save.status = status;
    if (status != RIFFLE_OK)
        return;
    const record *chosen = &self->saved.chosen;
    self->saved_at = folder_time_of(self->dir, chosen->step, (uint64_t)chosen->rank);
    /* If a file cannot be read just now, the readers are compared without it. */
    step_list_readers(self->dir, chosen->step, chosen->generation, self->writers,
                      &self->writer_count, &(riffle_error){0});
}

static riffle_status read_files(void *context, riffle_error *err) {
    findings *self = context;
    struct stat info;
    watchdog_note(self->dir);
    if (stat(self->dir, &info) != 0)
        return FAIL_ERRNO(err, "%s: cannot open the checkpoint folder", self->dir);
    if (!S_ISDIR(info.st_mode))
        return FAIL(err, RIFFLE_ERR_USAGE,
                    "%s is a file; give the checkpoint folder, which holds the step-N folders",
                    self->dir);
    self->of_news.status = status_file_read(self->dir, &self->news, &self->of_news);
    read_newest(self);
    return RIFFLE_OK;
}

static uint64_t count_at(const json_t *object, const char *key) {
    uint64_t count;
    return get_count(object, key, &count) ? count : 0;
}

/* Whether the news is of the job that has the folder. An older release writes none, and a job may
 * be unable to. */
static bool has_own_news(const findings *self) {
    const owner *owner = &self->saved.view.owner;
    const uint64_t job = json_id_at(self->news, "job_id");
    if (owner->job != 0 && job != 0)
        return owner->job == job;
    return self->news && count_at(self->news, "generation") >= self->saved.top_generation;
}

static bool is_save_later(const findings *self) {
    const record *saved = &self->saved.chosen;
    const uint64_t generation = count_at(self->news, "generation");
    if (!saved->state || !self->news)
        return saved->state != NULL;
    return saved->generation != generation ? saved->generation > generation
                                           : saved->step > count_at(self->news, "step");
}

static riffle_status refuse(const findings *self, riffle_error *err) {
    if (self->of_save.status != RIFFLE_ERR_NO_CHECKPOINT) {
        *err = self->of_save;
        return err->status;
    }
    if (self->of_news.status != RIFFLE_OK)
        return FAIL(err, self->of_news.status,
                    "%s; there is no checkpoint to go by instead. A running job replaces the file "
                    "within seconds",
                    self->of_news.message);
    if (self->saved.view.owner.generation > 0)
        return FAIL(err, RIFFLE_ERR_NO_CHECKPOINT,
                    "%s: a job has taken the folder (%s), but has left no checkpoint and no news; "
                    "see that job's log",
                    self->dir, self->saved.view.owner.who);
    return FAIL(err, RIFFLE_ERR_NO_CHECKPOINT,
                "%s is no checkpoint folder: it has no step-N/rank-N.json and no " STATUS_NAME
                "; give the folder that the job saves to, as with `riffle run --ckpt`",
                self->dir);
}

static json_t *copy_of(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return value ? json_incref(value) : json_null();
}

static const char *judge_state(const json_t *news, int64_t age) {
    if (!news)
        return "unknown";
    const double interval = clock_seconds(count_at(news, "interval_ns"));
    const bool is_old = age > SILENT_SECONDS && (double)age > SILENT_INTERVALS * interval;
    return is_old && strcmp(text_at(news, "state"), "running") == 0 ? "silent"
                                                                    : text_at(news, "state");
}

static json_t *describe_save(const findings *self) {
    const record *saved = &self->saved.chosen;
    if (!saved->state)
        return json_null();
    const utc_time time = utc_of(self->saved_at);
    return json_pack("{so so ss sI}", "step", number(saved->step), "position",
                     number(saved->position), "time", time.text, "age_seconds",
                     (json_int_t)utc_seconds_since(time.text));
}

/* Rank 0 hears of the others only if the trainer syncs. Otherwise those that write checkpoints have
 * left their figures there. */
static json_t *describe_readers(findings *self) {
    const json_t *recent = json_object_get(self->news, "recent");
    slow_readers found = slow_readers_decode(json_object_get(recent, "readers"));
    const bool goes_by_save = self->writer_count > 0 && self->writer_count > found.ranks &&
                              self->saved.chosen.generation >= count_at(self->news, "generation");
    if (goes_by_save)
        found = slow_readers_of(self->writers, self->writer_count);
    if (found.ranks <= 0)
        return json_null();
    json_t *all = slow_readers_describe(&found);
    return if_whole(all, put(all, "time",
                             goes_by_save ? json_string(utc_of(self->saved_at).text)
                                          : copy_of(recent, "readers_time")));
}

/* `count` in each second of the recent time, or null if there is none yet. */
static json_t *describe_rate(const json_t *recent, double count) {
    const uint64_t elapsed = count_at(recent, "elapsed_ns");
    return elapsed > 0 ? json_real(count / clock_seconds(elapsed)) : json_null();
}

static json_t *describe_standing(findings *self, bool goes_by_save) {
    const json_t *news = self->news, *recent = json_object_get(news, "recent");
    const utc_time saved_at = utc_of(self->saved_at);
    const char *time = goes_by_save ? saved_at.text : text_at(news, "time");
    const int64_t age = utc_seconds_since(time);
    const uint64_t elapsed = count_at(recent, "elapsed_ns");
    return json_pack(
        "{ss so ss sI so so so so so so so so so so so so}", "state", judge_state(news, age),
        "error", copy_of(news, "error"), "time", time, "age_seconds", (json_int_t)age, "step",
        number(goes_by_save ? self->saved.chosen.step : count_at(news, "step")),
        "batches_since_step", number(goes_by_save ? 0 : count_at(news, "batches_since_step")),
        "position", number(self->state.at[AT_NOW].position), "tokens", number(self->state.tokens),
        "seq_len", number(self->state.sources->identity.seq_len), "job", copy_of(news, "job"),
        "last_save", describe_save(self), "rate_seconds",
        elapsed ? json_real(clock_seconds(elapsed)) : json_null(), "tokens_per_second",
        describe_rate(recent, (double)count_at(recent, "tokens")), "batches_per_second",
        describe_rate(recent, (double)count_at(recent, "batches")), "wait_share",
        describe_rate(recent, clock_seconds(count_at(recent, "wait_ns"))), "readers",
        describe_readers(self));
}

static void add_notice(json_t *report, const char *cause, const char *effect) {
    riffle_error text = {0}; /* only its message is used */
    error_append(&text, "%s%s", cause, effect);
    json_array_append_new(json_object_get(report, "notices"), json_of_text(text.message));
}

static riffle_status add_changes(const findings *self, json_t *report, riffle_error *err) {
    char in_folder[PATH_MAX];
    TRY(path_format(in_folder, err, "%s/" JOURNAL_NAME, self->dir));
    const char *named = get_text(self->news, "journal");
    json_t *changes = json_array();
    size_t count = 0;
    riffle_error problem;
    if (past_changes_describe(named ? named : in_folder, self->saved.chosen.last_change, TIMEOUT,
                              changes, &count, &problem) != RIFFLE_OK)
        add_notice(report, problem.message, "; the changes are not all listed");
    return put(report, "changes", changes) && put(report, "change_count", number(count))
               ? RIFFLE_OK
               : FAIL_MEMORY(err);
}

static void add_notices(const findings *self, json_t *report) {
    if (self->of_news.status != RIFFLE_OK)
        add_notice(report, self->of_news.message,
                   "; this goes by the newest checkpoint instead. A running job replaces the file "
                   "within seconds");
    if (self->of_save.status != RIFFLE_OK && self->of_save.status != RIFFLE_ERR_NO_CHECKPOINT)
        add_notice(report, self->of_save.message, "");
    for (size_t i = 0; i < self->saved.notices.count; i++)
        add_notice(report, self->saved.notices.items[i], "");
}

static riffle_status describe(findings *self, json_t **report, riffle_error *err) {
    if (!has_own_news(self)) {
        json_decref(self->news);
        self->news = NULL;
    }
    if (!self->news && !self->saved.chosen.state)
        return refuse(self, err);
    const bool goes_by_save = is_save_later(self);
    const json_t *state =
        goes_by_save ? self->saved.chosen.state : json_object_get(self->news, "checkpoint");
    riffle_status status = state_decode(state, &self->state, err);
    if (status == RIFFLE_OK && !(*report = describe_standing(self, goes_by_save)))
        return FAIL_MEMORY(err);
    /* A job that no longer runs will get nowhere at its old rate. */
    const double rate = strcmp(text_at(*report, "state"), "running") == 0
                            ? json_number_value(json_object_get(*report, "tokens_per_second"))
                            : 0;
    if (status == RIFFLE_OK)
        status = outlook_describe(&self->state, rate, *report, err);
    if (status != RIFFLE_OK) {
        error_prepend(err, "%s%s: ", self->dir, goes_by_save ? "" : "/" STATUS_NAME);
        return status;
    }
    if (!put(*report, "notices", json_array()))
        return FAIL_MEMORY(err);
    add_notices(self, *report);
    return add_changes(self, *report, err);
}

riffle_status folder_status_make(const char *dir, json_t **report, riffle_error *err) {
    *report = NULL;
    findings *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(err);
    riffle_status status = path_format(self->dir, err, "%s", dir);
    if (status == RIFFLE_OK)
        status = watchdog_run(read_files, self, TIMEOUT, err);
    if (status == RIFFLE_ERR_TIMEOUT)
        return status; /* NOLINT(clang-analyzer-unix.Malloc): the stalled thread keeps it */
    if (status == RIFFLE_OK)
        status = describe(self, report, err);
    if (status != RIFFLE_OK)
        json_decref(*report);
    json_decref(self->news);
    selection_clear(&self->saved);
    state_clear(&self->state);
    free(self);
    return status;
}
