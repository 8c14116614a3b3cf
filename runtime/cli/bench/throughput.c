/* Each engine on 1, 2, 4, ... ranks. The ceiling is measured between them in each repeat, so that a
 * slow spell of the machine hits both sides of a ratio. */
#include "runtime/cli/bench/bench.h"
#include "runtime/cli/progress.h"

#include <stdio.h>

enum { TRIALS_MAX = 64, WARM_UP_BATCHES = 256 };

typedef struct trial {
    const char *engine;
    int ranks;
    double rates[REPEATS_MAX], ratios[REPEATS_MAX], wait_shares[REPEATS_MAX];
} trial;

typedef struct series {
    size_t count;
    trial trials[TRIALS_MAX];
    double ceilings[REPEATS_MAX];
} series;

/* Starts the stream again at its end, so that a short one can be measured too. */
static riffle_status take_batches(trainer *trainer, uint64_t count, riffle_error *err) {
    for (uint64_t taken = 0; taken < count;) {
        const riffle_status status = trainer_next(trainer, err);
        TRY(status == RIFFLE_END ? riffle_seek(trainer->loader, 0, err) : status);
        taken += status == RIFFLE_OK;
    }
    return trainer_await(trainer, err);
}

typedef struct timing {
    uint64_t elapsed, waited; /* of the slowest rank */
} timing;

static riffle_status time_batches(trainer *trainer, communicator *ranks, uint64_t count,
                                  timing *out, riffle_error *err) {
    riffle_statistics before = RIFFLE_STATISTICS_INIT, after = RIFFLE_STATISTICS_INIT;
    TRY(riffle_stats(trainer->loader, &before, err));
    const uint64_t start = clock_now();
    const riffle_status status = take_batches(trainer, count, err);
    riffle_stats(trainer->loader, &after, NULL);
    uint64_t most[] = {clock_now() - start, after.wait_ns - before.wait_ns};
    TRY(comm_agree_with_maxima(ranks, status, most, LENGTH_OF(most), err));
    *out = (timing){max_u64(most[0], 1), most[1]};
    return RIFFLE_OK;
}

/* All ranks must make as many calls, so the warm-up decides how many fill the time. */
static riffle_status measure(const bench *self, trainer *trainer, communicator *ranks, trial *out,
                             uint64_t repeat, riffle_error *err) {
    timing took;
    TRY(time_batches(trainer, ranks, WARM_UP_BATCHES, &took, err));
    TRY(time_batches(trainer, ranks, WARM_UP_BATCHES, &took, err));
    const uint64_t count = share_start(WARM_UP_BATCHES, self->duration, took.elapsed) + 1;
    TRY(time_batches(trainer, ranks, count, &took, err));
    const uint64_t tokens = count * trainer_batch_tokens(trainer) * (uint64_t)ranks->size;
    out->rates[repeat] = (double)tokens / clock_seconds(took.elapsed);
    out->wait_shares[repeat] = (double)took.waited / (double)took.elapsed;
    return RIFFLE_OK;
}

static riffle_status take_part(bench *self, communicator *ranks, series *all, trial *current,
                               uint64_t repeat, riffle_error *err) {
    TRY(riffle_config_set(self->config, "engine", current->engine, err));
    TRY(bench_open(self, ranks, self->config, err));
    if (current == all->trials)
        TRY(bench_ceiling(&self->trainer, self->duration, &all->ceilings[repeat], err));
    TRY(measure(self, &self->trainer, ranks, current, repeat, err));
    current->ratios[repeat] = current->rates[repeat] / all->ceilings[repeat];
    return RIFFLE_OK;
}

/* Ranks that take no part in this trial sleep in the agreement at its end, so they use no core. */
static riffle_status run_trial(bench *self, series *all, trial *current, uint64_t repeat,
                               riffle_error *err) {
    const bool takes_part = self->job->rank < current->ranks;
    communicator *ranks = self->self_comm;
    if (current->ranks > 1)
        TRY(comm_split(self->job->comm, takes_part ? 0 : COMM_NONE, self->job->rank, &ranks, err));
    const riffle_status status =
        takes_part ? bench_close(self, take_part(self, ranks, all, current, repeat, err), err)
                   : RIFFLE_OK;
    if (current->ranks > 1)
        comm_destroy(ranks);
    return comm_agree(self->job->comm, status, err);
}

static void list_trials(series *all, int size) {
    all->trials[all->count++] = (trial){.engine = "direct", .ranks = 1};
    for (int ranks = 1; ranks < size;) {
        ranks = 2 * ranks < size ? 2 * ranks : size;
        all->trials[all->count++] = (trial){.engine = "direct", .ranks = ranks};
        all->trials[all->count++] = (trial){.engine = "collective", .ranks = ranks};
    }
}

static json_t *describe_trial(trial *done, size_t repeats, bool has_ceiling) {
    return json_pack("{ss si sf sf sf so sf}", "engine", done->engine, "ranks", done->ranks,
                     "tokens_per_second", quantile(done->rates, repeats, 0.5), "lowest",
                     quantile(done->rates, repeats, 0), "highest",
                     quantile(done->rates, repeats, 1), "of_ceiling",
                     has_ceiling ? json_real(quantile(done->ratios, repeats, 0.5)) : json_null(),
                     "wait_share", quantile(done->wait_shares, repeats, 0.5));
}

static riffle_status bench_throughput(bench *self, riffle_error *err) {
    static series all;
    list_trials(&all, self->job->size);
    progress shown = progress_begin(self->job->rank, "measurements", 0, self->repeats * all.count);
    riffle_status status = RIFFLE_OK;
    for (uint64_t done = 0; done < shown.last && status == RIFFLE_OK; done++) {
        status = run_trial(self, &all, &all.trials[done % all.count], done / all.count, err);
        progress_update(&shown, done + 1);
    }
    progress_end(&shown);
    if (status != RIFFLE_OK || self->job->rank != 0)
        return status;
    const double ceiling = quantile(all.ceilings, self->repeats, 0.5);
    TRY(bench_add(self, "ceiling_tokens_per_second", ceiling > 0 ? json_real(ceiling) : json_null(),
                  err));
    for (size_t i = 0; i < all.count; i++)
        json_array_append_new(self->rows,
                              describe_trial(&all.trials[i], self->repeats, ceiling > 0));
    return RIFFLE_OK;
}

static void print(const json_t *report) {
    const double ceiling = report_number(report, "ceiling_tokens_per_second");
    printf("%-12s %5s %9s %19s %11s %8s\n", "", "ranks", "Mtok/s", "lowest to highest",
           "of ceiling", "waiting");
    if (ceiling > 0)
        printf("%-12s %5d %9.0f\n", "ceiling", 1, ceiling / 1e6);
    size_t index;
    const json_t *row;
    json_array_foreach(json_object_get(report, "throughput"), index, row) {
        printf("%-12s %5lld %9.0f %10.0f to %5.0f ", report_string(row, "engine"),
               report_integer(row, "ranks"), report_number(row, "tokens_per_second") / 1e6,
               report_number(row, "lowest") / 1e6, report_number(row, "highest") / 1e6);
        if (ceiling > 0)
            printf("%10.0f%%", 100 * report_number(row, "of_ceiling"));
        else
            printf("%11s", "-");
        printf(" %7.0f%%\n", 100 * report_number(row, "wait_share"));
    }
    if (index == 1)
        puts("Run it under mpirun to measure the collective engine and scaling.");
}

const bench_part throughput_part = {.name = "throughput",
                                    .key = "throughput",
                                    .measure = bench_throughput,
                                    .print = print,
                                    .is_usual = true,
                                    .is_collective = true,
                                    .uses_config = true};
