/* Whether resuming and saving depend on how many steps the checkpoint folder holds. */
#include "runtime/cli/bench/bench.h"

#include <inttypes.h>
#include <stdio.h>

enum { TRIES = 41, SAVES_IN_A_TRY = 16 };
enum { RESUME_NEWEST, RESUME_NAMED, SAVE_AND_PRUNE, TASKS };

static const char *const titles[] = {"resume the newest, with opening",
                                     "resume a named one, with opening",
                                     "save under `keep`, until durable"};

typedef struct step_folder {
    uint64_t steps, last;
    char path[PATH_MAX];
    double seconds[TASKS][TRIES];
} step_folder;

static riffle_status save_more(trainer *trainer, step_folder *folder, uint64_t count,
                               riffle_error *err) {
    for (uint64_t i = 0; i < count; i++) {
        TRY(riffle_save(trainer->loader, folder->path, ++folder->last, err));
        TRY(riffle_save_wait(trainer->loader, err));
    }
    return RIFFLE_OK;
}

static riffle_status perform(trainer *trainer, step_folder *folder, int task, double *seconds,
                             uint64_t start, riffle_error *err) {
    if (folder->last == 0)
        return save_more(trainer, folder, folder->steps, err);
    TRY(riffle_restore(trainer->loader, folder->path,
                       task == RESUME_NAMED ? folder->last : RIFFLE_NEWEST, err));
    TRY(trainer_next(trainer, err));
    *seconds = clock_seconds(clock_now() - start);
    if (task != SAVE_AND_PRUNE)
        return RIFFLE_OK;
    /* The first save also takes the folder over, which counts towards the mean. */
    start = clock_now();
    TRY(save_more(trainer, folder, SAVES_IN_A_TRY, err));
    *seconds = clock_seconds(clock_now() - start) / SAVES_IN_A_TRY;
    return RIFFLE_OK;
}

/* `keep` is the folder's size, so each save prunes one step. The first try only fills the folder.
 */
static riffle_status try_once(bench *self, riffle_config *config, step_folder *folder, int task,
                              double *seconds, riffle_error *err) {
    char keep[24];
    snprintf(keep, sizeof keep, "%" PRIu64, folder->steps);
    TRY(riffle_config_set(config, "keep", keep, err));
    const uint64_t start = clock_now();
    TRY(bench_open(self, self->self_comm, config, err));
    return bench_close(self, perform(&self->trainer, folder, task, seconds, start, err), err);
}

static riffle_status bench_steps(bench *self, riffle_error *err) {
    char path[PATH_MAX];
    riffle_config *config;
    TRY(bench_generate(self->folder, 64 * MIB, true, path, err));
    TRY(bench_settings(self, path, &config, err));
    step_folder folders[] = {{.steps = 10}, {.steps = given_or(self->given->steps, 10000)}};
    for (size_t f = 0; f < LENGTH_OF(folders); f++) {
        TRY(path_format(folders[f].path, err, "%s/steps-%zu", self->folder, f));
        TRY(try_once(self, config, &folders[f], 0, &(double){0}, err));
    }
    for (int task = 0; task < TASKS; task++) {
        for (int turn = 0; turn < 2 * TRIES; turn++) {
            step_folder *folder = &folders[turn % 2];
            TRY(try_once(self, config, folder, task, &folder->seconds[task][turn / 2], err));
        }
        json_array_append_new(
            self->rows,
            json_pack("{ss sI sf sf}", "task", titles[task], "steps", (json_int_t)folders[1].steps,
                      "few_seconds", quantile(folders[0].seconds[task], TRIES, 0.5), "many_seconds",
                      quantile(folders[1].seconds[task], TRIES, 0.5)));
    }
    return RIFFLE_OK;
}

static void print(const json_t *report) {
    const json_t *rows = json_object_get(report, "steps"), *row;
    printf("%-34s %9d %9lld %6s\n", "in ms, with so many steps saved", 10,
           report_integer(json_array_get(rows, 0), "steps"), "ratio");
    size_t index;
    json_array_foreach(rows, index, row) {
        const double few = report_number(row, "few_seconds"),
                     many = report_number(row, "many_seconds");
        printf("%-34s %9.2f %9.2f %6.2f\n", report_string(row, "task"), 1e3 * few, 1e3 * many,
               many / few);
    }
}

const bench_part steps_part = {
    .name = "steps", .key = "steps", .measure = bench_steps, .print = print};
