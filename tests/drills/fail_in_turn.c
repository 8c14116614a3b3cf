/* fail_in_turn SETTINGS own|jansson FIRST STRIDE [RANK]
 *
 * Runs a fixed series of calls again and again, with call number FIRST, FIRST + STRIDE, ...
 * failing, until none is left. Each step must fail, or give what it gives with no fault. A restart
 * from what was saved must then go on with the same stream. With RANK it uses MPI, and the faults
 * are that rank's. The settings have sources `a` and `b`, 2 x 16 tokens a batch and a control file.
 */
#include "base/arithmetic.h"
#include "base/error.h"
#include "riffle_mpi.h"
#include "tests/drills/failing_calls.h"

#include <dirent.h>
#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { BATCH_TOKENS = 32, SEQ_LEN = 16, SECONDS_FOR_A_TRIAL = 100, SECOND_SAVE = 10 };

typedef struct trainer {
    riffle_loader *loader;
    uint64_t step, result;
    riffle_error err;
} trainer;

static const char *settings;
static bool has_mpi;
static int rank, ranks = 1;

/* The maximum over all ranks. It is also a barrier, as a trainer's all-reduce is. */
static int highest(int value) {
    if (has_mpi)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static riffle_status start(trainer *self) {
    riffle_config *config = NULL;
    riffle_status status = riffle_config_load(settings, &config, &self->err);
    if (config)
        riffle_config_set_notice_handler(config, NULL, NULL);
    if (has_mpi)
        status = riffle_open_mpi(config, MPI_COMM_WORLD, &self->loader, &self->err);
    else if (config)
        status = riffle_open(config, 0, 1, &self->loader, &self->err);
    riffle_config_destroy(config);
    return status;
}

static riffle_status end(trainer *self) {
    const riffle_status status = riffle_close(self->loader);
    self->loader = NULL;
    return status == RIFFLE_OK ? status : FAIL(&self->err, status, "riffle_close failed");
}

static riffle_status next(trainer *self) {
    int64_t ids[3][BATCH_TOKENS];
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.input_ids = ids[0], batch.labels = ids[1], batch.position_ids = ids[2];
    TRY(riffle_next(self->loader, &batch, &self->err));
    self->result = XXH3_64bits_withSeed(ids, sizeof ids, riffle_position(self->loader));
    return RIFFLE_OK;
}

static riffle_status reweight(trainer *self) {
    return riffle_set_weights(self->loader, (riffle_weight[]){{"a", 1}, {"b", 3}}, 2, &self->err);
}

static riffle_status skip(trainer *self) {
    return riffle_skip(self->loader, 4 * (uint64_t)ranks, 5, &self->err);
}

/* A control file that cannot be read is passed over, but only for that call. */
static riffle_status take_edit(trainer *self) {
    riffle_decision decision = RIFFLE_DECISION_INIT;
    for (int tries = 0; tries < 2 && !decision.weights_changed; tries++)
        TRY(riffle_sync(self->loader, &decision, &self->err));
    return RIFFLE_OK;
}

static riffle_status save(trainer *self) {
    return riffle_save(self->loader, "c", self->step, &self->err);
}

static riffle_status await_saves(trainer *self) {
    return riffle_save_wait(self->loader, &self->err);
}

static riffle_status restore(trainer *self) {
    return riffle_restore(self->loader, "c", SECOND_SAVE, &self->err);
}

static riffle_status show(trainer *self) {
    riffle_sample *sample;
    TRY(riffle_show(self->loader, 1, &sample, &self->err));
    self->result = XXH3_64bits(sample->labels, SEQ_LEN * sizeof(int64_t)) + sample->piece_count;
    riffle_sample_free(sample);
    return RIFFLE_OK;
}

static riffle_status locate(trainer *self) {
    riffle_query query = RIFFLE_QUERY_INIT;
    query.source = "b", query.document = 3, query.end = 200;
    riffle_hits *hits;
    TRY(riffle_locate(self->loader, &query, &hits, &self->err));
    for (size_t i = 0; i < hits->count; i++)
        self->result = self->result * 1000 + hits->items[i].sample;
    riffle_hits_free(hits);
    return RIFFLE_OK;
}

static riffle_status seek(trainer *self) {
    return riffle_seek(self->loader, 3, &self->err);
}

static riffle_status (*const steps[])(trainer *) = {
    start,       next, reweight, next,    save, await_saves, skip,   next, take_edit, next, save,
    await_saves, end,  start,    restore, next, show,        locate, seek, next,      end};

/* The steps from `show` on need the journal, which a fault may have cost. */
enum { STEPS = LENGTH_OF(steps), STEPS_WITHOUT_JOURNAL = 16 };

static uint64_t expected[STEPS];
static long fault_number;

static void require(bool holds, const trainer *self, const char *failure) {
    if (holds)
        return;
    const char *call = failing_disarm();
    fprintf(stderr, "rank %d, fault %ld (%s), step %d: %s: %s\n", rank, fault_number,
            call ? call : "none", (int)self->step, failure, self->err.message);
    _exit(1);
}

/* False if a step failed on any rank. */
static bool run_steps(trainer *self, uint64_t until) {
    for (; self->step < until; self->step++) {
        self->result = 0;
        self->err = (riffle_error){0};
        const riffle_status status = steps[self->step](self);
        if (status == RIFFLE_OK && fault_number == 0)
            expected[self->step] = self->result;
        require(status != RIFFLE_OK || self->result == expected[self->step], self, "wrong result");
        require(status == RIFFLE_OK || (self->err.status == status && *self->err.message), self,
                "a failure without its error");
        require(status != RIFFLE_ERR_TIMEOUT && status != RIFFLE_END, self, "left waiting");
        if (highest(status != RIFFLE_OK))
            return false;
    }
    return true;
}

static void check_restart(void) {
    trainer again = {0};
    require(run_steps(&again, 1), &again, "no open after the fault");
    const riffle_status status = riffle_restore(again.loader, "c", RIFFLE_NEWEST, &again.err);
    require(status == RIFFLE_OK || status == RIFFLE_ERR_NO_CHECKPOINT, &again, "no restart");
    riffle_info info = RIFFLE_INFO_INIT;
    riffle_get_info(again.loader, &info, NULL);
    again.step = info.restored_step + 1;
    highest(0); /* all ranks restore before any saves */
    require(run_steps(&again, STEPS_WITHOUT_JOURNAL), &again, "the restart failed");
    end(&again);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *at) {
    (void)info, (void)kind, (void)at;
    return remove(path);
}

static int count_descriptors(void) {
    DIR *all = opendir("/proc/self/fd");
    int count = 0;
    while (all && readdir(all))
        count++;
    return all && closedir(all) == 0 ? count : -1;
}

/* Runs all steps with call number `fault_number` failing. Returns false if there were fewer
 * calls than that. */
static bool run_trial(bool has_faults, bool of_jansson, long *failures) {
    alarm(SECONDS_FOR_A_TRIAL);
    if (rank == 0)
        nftw("c", remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    highest(0);
    trainer self = {0};
    failing_arm(has_faults ? fault_number : 0, of_jansson);
    const bool survived = run_steps(&self, STEPS);
    /* A trainer may try the call again. It need not work then, but must not give other data. */
    if (!survived && !has_mpi)
        run_steps(&self, STEPS);
    end(&self);
    const bool was_struck = highest(failing_disarm() != NULL);
    require(survived || was_struck, &self, "a failure with no fault");
    *failures += !survived;
    if (!survived)
        check_restart();
    highest(0);
    return was_struck;
}

int main(int count, char **words) {
    if (count < 5)
        return 2;
    settings = words[1];
    has_mpi = count > 5;
    if (has_mpi) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    }
    const bool has_faults = !has_mpi || rank == strtol(words[5], NULL, 10);
    long trials = 0, failures = 0;
    run_trial(false, false, &failures);
    const int descriptors = count_descriptors();
    for (fault_number = strtol(words[3], NULL, 10);
         run_trial(has_faults, strcmp(words[2], "jansson") == 0, &failures);
         fault_number += strtol(words[4], NULL, 10)) {
        require(has_mpi || count_descriptors() == descriptors, &(trainer){0},
                "a file was left open");
        trials++;
    }
    if (rank == 0)
        printf("{\"faults\": %ld, \"failures\": %ld}\n", trials, failures);
    return has_mpi ? MPI_Finalize() : 0;
}
