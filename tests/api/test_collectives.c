/* riffle_open_with and the calls that follow it, without MPI. The ranks are threads here, which
 * reach each other through a riffle_collectives. */
#include "tests/support/workspace.h"

#include <pthread.h>
#include <stdio.h>

enum { RANKS = 3 };

static const reference_job job = {.seq_len = 8, .sources = {{.name = "web", .tokens = 5000}}};

typedef struct fake_rank {
    riffle_collectives table;
    riffle_config *config;
    riffle_loader *loader;
    riffle_status (*action)(struct fake_rank *self);
    riffle_error err;
    void *bytes; /* of the collective call that it is in */
} fake_rank;

static fake_rank fake_ranks[RANKS];
static pthread_barrier_t barrier;

static void broadcast(void *context, void *bytes, size_t count, int32_t root, double timeout,
                      riffle_error *err) {
    (void)timeout;
    fake_rank *self = context;
    self->bytes = bytes;
    pthread_barrier_wait(&barrier);
    if (self != &fake_ranks[root])
        memcpy(bytes, fake_ranks[root].bytes, count);
    pthread_barrier_wait(&barrier);
    err->status = RIFFLE_OK;
}

static void all_gather(void *context, void *all, size_t count, double timeout, riffle_error *err) {
    (void)timeout;
    fake_rank *self = context;
    self->bytes = all;
    pthread_barrier_wait(&barrier);
    for (size_t rank = 0; rank < RANKS; rank++)
        if (self != &fake_ranks[rank])
            memcpy((char *)all + rank * count, (char *)fake_ranks[rank].bytes + rank * count,
                   count);
    pthread_barrier_wait(&barrier);
    err->status = RIFFLE_OK;
}

static void set_up(void) {
    workspace_enter();
    write_sources(&job, (storage){.files = 7});
    pthread_barrier_init(&barrier, NULL, RANKS);
    for (int rank = 0; rank < RANKS; rank++)
        fake_ranks[rank] = (fake_rank){.table = {sizeof(riffle_collectives), rank, RANKS,
                                                 &fake_ranks[rank], broadcast, all_gather},
                                       .config = settings_for(&job, "batch=2")};
}

static void tear_down(void) {
    for (fake_rank *at = fake_ranks; at < fake_ranks + RANKS; at++) {
        riffle_close(at->loader);
        riffle_config_destroy(at->config);
    }
    pthread_barrier_destroy(&barrier);
    workspace_leave();
}

TestSuite(collectives, .init = set_up, .fini = tear_down, LABELS("threads"));

static void *act(void *context) {
    fake_rank *self = context;
    self->err.status = self->action(self);
    return NULL;
}

/* Every rank must get the same outcome, which `problem` then holds. */
static riffle_status on_all(riffle_status (*action)(fake_rank *self)) {
    pthread_t threads[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        fake_ranks[rank].action = action;
        cr_assert_eq(pthread_create(&threads[rank], NULL, act, &fake_ranks[rank]), 0);
    }
    for (int rank = 0; rank < RANKS; rank++)
        pthread_join(threads[rank], NULL);
    for (int rank = 1; rank < RANKS; rank++)
        cr_assert_eq(fake_ranks[rank].err.status, fake_ranks->err.status, "%s",
                     fake_ranks[rank].err.message);
    problem = fake_ranks->err;
    return problem.status;
}

static riffle_status open_together(fake_rank *self) {
    return riffle_open_with(self->config, &self->table, &self->loader, &self->err);
}

static riffle_status connect(fake_rank *self) {
    return riffle_connect(self->loader, &self->table, &self->err);
}

static riffle_status synchronise(fake_rank *self) {
    return riffle_sync(self->loader, NULL, &self->err);
}

static riffle_status restore_by_rank(fake_rank *self) {
    return riffle_restore(self->loader, "ckpt", (uint64_t)self->table.rank, &self->err);
}

static riffle_status restore_newest(fake_rank *self) {
    return riffle_restore(self->loader, "ckpt", RIFFLE_NEWEST, &self->err);
}

static void open_alone(int rank) {
    riffle_close(fake_ranks[rank].loader);
    MUST(riffle_open(fake_ranks[rank].config, rank, RANKS, &fake_ranks[rank].loader, &problem));
}

Test(collectives, an_odd_rank_fails_the_open_everywhere) {
    MUST(riffle_config_set(fake_ranks[2].config, "seed", "9", &problem));
    MUST_FAIL(on_all(open_together), RIFFLE_ERR_SETTINGS, "rank 2: `seed` is 9 here, but 0");
}

Test(collectives, ranks_that_open_together_have_the_stream_of_one_that_opens_alone) {
    MUST(on_all(open_together));
    riffle_loader *alone = open_replica(settings_for(&job, "batch=2"), 0, 1);
    void *own, *theirs;
    size_t bytes;
    MUST(riffle_state_get(alone, &own, &bytes, &problem));
    for (int rank = 0; rank < RANKS; rank++) {
        MUST(riffle_state_get(fake_ranks[rank].loader, &theirs, &bytes, &problem));
        cr_assert_str_eq((char *)theirs, (char *)own);
        riffle_state_free(theirs);
    }
    riffle_state_free(own);
    MUST(riffle_close(alone));
}

Test(collectives, restoring_and_syncing_compare_the_ranks) {
    MUST(on_all(open_together));
    MUST_FAIL(on_all(restore_newest), RIFFLE_ERR_NO_CHECKPOINT, "no checkpoint");
    for (int rank = 0; rank < RANKS; rank++) {
        MUST(riffle_seek(fake_ranks[rank].loader, 30, &problem));
        MUST(riffle_save(fake_ranks[rank].loader, "ckpt", 1, &problem));
    }
    MUST_FAIL(on_all(restore_by_rank), RIFFLE_ERR_SETTINGS, "must restore the same step");
    MUST(on_all(restore_newest));
    cr_assert_eq(riffle_position(fake_ranks[2].loader), 30);
    MUST(on_all(synchronise));
    MUST(riffle_skip(fake_ranks[1].loader, 100, 5, &problem));
    MUST_FAIL(on_all(synchronise), RIFFLE_ERR_USAGE, "different changes");
}

Test(collectives, connecting_makes_the_checks_of_opening) {
    open_alone(0);
    open_alone(1);
    write_sources(&(reference_job){.seq_len = 8, .sources = {{.name = "web", .tokens = 5001}}},
                  (storage){.files = 7});
    open_alone(2);
    MUST_FAIL(on_all(connect), RIFFLE_ERR_SETTINGS, "rank 2: `sources.web` is 5001 tokens");
    open_alone(0);
    open_alone(1);
    MUST(riffle_seek(fake_ranks[1].loader, 6, &problem));
    MUST_FAIL(on_all(connect), RIFFLE_ERR_USAGE, "different samples, 0 and 6");
    MUST_FAIL(on_all(synchronise), RIFFLE_ERR_USAGE, "to reach the other ranks");
    MUST(riffle_seek(fake_ranks[1].loader, 0, &problem));
    MUST(on_all(connect));
    MUST(on_all(synchronise));
}

static void write_list(const char *text) {
    FILE *file = fopen("list.jsonl", "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

Test(collectives, all_ranks_have_the_same_exclusions) {
    write_list("{\"tokens\": [5, 9]}");
    for (int rank = 0; rank < RANKS; rank++) {
        MUST(riffle_config_set(fake_ranks[rank].config, "sources.web.exclude", "list.jsonl",
                               &problem));
        if (rank == 0)
            MUST_FAIL(on_all(open_together), RIFFLE_ERR_SETTINGS, "`sources.web.exclude` is");
    }
    MUST(on_all(open_together));
    riffle_hits *hits;
    MUST(riffle_locate(fake_ranks[2].loader, &(riffle_query){sizeof(riffle_query), "web", 6, -1},
                       &hits, &problem));
    cr_assert(hits->count > 0 && hits->excluded[0] == 1);
    riffle_hits_free(hits);
    open_alone(0);
    open_alone(1);
    write_list("{\"tokens\": [5, 10]}");
    open_alone(2);
    MUST_FAIL(on_all(connect), RIFFLE_ERR_SETTINGS, "`exclude` list");
}

static void give_up(void *context, void *all, size_t count, double timeout, riffle_error *err) {
    (void)context, (void)all, (void)count;
    snprintf(err->message, sizeof err->message, "nobody came in %g s", timeout);
}

Test(collectives, a_function_that_reports_no_success_has_failed) {
    fake_ranks->table.all_gather = give_up;
    MUST(riffle_config_set(fake_ranks->config, "timeout", "7", &problem));
    MUST_FAIL(
        riffle_open_with(fake_ranks->config, &fake_ranks->table, &fake_ranks->loader, &problem),
        RIFFLE_ERR_MPI, "nobody came in 7 s");
}

/* Only a rank that has saved knows of a journal, and so only rank 0 makes a summary here. */
Test(collectives, ranks_stay_in_step_through_many_changes_when_only_one_of_them_saves) {
    MUST(on_all(open_together));
    MUST(riffle_save(fake_ranks->loader, "ckpt", 0, &problem));
    for (uint64_t change = 0; change < 1030; change++)
        for (int rank = 0; rank < RANKS; rank++)
            MUST(riffle_skip(fake_ranks[rank].loader, 100 + change, 1, &problem));
    MUST(on_all(synchronise));
    MUST(riffle_skip(fake_ranks[1].loader, 5000, 1, &problem));
    MUST_FAIL(on_all(synchronise), RIFFLE_ERR_USAGE, "different changes");
}
