/* Whether resuming and `show` depend on how far into the stream they are. */
#include "ckpt/journal.h"
#include "runtime/cli/bench/bench.h"
#include "runtime/loader/loader.h"

#include <stdio.h>

#define FAR UINT64_C(10000000000)
enum { TRIES = 41, DOCUMENTS = 1 << 20, CHANGES = 7000 };
enum { RESUME_CONCAT, SHOW_CONCAT, RESUME_BEST_FIT, RESUME_JOURNAL, TASKS };

static const char *const titles[] = {"resume, concat", "show, concat",
                                     "resume, best_fit (simulated)",
                                     "resume, journal of 7000 changes"};

/* Counting the groups up to FAR would take hours, so this puts the cursor about where it would
 * be. */
static riffle_status fake_far_position(riffle_loader *loader, riffle_error *err) {
    stream_state *state = loader_copy_state(loader);
    const uint64_t per_epoch =
        loader->catalog.fingerprints->tokens.count / loader->catalog.job.seq_len;
    state->now.position = FAR;
    *state->cursors =
        (cursor){FAR,
                 {.epoch = FAR / per_epoch,
                  .group = epoch_plan_groups(&stream_plan(loader->stream, 0)->usual).count / 2}};
    stream_cursor_set_state(loader->cursor, state);
    return loader_restart_read_ahead(loader, err);
}

static riffle_status save(riffle_loader *loader, int task, const char *folder, bool is_far,
                          riffle_error *err) {
    for (uint64_t i = 0; is_far && task == RESUME_JOURNAL && i < CHANGES; i++) {
        TRY(riffle_skip(loader, 2 * i, 1, err));
        TRY(riffle_seek(loader, 2 * i + 2, err));
    }
    if (is_far)
        TRY(task == RESUME_BEST_FIT ? fake_far_position(loader, err)
                                    : riffle_seek(loader, FAR, err));
    return riffle_save(loader, folder, 0, err);
}

static riffle_status perform(trainer *trainer, int task, const char *folder, bool is_far,
                             riffle_error *err) {
    if (task != SHOW_CONCAT) {
        TRY(riffle_restore(trainer->loader, folder, 0, err));
        return trainer_next(trainer, err);
    }
    riffle_sample *sample;
    TRY(riffle_show(trainer->loader, is_far ? FAR : 0, &sample, err));
    riffle_sample_free(sample);
    return RIFFLE_OK;
}

/* Times each task from the opening on. Near and far take turns, and the first turn of each only
 * makes its checkpoint. */
static riffle_status compare(bench *self, riffle_config *config, int task, riffle_error *err) {
    double seconds[2][TRIES];
    for (int turn = -2; turn < 2 * TRIES; turn++) {
        const bool is_far = turn % 2 != 0;
        char folder[PATH_MAX], journal[PATH_MAX];
        TRY(path_format(folder, err, "%s/far-%d-%d", self->folder, task, is_far));
        TRY(path_format(journal, err, "%s/" JOURNAL_NAME, folder));
        if (task == RESUME_JOURNAL && turn >= 0)
            TRY(riffle_config_set(config, "journal", journal, err));
        const uint64_t start = clock_now();
        TRY(bench_open(self, self->self_comm, config, err));
        TRY(turn < 0 ? save(self->trainer.loader, task, folder, is_far, err)
                     : perform(&self->trainer, task, folder, is_far, err));
        if (turn >= 0)
            seconds[is_far][turn / 2] = clock_seconds(clock_now() - start);
        TRY(bench_close(self, RIFFLE_OK, err));
    }
    json_array_append_new(self->rows, json_pack("{ss sf sf}", "task", titles[task], "near_seconds",
                                                quantile(seconds[0], TRIES, 0.5), "far_seconds",
                                                quantile(seconds[1], TRIES, 0.5)));
    return RIFFLE_OK;
}

static riffle_status bench_far(bench *self, riffle_error *err) {
    char path[PATH_MAX];
    TRY(path_format(path, err, "%s/far.h5", self->folder));
    TRY(bench_generate_documents(path, (bench_documents){.count = DOCUMENTS, .is_sparse = true},
                                 err));
    riffle_config *config;
    TRY(bench_settings(self, path, &config, err));
    for (int task = 0; task < TASKS; task++) {
        const char *packing = task == RESUME_BEST_FIT ? "best_fit" : "concat";
        TRY(riffle_config_set(config, "packing", packing, err));
        TRY(compare(self, config, task, err));
    }
    return RIFFLE_OK;
}

static void print_row(const json_t *row) {
    const double near = report_number(row, "near_seconds"), far = report_number(row, "far_seconds");
    printf("%-32s %9.2f %9.2f %6.2f\n", report_string(row, "task"), 1e3 * near, 1e3 * far,
           far / near);
}

const bench_part far_part = {.name = "far",
                             .key = "far",
                             .measure = bench_far,
                             .heading =
                                 "with opening, in ms, at sample           0     10^10  ratio",
                             .print_row = print_row};
