/* What lies in a checkpoint folder, and which of it counts. */
#include "tests/support/workspace.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const reference_job job = {.seq_len = 8, .sources = {{.name = "web", .tokens = 500}}};

static void set_up(void) {
    workspace_enter();
    write_sources(&job, (storage){0});
}

TestSuite(checkpoints, .init = set_up, .fini = workspace_leave, LABELS("threads"));

static riffle_loader *open_rank(int rank, int size, const char *extra) {
    return open_replica(settings_for(&job, "%s", extra), rank, size);
}

static void save_at(riffle_loader *loader, uint64_t position, uint64_t step) {
    MUST(riffle_seek(loader, position, &problem));
    MUST(riffle_save(loader, "ckpt", step, &problem));
    MUST(riffle_save_wait(loader, &problem));
}

/* Steps 1 to `steps`, at 10 samples a step. */
static void save_steps(int size, uint64_t steps, const char *extra) {
    for (int rank = size - 1; rank >= 0; rank--) {
        riffle_loader *loader = open_rank(rank, size, extra);
        for (uint64_t step = 1; step <= steps; step++)
            save_at(loader, 10 * step, step);
        MUST(riffle_close(loader));
    }
}

static riffle_status try_restore(uint64_t step, uint64_t *position) {
    riffle_loader *loader = open_rank(0, 1, "");
    const riffle_status status = riffle_restore(loader, "ckpt", step, &problem);
    *position = riffle_position(loader);
    riffle_close(loader);
    return status;
}

static uint64_t position_after_restore(uint64_t step) {
    uint64_t position;
    MUST(try_restore(step, &position));
    return position;
}

Test(checkpoints, the_newest_step_is_found_by_number_and_any_other_by_name) {
    uint64_t position;
    MUST_FAIL(try_restore(RIFFLE_NEWEST, &position), RIFFLE_ERR_NO_CHECKPOINT, "ckpt");
    save_steps(2, 11, "");
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 110);
    cr_assert_eq(position_after_restore(9), 90);
    MUST_FAIL(try_restore(12, &position), RIFFLE_ERR_CHECKPOINT, "no checkpoint of step 12");
}

Test(checkpoints, one_intact_file_is_enough_and_none_is_an_error) {
    save_steps(3, 2, "");
    write_text("ckpt/step-2/rank-0.json", "{\"format\": \"riffle-che");
    unlink("ckpt/step-2/rank-1.json");
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 20);
    cr_assert_not_null(strstr(notices, "step-2/rank-0.json"), "%s", notices);

    write_text("ckpt/step-2/rank-2.json", "");
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 10);
    uint64_t position;
    MUST_FAIL(try_restore(2, &position), RIFFLE_ERR_CHECKPOINT, "damaged");
    remove_tree("ckpt/step-1");
    MUST_FAIL(try_restore(RIFFLE_NEWEST, &position), RIFFLE_ERR_CHECKPOINT, "damaged");
}

Test(checkpoints, a_rollback_and_a_shrink_outrank_what_they_leave_behind) {
    save_steps(4, 5, "");
    riffle_loader *loader = open_rank(0, 1, "");
    MUST(riffle_restore(loader, "ckpt", 2, &problem));
    save_at(loader, 23, 3);
    riffle_info info = RIFFLE_INFO_INIT;
    MUST(riffle_get_info(loader, &info, &problem));
    cr_assert(info.generation == 2 && info.restored_step == 2);
    MUST(riffle_close(loader));
    cr_assert(exists("ckpt/step-5/rank-0.json") && exists("ckpt/step-3/rank-0.json"));
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 23);
    cr_assert_eq(position_after_restore(3), 23);

    uint64_t position;
    write_text("ckpt/step-3/rank-0.json", "");
    MUST_FAIL(try_restore(3, &position), RIFFLE_ERR_CHECKPOINT, "damaged");
    MUST_FAIL(try_restore(RIFFLE_NEWEST, &position), RIFFLE_ERR_CHECKPOINT,
              "step 2 keeps the rollback, and step 5 undoes it");
    cr_assert_eq(position_after_restore(5), 50);
}

Test(checkpoints, within_a_step_the_later_generation_counts) {
    save_steps(4, 3, "");
    riffle_loader *loader = open_rank(2, 3, "");
    MUST(riffle_restore(loader, "ckpt", 2, &problem));
    save_at(loader, 23, 3);
    MUST(riffle_close(loader));
    cr_assert_eq(position_after_restore(3), 23);
}

Test(checkpoints, keep_prunes_whole_steps_and_nothing_of_the_trainers) {
    cr_assert(mkdir("ckpt", 0777) == 0 && mkdir("ckpt/step-1", 0777) == 0);
    write_text("ckpt/step-1/model.pt", "weights");
    save_steps(2, 5, "keep=2");
    cr_assert(exists("ckpt/step-1/model.pt") && !exists("ckpt/step-1/rank-1.json"));
    cr_assert(!exists("ckpt/step-2") && !exists("ckpt/step-3"));
    cr_assert(exists("ckpt/step-4/rank-1.json") && exists("ckpt/step-5/rank-0.json"));
}

Test(checkpoints, writers_limits_who_writes) {
    for (int rank = 0; rank < 4; rank++) {
        riffle_loader *loader = open_rank(rank, 4, "writers=2");
        save_at(loader, 10, 1);
        MUST(riffle_close(loader));
    }
    cr_assert(exists("ckpt/step-1/rank-0.json") && exists("ckpt/step-1/rank-2.json"));
    cr_assert(!exists("ckpt/step-1/rank-1.json") && !exists("ckpt/step-1/rank-3.json"));
}

Test(checkpoints, of_many_ranks_64_write_and_each_is_on_another_node) {
    enum { RANKS = 203, RANKS_PER_NODE = 3 };
    int writers = 0, last = -RANKS_PER_NODE;
    for (int rank = 0; rank < RANKS; rank++) {
        riffle_loader *loader = open_rank(rank, RANKS, "");
        save_at(loader, 10, 1);
        MUST(riffle_close(loader));
        char path[64];
        snprintf(path, sizeof path, "ckpt/step-1/rank-%d.json", rank);
        if (!exists(path))
            continue;
        cr_assert_gt(rank / RANKS_PER_NODE, last / RANKS_PER_NODE);
        last = rank;
        writers++;
    }
    cr_assert_eq(writers, 64);
}

static riffle_status try_save(riffle_loader *loader, uint64_t step) {
    MUST(riffle_save(loader, "ckpt", step, &problem));
    return riffle_save_wait(loader, &problem);
}

static riffle_loader *open_restored(void) {
    riffle_loader *loader = open_rank(0, 1, "");
    MUST(riffle_restore(loader, "ckpt", RIFFLE_NEWEST, &problem));
    return loader;
}

Test(checkpoints, of_two_jobs_in_one_folder_only_one_goes_on) {
    riffle_loader *first = open_rank(0, 1, "");
    save_at(first, 10, 1);
    riffle_loader *late = open_restored();
    save_at(first, 20, 2);
    MUST_FAIL(try_save(late, 3), RIFFLE_ERR_CHECKPOINT, "has written there since");
    save_at(first, 30, 3);

    riffle_loader *quick = open_restored(), *twin = open_restored();
    save_at(quick, 31, 4);
    MUST_FAIL(try_save(twin, 4), RIFFLE_ERR_CHECKPOINT, "has written there since");
    MUST_FAIL(try_save(first, 9), RIFFLE_ERR_CHECKPOINT, "has taken this folder over (");
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 31);

    /* The job that has lost the folder adds nothing to its journal either. */
    struct stat before, after;
    cr_assert_eq(stat("ckpt/journal.jsonl", &before), 0);
    MUST(riffle_skip(first, 100, 1, &problem));
    MUST_FAIL(riffle_save_wait(first, &problem), RIFFLE_ERR_CHECKPOINT, "journal was not written");
    cr_assert(stat("ckpt/journal.jsonl", &after) == 0 && after.st_size == before.st_size);
    riffle_loader *all[] = {first, late, quick, twin};
    for (size_t i = 0; i < 4; i++)
        MUST(riffle_close(all[i]));
}

Test(checkpoints, a_replica_with_a_folder_of_its_own_can_roll_back) {
    riffle_loader *loader = open_rank(1, 2, "");
    for (uint64_t step = 1; step <= 9; step++)
        save_at(loader, 10 * step, step);
    MUST(riffle_restore(loader, "ckpt", 2, &problem));
    for (uint64_t step = 3; step <= 5; step++)
        save_at(loader, 11 * step, step);
    MUST(riffle_close(loader));
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 55);
}

Test(checkpoints, a_fresh_start_after_a_kill_in_the_first_save_is_not_refused) {
    riffle_loader *killed = open_rank(0, 2, ""), *ranks[2];
    cr_assert_eq(mkdir("ckpt", 0777), 0);
    write_text("ckpt/step-1", "a file in the way");
    MUST_FAIL(try_save(killed, 1), RIFFLE_ERR_IO, "step 1 was not saved");
    MUST(riffle_close(killed));
    unlink("ckpt/step-1");
    for (int rank = 0; rank < 2; rank++) {
        ranks[rank] = open_rank(rank, 2, "");
        cr_assert_eq(riffle_restore(ranks[rank], "ckpt", RIFFLE_NEWEST, &problem),
                     RIFFLE_ERR_NO_CHECKPOINT);
    }
    for (int rank = 1; rank >= 0; rank--) {
        save_at(ranks[rank], 10, 1);
        MUST(riffle_close(ranks[rank]));
    }
}

Test(checkpoints, a_rank_may_restore_a_named_step_after_another_has_saved) {
    for (int early = 0; early < 2; early++) {
        remove_tree("ckpt");
        save_steps(2, 1, "");
        riffle_loader *ranks[] = {open_rank(early, 2, ""), open_rank(1 - early, 2, "")};
        MUST(riffle_restore(ranks[0], "ckpt", 1, &problem));
        save_at(ranks[0], 20, 2);
        MUST(riffle_restore(ranks[1], "ckpt", 1, &problem));
        for (uint64_t step = 2; step <= 4; step++) {
            save_at(ranks[0], 10 * (step + 1), step + 1);
            save_at(ranks[1], 10 * step, step);
        }
        save_at(ranks[0], 60, 6); /* counts, though the other rank began a later generation */
        MUST(riffle_close(ranks[0]));
        MUST(riffle_close(ranks[1]));
        cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 60);
    }
}

Test(checkpoints, another_run_is_refused_on_every_rank) {
    save_steps(2, 2, "");
    for (int rank = 0; rank < 3; rank++) {
        riffle_loader *other = open_rank(rank, 3, "seed=6 keep=1");
        MUST_FAIL(try_save(other, 7), RIFFLE_ERR_CHECKPOINT, "step 2 of another run");
        riffle_close(other);
    }
    cr_assert(exists("ckpt/step-1/rank-1.json") && !exists("ckpt/step-7"));
}

Test(checkpoints, a_run_keeps_its_name_through_a_state_and_other_weights) {
    riffle_loader *loader = open_rank(0, 1, "");
    save_at(loader, 10, 1);
    void *state;
    size_t bytes;
    MUST(riffle_state_get(loader, &state, &bytes, &problem));
    for (uint64_t step = 2; step <= 3; step++) {
        MUST(riffle_close(loader));
        loader = open_rank(0, 1, "epochs=5");
        MUST(riffle_state_set(loader, state, bytes, &problem));
        save_at(loader, 10 * step, step);
    }
    riffle_state_free(state);
    MUST(riffle_close(loader));
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 30);
}

Test(checkpoints, ranks_that_saved_different_places_as_one_step_are_refused) {
    enum { RANKS = 64, ODD_RANK = 61 };
    for (int rank = 0; rank < RANKS; rank++) {
        riffle_loader *loader = open_rank(rank, RANKS, "");
        save_at(loader, 10, 1);
        save_at(loader, rank == ODD_RANK ? 100 : 40, 2);
        if (rank == ODD_RANK)
            MUST(riffle_skip(loader, 200, 1, &problem));
        save_at(loader, 120, 3);
        MUST(riffle_close(loader));
    }
    uint64_t position;
    MUST_FAIL(try_restore(2, &position), RIFFLE_ERR_CHECKPOINT,
              "ranks 0 and 61 saved samples 40 and 100 as step 2");
    MUST_FAIL(try_restore(RIFFLE_NEWEST, &position), RIFFLE_ERR_CHECKPOINT, "different streams");
    cr_assert_eq(position_after_restore(1), 10);
}

Test(checkpoints, a_kill_in_the_second_save_of_one_step_is_no_disagreement) {
    for (int rank = 0; rank < 2; rank++) {
        riffle_loader *loader = open_rank(rank, 2, "");
        save_at(loader, 10, 0);
        if (rank == 1)
            save_at(loader, 20, 0);
        MUST(riffle_close(loader));
    }
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 20);
}

Test(checkpoints, keep_counts_no_step_that_has_only_the_trainers_files) {
    riffle_loader *loader = open_rank(0, 1, "keep=20");
    for (uint64_t step = 1; step <= 180; step++) {
        char path[64];
        snprintf(path, sizeof path, "ckpt/step-%d", (int)step);
        if (step % 6 == 1)
            save_at(loader, step, step);
        mkdir(path, 0777);
        snprintf(path, sizeof path, "ckpt/step-%d/model.pt", (int)step);
        write_text(path, "weights");
    }
    MUST(riffle_close(loader));
    cr_assert(exists("ckpt/step-61/rank-0.json") && !exists("ckpt/step-55/rank-0.json"));
}

Test(checkpoints, a_failed_save_is_reported_once_and_prunes_nothing) {
    riffle_loader *loader = open_rank(0, 1, "keep=1");
    save_at(loader, 10, 1);
    write_text("ckpt/step-2", "a file in the way");
    MUST(riffle_save(loader, "ckpt", 2, &problem));
    MUST_FAIL(riffle_save_wait(loader, &problem), RIFFLE_ERR_IO, "step 2 was not saved");
    MUST(riffle_save_wait(loader, &problem));
    cr_assert(exists("ckpt/step-1/rank-0.json"));
    MUST(riffle_save(loader, "ckpt", 2, &problem));
    cr_assert_eq(riffle_close(loader), RIFFLE_ERR_IO);
    cr_assert_not_null(strstr(notices, "step 2 was not saved"));
}

Test(checkpoints, a_fresh_run_does_not_hide_behind_an_earlier_one) {
    save_steps(1, 3, "");
    riffle_loader *loader = open_rank(0, 1, "");
    MUST(riffle_save(loader, "ckpt", 1, &problem));
    MUST_FAIL(riffle_save_wait(loader, &problem), RIFFLE_ERR_CHECKPOINT, "an earlier run");
    MUST(riffle_close(loader));
    cr_assert_eq(position_after_restore(1), 10);
}

/* A pipe with no reader stalls the writer in open(). */
Test(checkpoints, while_the_disk_stalls_16_saves_wait_and_the_next_fails_at_once) {
    riffle_loader *loader = open_rank(0, 1, "");
    cr_assert(mkdir("ckpt", 0777) == 0 && mkdir("ckpt/step-1", 0777) == 0);
    cr_assert_eq(mkfifo("ckpt/step-1/rank-0.json.tmp", 0600), 0);
    for (uint64_t step = 1; step <= 16; step++) {
        MUST(riffle_seek(loader, step, &problem));
        MUST(riffle_save(loader, "ckpt", step, &problem));
    }
    MUST_FAIL(riffle_save(loader, "ckpt", 17, &problem), RIFFLE_ERR_BUSY, "step 17 was not saved");
    fake_clock_set_speed(1000);
    MUST_FAIL(riffle_save_wait(loader, &problem), RIFFLE_ERR_TIMEOUT, "still not on the disk");
    fake_clock_set_speed(1);
    const int reader = open("ckpt/step-1/rank-0.json.tmp", O_RDONLY | O_NONBLOCK);
    while (riffle_save_wait(loader, &problem) != RIFFLE_OK)
        continue;
    close(reader);
    MUST(riffle_close(loader));
    cr_assert_eq(position_after_restore(7), 7);
    cr_assert_eq(position_after_restore(RIFFLE_NEWEST), 16);
}
